"""The handler that lists a person's homes, and the rule by which a new session's name leads to one.

A home belongs to a session's name and user, so a new session gets a kept home by having exactly that name.
"""

import re

from aiohttp import web

from vdi_operator.actions.homes import owner_of
from vdi_operator.actions.sessions import MAX_STEM, session_name, title_of
from vdi_operator.api.meta import Key
from vdi_operator.api.names import LAST_TEMPLATE
from vdi_operator.gateway.api.call import Call, reply
from vdi_operator.gateway.api.models import HomeList, HomeView
from vdi_operator.gateway.auth.authenticator import Principal
from vdi_operator.gateway.lister import Lister
from vdi_operator.gateway.services import Services
from vdi_operator.policy.homes import is_garbage
from vdi_operator.workload.pvc import Pvc


async def list_homes(call: Call) -> web.Response:
    """Your homes, including those that were kept when their sessions were deleted."""
    return reply(HomeList(items=home_views(call.services, await call.principal())))


def home_views(services: Services, principal: Principal) -> list[HomeView]:
    lister, user, views = services.lister, principal.person.name, []
    own, offered = own_keys(lister, user), services.settings.session_namespaces
    for key, pvc in sorted(homes_of(lister, user).items()):
        session = lister.session(key)
        if principal.session_uids is None or (session and session.meta.uid in principal.session_uids):
            views.append(_home_view(lister, key, user, pvc, own, key.namespace in offered))
    return views


def homes_of(lister: Lister, user: str) -> dict[Key, Pvc]:
    """Returns the user's homes by the key of their sessions, without those that are about to be deleted."""
    homes = {}
    for pvc in lister.pvcs_of(user):
        owner = owner_of(pvc)
        assert owner
        key = Key(pvc.meta.namespace, owner.session)
        session = lister.sessions.get(key)
        if not pvc.meta.deleting and not is_garbage(pvc.meta, session.meta.uid if session else None):
            homes[key] = pvc
    return homes


def own_keys(lister: Lister, user: str) -> set[Key]:
    """Returns the keys of the user's sessions, and of the sessions that their kept homes belong to."""
    return {session.meta.key for session in lister.sessions_of(user)} | homes_of(lister, user).keys()


def key_for(typed: str, user: str, namespace: str, own: set[Key]) -> Key:
    """Returns the key of the session that a person means by a name. `own` comes from `own_keys`.

    The name with the user's hash comes first, so that a script gets the home that it has always got.
    """
    hashed, exact = Key(namespace, session_name(typed, user)), Key(namespace, typed)
    if len(typed) <= MAX_STEM and hashed in own:
        return hashed
    return exact if exact in own else hashed


def _home_view(lister: Lister, key: Key, user: str, pvc: Pvc, own: set[Key], may_create: bool) -> HomeView:
    title, session = title_of(key.name, user), lister.session(key)
    if session and not (session.spec.user == user and session.spec.persistence.enabled):
        session = None
    return HomeView(
        namespace=key.namespace,
        name=key.name,
        title=title,
        names=[name for name in sorted({title, key.name}) if key_for(name, user, key.namespace, own) == key],
        size=pvc.capacity or pvc.size,
        created=pvc.meta.created,
        last_used=pvc.last_used,
        in_use=bool(session and lister.pod_of(session)),
        session=session.meta.name if session else None,
        template=session.spec.template
        if session
        else pvc.meta.annotations.get(LAST_TEMPLATE) or _namesake(lister, title),
        unavailable=why_unavailable(lister, key, user)
        or (
            None
            if may_create and not pvc.meta.owners
            else "Only an administrator can start a desktop with it."
        ),
    )


def why_unavailable(lister: Lister, key: Key, user: str) -> str | None:
    """Says which session keeps a new one from having this key, and so the home that goes with it."""
    if lister.sessions.get(key) is None:
        return None
    session, title = lister.session(key), title_of(key.name, user)
    if session is None or session.spec.user != user:
        return f'Another desktop has the name "{title}". Ask your administrator.'
    if session.meta.deleting:
        return f'The desktop "{title}" is still being deleted. Try again in a moment.'
    if not session.spec.persistence.enabled:
        return f'The desktop "{title}" has its name, with a temporary home. Delete that desktop first.'
    return f'The desktop "{title}" already has this home.'


def _namesake(lister: Lister, title: str) -> str | None:
    """Returns the template whose `suggestedName` this title was. Not every PVC records its template."""
    return next((name for name in (title, re.sub(r"-[0-9]+$", "", title)) if lister.template(name)), None)
