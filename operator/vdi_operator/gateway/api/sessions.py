"""The handlers that read, start, stop and delete one existing session."""

from datetime import UTC, datetime

from aiohttp import web

from vdi_operator.actions import sessions
from vdi_operator.api.meta import Json
from vdi_operator.api.resources import SESSIONS
from vdi_operator.api.session import Session
from vdi_operator.gateway.api.call import Call, reply
from vdi_operator.gateway.api.losses import restore_problem
from vdi_operator.gateway.api.views import session_view
from vdi_operator.gateway.audit import audit
from vdi_operator.gateway.errors import HttpError
from vdi_operator.policy.access import Grant
from vdi_operator.policy.expiry import is_known_to_be_expired


async def get_session(call: Call) -> web.Response:
    """One session."""
    session, grant = await call.services.authorizer.find(await call.principal(), call.key)
    return reply(session_view(call.services, session, grant, call.user))


async def start(call: Call) -> web.Response:
    """Start the desktop, whatever stopped it, unless it has expired."""
    session, grant = await writable(call, starts=True)
    _refuse_expired(session)
    if call.services.lister.pod_of(session) is None:
        _refuse_withdrawn_template(call, session)
    return respond_to_write(call, "start", await sessions.start(call.services.client, session), grant)


async def restart(call: Call) -> web.Response:
    """End the desktop's programs and start it anew."""
    session, grant = await writable(call, starts=True)
    refuse_restart(call, session)
    return respond_to_write(call, "restart", await sessions.restart(call.services.client, session), grant)


async def stop(call: Call) -> web.Response:
    """Stop the desktop until it is next opened or its schedule starts it. It hibernates if it can."""
    session, grant = await writable(call)
    written = await sessions.stop(call.services.client, session, (await call.principal()).person.name)
    return respond_to_write(call, "stop", written, grant)


async def suspend(call: Call) -> web.Response:
    """Stop the desktop, and keep its home. Its schedule is off until it is next started."""
    session, grant = await writable(call)
    written = await sessions.suspend(call.services.client, session, (await call.principal()).person.name)
    return respond_to_write(call, "suspend", written, grant)


async def hibernate(call: Call) -> web.Response:
    """Stop the desktop, and keep its programs too. Experimental, and only while `canHibernate` holds."""
    session, grant = await writable(call)
    if not (session.status.can_hibernate or session.status.checkpoint):
        raise HttpError(409, f"{_subject(session)} cannot hibernate. Save your work, and suspend it.")
    if session.status.can_hibernate and (problem := restore_problem(call.services.lister, session)):
        raise HttpError(
            409, f"{_subject(session)} cannot hibernate. {problem} Save your work, and suspend it."
        )
    written = await sessions.hibernate(call.services.client, session, (await call.principal()).person.name)
    return respond_to_write(call, "hibernate", written, grant)


async def delete(call: Call) -> web.Response:
    """Delete the session. Its `home` says what becomes of its files."""
    session, _ = await writable(call, verb="delete")
    if (lock := call.services.lister.lock_of(session.spec.user)) and lock.spec.hold:
        raise HttpError(409, f"{_subject(session)} cannot be deleted, because its owner's data is on hold.")
    response = await call.services.client.delete(SESSIONS, session.meta)
    call.services.lister.record_deletion(session, response)
    audit(call.request, "delete", session=str(call.key))
    return web.Response(status=204)


def respond_to_write(
    call: Call, event: str, written: Json, grant: Grant, status: int = 200, **details: object
) -> web.Response:
    """Audits a write and returns its result. The result is cached, so the next read here sees it."""
    session = sessions.readable(written)
    call.services.lister.sessions.put(written)
    audit(call.request, event, session=str(session.meta.key), **details)
    return reply(session_view(call.services, session, grant, call.user), status)


def refuse_restart(call: Call, session: Session) -> None:
    """Raises if the desktop could not start again."""
    _refuse_expired(session)
    _refuse_withdrawn_template(call, session)


def _refuse_expired(session: Session) -> None:
    if is_known_to_be_expired(session, datetime.now(UTC)):
        raise HttpError(
            409, f"{_subject(session)} has expired, so it cannot start. Ask your administrator to extend it."
        )


def _refuse_withdrawn_template(call: Call, session: Session) -> None:
    template = call.services.lister.template(session.spec.template)
    if template and not template.spec.is_offered_in(session.meta.namespace):
        raise HttpError(
            409,
            f"{_subject(session)} has a template that is not offered here. Choose another in its settings.",
        )


def _subject(session: Session) -> str:
    return f'Desktop "{sessions.title_of(session.meta.name, session.spec.user)}"'


async def writable(call: Call, verb: str = "patch", *, starts: bool = False) -> tuple[Session, Grant]:
    """Authorizes a write, and returns the session as the API server has it now."""
    services, principal = call.services, await call.principal()
    cached, grant = await services.authorizer.find(principal, call.key)
    session = await sessions.fetch(services.client, call.key, cached.meta.uid)
    template = session.spec.template if starts else None
    await services.authorizer.require(principal.person, verb, call.key, session.spec.user, starts=template)
    if starts and services.locks.is_locked(session.spec.user):
        raise HttpError(409, f"{_subject(session)} cannot start, because its owner is locked out.")
    return session, grant
