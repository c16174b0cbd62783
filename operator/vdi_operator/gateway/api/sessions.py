"""The handlers that read and change existing sessions."""

from datetime import UTC, datetime

from aiohttp import web

from vdi_operator.actions import sessions
from vdi_operator.api.meta import Json
from vdi_operator.api.resources import SESSIONS
from vdi_operator.api.session import Session, Share
from vdi_operator.gateway.api.account import overseen_namespaces
from vdi_operator.gateway.api.call import Call, reply
from vdi_operator.gateway.api.models import Body, NewShare, SessionList, Whom
from vdi_operator.gateway.api.views import session_view
from vdi_operator.gateway.audit import audit
from vdi_operator.gateway.errors import HttpError
from vdi_operator.policy.access import Grant, share_fault
from vdi_operator.policy.expiry import is_known_to_be_expired


class Selection(Body):
    all: bool = False


async def list_sessions(call: Call) -> web.Response:
    """Your sessions and those shared with you. With `all`, also those that you manage or observe."""
    services, principal = call.services, await call.principal()
    namespaces = await overseen_namespaces(services, principal) if call.query(Selection).all else {}
    views = []
    for session in list(services.lister.all_sessions()):
        namespace, grant = session.meta.namespace, None
        if session.meta.uid in (principal.session_uids or ()):
            grant = await services.authorizer.grant(principal, session)
        elif (
            session.spec.user == principal.person.name or session.spec.shared_with or namespace in namespaces
        ):
            manages, observes = namespaces.get(namespace, False), namespace in namespaces
            grant = services.authorizer.grant_without_review(principal, session, manages, observes)
        if grant:
            views.append(session_view(services.lister, session, grant, call.user))
    return reply(SessionList(items=sorted(views, key=lambda view: (view.namespace, view.name))))


async def get_session(call: Call) -> web.Response:
    """One session."""
    session, grant = await call.services.authorizer.find(await call.principal(), call.key)
    return reply(session_view(call.services.lister, session, grant, call.user))


async def start(call: Call) -> web.Response:
    """Start the desktop, whatever stopped it, unless it has expired."""
    session, grant = await _writable(call, starts=True)
    _refuse_expired(session)
    return respond_to_write(call, "start", await sessions.start(call.services.client, session), grant)


async def restart(call: Call) -> web.Response:
    """End the desktop's programs and start it anew."""
    session, grant = await _writable(call, starts=True)
    _refuse_expired(session)
    return respond_to_write(call, "restart", await sessions.restart(call.services.client, session), grant)


async def suspend(call: Call) -> web.Response:
    """Stop the desktop, and keep its home."""
    session, grant = await _writable(call)
    return respond_to_write(call, "suspend", await sessions.suspend(call.services.client, session), grant)


async def hibernate(call: Call) -> web.Response:
    """Stop the desktop, and keep its programs too. Experimental, and only while `canHibernate` holds."""
    session, grant = await _writable(call)
    if not (session.status.can_hibernate or session.status.checkpoint):
        raise HttpError(
            409, f'Desktop "{session.meta.name}" cannot hibernate. Save your work, and suspend it.'
        )
    return respond_to_write(call, "hibernate", await sessions.hibernate(call.services.client, session), grant)


async def delete(call: Call) -> web.Response:
    """Delete the session. Its `home` says what becomes of its files."""
    session, _ = await _writable(call, verb="delete")
    response = await call.services.client.delete(SESSIONS, session.meta)
    call.services.lister.record_deletion(session, response)
    audit(call.request, "delete", session=str(call.key))
    return web.Response(status=204)


async def share(call: Call) -> web.Response:
    """Share it with a user or a group, in place of an earlier share with them."""
    session, grant = await _writable(call)
    wanted = Share.model_validate((await call.body(NewShare)).to_json())
    if fault := share_fault(wanted, call.services.lister.connection_policy(session), session.spec.template):
        raise HttpError(422, fault)
    if wanted.expires_at and wanted.expires_at <= datetime.now(UTC):
        raise HttpError(422, "body.expiresAt: must be in the future")
    written = await sessions.share(call.services.client, session, wanted)
    return respond_to_write(call, "share", written, grant, share=wanted.to_json())


async def unshare(call: Call) -> web.Response:
    """Take a share away. Its open connections close within 5 s."""
    session, grant = await _writable(call)
    whom = call.query(Whom).to_json()
    written = await sessions.unshare(call.services.client, session, Share.model_validate(whom))
    return respond_to_write(call, "unshare", written, grant, share=whom)


def respond_to_write(
    call: Call, event: str, written: Json, grant: Grant, status: int = 200, **details: object
) -> web.Response:
    """Audits a write and returns its result. The result is cached, so the next read here sees it."""
    session = sessions.readable(written)
    call.services.lister.sessions.put(written)
    audit(call.request, event, session=str(session.meta.key), **details)
    return reply(session_view(call.services.lister, session, grant, call.user), status)


def _refuse_expired(session: Session) -> None:
    if is_known_to_be_expired(session, datetime.now(UTC)):
        raise HttpError(
            409,
            f'Desktop "{session.meta.name}" has expired, so it cannot start.'
            ' Extend it with "kubectl vdi extend", or ask an administrator.',
        )


async def _writable(call: Call, verb: str = "patch", *, starts: bool = False) -> tuple[Session, Grant]:
    """Authorizes a write, and returns the session as the API server has it now."""
    services, principal = call.services, await call.principal()
    cached, grant = await services.authorizer.find(principal, call.key)
    session = await sessions.fetch(services.client, call.key, cached.meta.uid)
    template = session.spec.template if starts else None
    await services.authorizer.require(principal.person, verb, call.key, session.spec.user, starts=template)
    return session, grant
