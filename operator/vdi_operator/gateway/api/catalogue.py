"""The handlers that list templates and create a session from one."""

from collections import Counter

from aiohttp import web

from vdi_operator.actions import sessions
from vdi_operator.api.fields import amount
from vdi_operator.api.meta import Json, Key
from vdi_operator.api.session import ReclaimPolicy, SessionSpec
from vdi_operator.api.template import Template
from vdi_operator.gateway.api import checks, homes
from vdi_operator.gateway.api.call import Call, reply
from vdi_operator.gateway.api.models import NewSession, TemplateList, TemplateView
from vdi_operator.gateway.api.sessions import respond_to_write
from vdi_operator.gateway.api.views import template_view
from vdi_operator.gateway.auth.discovery import Startable
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.lister import Lister
from vdi_operator.kube.errors import ApiError
from vdi_operator.workload.pvc import Pvc

_being_created: Counter[str] = Counter()
"""The creations in flight for each user, so that overlapping requests count against the limit too."""


async def list_templates(call: Call) -> web.Response:
    """The templates that you may start."""
    services, principal = call.services, await call.principal()
    lister = services.lister
    startable = await services.discovery.startable(principal, template_names(lister))
    return reply(TemplateList(items=template_views(lister, principal.person.name, startable)))


def template_names(lister: Lister) -> list[str]:
    return [template.meta.name for template in lister.templates if isinstance(template, Template)]


def template_views(lister: Lister, user: str, startable: Startable) -> list[TemplateView]:
    views = []
    kept, own = homes.homes_of(lister, user), homes.own_keys(lister, user)
    # A session's whole name is taken too, because typing it leads to that session.
    names = {session.meta.name for session in lister.sessions_of(user)}
    names |= {key.name for key in kept if lister.sessions.get(key)}
    taken = names | {sessions.session_name(name, user) for name in names}
    for template in lister.templates:
        if isinstance(template, Template) and (
            where := _namespaces_for(lister, template.meta.name, startable)
        ):
            stem = sessions.free_stem(template.meta.name, user, taken)
            key = homes.key_for(stem, user, where[0], own)
            views.append(template_view(lister, template, where, stem, key.name if key in kept else None))
    return sorted(views, key=lambda view: (view.display_name.casefold(), view.name))


async def create_session(call: Call) -> web.Response:
    """Create a session, which starts its desktop."""
    services, principal = call.services, await call.principal()
    asked, offered = await call.body(NewSession), services.settings.session_namespaces
    if principal.session_uids is not None:
        raise HttpError(403, "A ticket opens one desktop. Sign in to create another.")
    if asked.namespace not in (None, *offered):
        raise HttpError(422, f"The namespace must be one of these: {', '.join(offered)}.", "namespace")
    lister, user = services.lister, principal.person.name if asked.user is None else asked.user
    startable = () if asked.namespace else await services.discovery.startable(principal, [asked.template])
    allowed = _namespaces_for(lister, asked.template, startable)
    key = _choose_key(lister, asked, user, [asked.namespace] if asked.namespace else [*allowed, *offered])
    await services.authorizer.require(principal.person, "create", key, user, starts=asked.template)
    template = checks.offered_template(lister, asked.template, key.namespace)
    home = homes.homes_of(lister, user).get(key)
    _check_name(lister, asked, user, key, home)
    spec = _checked_spec(asked, user, template, home)
    if lister.sessions.get(key):
        raise _name_is_taken(lister, asked, user, key)

    limit = services.settings.max_sessions_per_user
    if _being_created[user] + len(lister.sessions_of(user)) >= limit:
        raise HttpError(429, f"Nobody may have more than {limit} desktops. Delete one first.")
    _being_created[user] += 1
    try:
        created = await sessions.create(services.client, key, spec)
    except ApiError as error:
        if error.code == 409:
            raise _name_is_taken(lister, asked, user, key) from error
        raise
    finally:
        _being_created[user] -= 1
        if not _being_created[user]:
            del _being_created[user]
    grant = services.authorizer.grant_without_review(principal, sessions.readable(created), manages=True)
    assert grant
    return respond_to_write(call, "create", created, grant, status=201, template=asked.template)


def _choose_key(lister: Lister, asked: NewSession, user: str, namespaces: list[str]) -> Key:
    """Takes the first of the namespaces, unless the request gives the whole name of a home in another."""
    own, whole_name = homes.own_keys(lister, user), asked.home or asked.name
    if whole_name is None:
        return Key(namespaces[0], sessions.session_name(asked.template, user))
    key = (
        Key(namespaces[0], asked.home) if asked.home else homes.key_for(whole_name, user, namespaces[0], own)
    )
    candidates = [key, *(Key(namespace, whole_name) for namespace in namespaces)]
    return next((candidate for candidate in candidates if candidate in own), key)


def _check_name(lister: Lister, asked: NewSession, user: str, key: Key, home: Pvc | None) -> None:
    if asked.home and asked.name:
        raise HttpError(422, "A desktop takes the name of its home, so give either a name or a home.", "name")
    whole_name, field = (asked.home, "home") if asked.home else (asked.name, "name")
    if home or whole_name is None:
        return
    if elsewhere := sorted(other for other in homes.homes_of(lister, user) if other.name == whole_name):
        title = sessions.title_of(whole_name, user)
        raise HttpError(
            422,
            f'The home "{title}" is in namespace "{elsewhere[0].namespace}", and can be used only there.',
            field,
        )
    if asked.home:
        raise HttpError(422, f'You have no home "{asked.home}".', field)
    if len(whole_name) > sessions.MAX_STEM and key.name != whole_name:
        raise HttpError(422, f"The name may have at most {sessions.MAX_STEM} characters.", field)


def _checked_spec(asked: NewSession, user: str, template: Template, home: Pvc | None) -> Json:
    """Returns the spec of the new session. `home` is the kept home that goes with its name."""
    fields = checks.merged({"user": user}, checks.spec_fields(asked))
    spec = SessionSpec.model_validate(fields)
    persistence = spec.persistence
    if asked.home and not persistence.enabled:
        raise HttpError(
            422, "A desktop cannot have both a kept home and a temporary one.", "persistence.enabled"
        )
    if asked.home and persistence.reclaim_policy is ReclaimPolicy.DELETE:
        raise HttpError(422, "A kept home is never deleted with a desktop.", "persistence.reclaimPolicy")
    mounted = home if persistence.enabled else None
    checks.check_resources(spec, template)
    checks.check_home_size(spec, template, mounted)
    if mounted and persistence.size and amount(persistence.size) < amount(mounted.size):
        # The home keeps its size either way, and the operator would report the smaller one as a fault.
        del fields["persistence"]["size"]
    return fields


def _name_is_taken(lister: Lister, asked: NewSession, user: str, key: Key) -> HttpError:
    if asked.home and (cause := homes.why_unavailable(lister, key, user)):
        return HttpError(409, cause, "home")
    message = f'There is already a desktop "{sessions.title_of(key.name, user)}". Choose another name.'
    return HttpError(409, message, "home" if asked.home else "name")


def _namespaces_for(lister: Lister, template: str, startable: Startable) -> list[str]:
    """Returns the namespaces in which the person may create a session from this template."""
    found = lister.template(template)
    return [
        namespace
        for namespace, usable in startable
        if (usable is None or template in usable) and (found is None or found.spec.is_offered_in(namespace))
    ]
