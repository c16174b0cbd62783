"""The handlers that list, lock and unlock people. They need the caller's own permissions on VDIUserLocks."""

from datetime import UTC, datetime

from aiohttp import web
from pydantic import Field, field_validator

from vdi_operator.actions import locks
from vdi_operator.api.fields import Model, Time
from vdi_operator.api.lock import MAX_LOCK_MESSAGE, Lock, fold_case, has_control_characters, strictest
from vdi_operator.api.names import LOCKED_BY_ANNOTATION
from vdi_operator.api.resources import LOCKS
from vdi_operator.gateway.api import losses
from vdi_operator.gateway.api.call import Call, reply
from vdi_operator.gateway.api.endpoint import Endpoint
from vdi_operator.gateway.api.models import Body
from vdi_operator.gateway.audit import audit
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.lister import Lister
from vdi_operator.kube.permissions import Permission


class LockedUser(Body):
    user: str = Field(min_length=1, max_length=254, description="Matched without regard to letter case.")


class NewLock(LockedUser):
    """If the user is locked already, a field that is left out stays as it is."""

    message: str | None = Field(None, max_length=MAX_LOCK_MESSAGE, description="What they are shown.")
    hold: bool | None = Field(None, description="Whether their data is kept from being deleted.")

    @field_validator("user")
    @classmethod
    def _is_a_name(cls, user: str) -> str:
        if user != user.strip() or "\n" in user or has_control_characters(user):
            raise ValueError("it must not have control characters, or start or end with a space")
        return user

    @field_validator("message")
    @classmethod
    def _is_text(cls, message: str | None) -> str | None:
        if message and has_control_characters(message):
            raise ValueError("it must not have control characters")
        return message


class LockSummary(Model):
    """One locked person. If several VDIUserLocks match them, this is one with a hold, if any has one."""

    user: str
    message: str | None
    hold: bool
    since: Time
    by: str | None = Field(description="Who locked them, if that is known.")


class LockView(LockSummary):
    """One locked person, with what their hold keeps."""

    overdue: list[str] = Field(
        description="Their sessions, as namespace/name, that only the hold keeps from `deleteAfterExpiry`."
    )


class LockList(Model):
    items: list[LockView]


async def list_locks(call: Call) -> web.Response:
    """The people who are locked."""
    await _require(call, "list")
    return reply(LockList(items=lock_views(call.services.lister)))


def lock_views(lister: Lister) -> list[LockView]:
    users = sorted({fold_case(one.spec.user) for one in lister.locks})
    return [_view(lister, one) for one in map(lister.lock_of, users) if one]


async def lock(call: Call) -> web.Response:
    """Lock a person out, and stop their desktops. It takes effect on every replica within 5 s."""
    await _require(call, "create", "patch")
    services, asked = call.services, await call.body(NewLock)
    if fold_case(asked.user) == fold_case(call.user):
        message = "You cannot lock yourself, because you could not unlock yourself again. Ask a colleague."
        raise HttpError(422, message, "user")
    written = await locks.lock(
        services.client, asked.user, by=call.user, message=asked.message, hold=asked.hold
    )
    for body in written:
        services.lister.locks.put(body)
    in_force = strictest(map(Lock.read, written))
    assert in_force
    audit(call.request, "lock", lockedUser=asked.user, hold=in_force.spec.hold)
    return reply(_view(services.lister, in_force))


async def unlock(call: Call) -> web.Response:
    """Delete every lock on a person."""
    await _require(call, "delete")
    services, user = call.services, call.query(LockedUser).user
    found = await locks.locks_on(services.client, user)
    await locks.unlock(services.client, found)
    for one in found:
        services.lister.locks.evict(one.meta.key, one.meta.uid, one.meta.version)
    if found:
        audit(call.request, "unlock", lockedUser=user)
    return web.Response(status=204)


async def _require(call: Call, *verbs: str) -> None:
    principal = await call.principal()
    if principal.session_uids is not None:
        raise HttpError(403, "A ticket opens one desktop. Sign in to lock or unlock people.")
    authorizer = call.services.authorizer
    for verb in verbs:
        ask = authorizer.is_allowed if verb == "list" else authorizer.review
        if not await ask(principal.person, Permission(verb, LOCKS)):
            raise HttpError(
                403,
                f'You lack the permission "{verb}" on locks. Ask an administrator for the role'
                " vdi-operator-locker.",
            )


def _view(lister: Lister, one: Lock) -> LockView:
    now = datetime.now(UTC)
    overdue = [
        str(session.meta.key)
        for session in (lister.sessions_locked_by(one) if one.spec.hold else ())
        if (due := losses.deletion_time_without_hold(lister, session)) and due <= now
    ]
    return LockView(
        user=one.spec.user,
        message=one.spec.message,
        hold=one.spec.hold,
        since=one.meta.created,
        by=one.meta.annotations.get(LOCKED_BY_ANNOTATION),
        overdue=sorted(overdue),
    )


ENDPOINTS = (
    Endpoint("GET", "/locks", list_locks, LockList),
    Endpoint("POST", "/locks", lock, LockView, body=NewLock),
    Endpoint("DELETE", "/locks", unlock, status=204, query=LockedUser),
)
