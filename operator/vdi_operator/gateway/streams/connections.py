"""Admits connections to desktops, and closes each one as soon as its authorization no longer holds.

A connection can last for hours. While its pumps (the coroutines that copy data, one for each direction) run,
the sign-in, the locks, the Pod and the grant are checked again every second.
"""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from aiohttp import WebSocketError, WSCloseCode, WSMsgType, web

from vdi_operator.api.session import Session
from vdi_operator.api.template import AuthType, Display, Protocol
from vdi_operator.gateway.audit import audit
from vdi_operator.gateway.auth.authenticator import Principal
from vdi_operator.gateway.auth.authorizer import Authorizer
from vdi_operator.gateway.auth.keys import KeyCache
from vdi_operator.gateway.auth.locks import Locks, locked_out
from vdi_operator.gateway.auth.sign_outs import SignOuts
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.lister import Lister
from vdi_operator.gateway.presence.writer import PresenceWriter, cannot_be_shown
from vdi_operator.kube.errors import KubeError
from vdi_operator.kube.manager import cancel
from vdi_operator.policy.access import Capability, Grant, Role

_CHECK_SECONDS = 1
_CLOSE_TIMEOUT_SECONDS = 1


class CloseReason(StrEnum):
    """Why a connection ended. A websocket's close frame carries it as its reason."""

    CLIENT_LEFT = "ClientLeft"
    DESKTOP_CLOSED = "DesktopClosed"
    ACCESS_CHANGED = "AccessChanged"
    SIGN_IN_EXPIRED = "SignInExpired"
    SIGNED_OUT = "SignedOut"
    LOCKED = "Locked"
    GATEWAY_STOPPING = "GatewayStopping"
    CLUSTER_UNREACHABLE = "ClusterUnreachable"
    PROTOCOL_ERROR = "ProtocolError"
    TOO_LARGE = "TooLarge"


_CLOSE_CODES = {
    CloseReason.ACCESS_CHANGED: WSCloseCode.POLICY_VIOLATION,
    CloseReason.SIGN_IN_EXPIRED: WSCloseCode.POLICY_VIOLATION,
    CloseReason.SIGNED_OUT: WSCloseCode.POLICY_VIOLATION,
    CloseReason.LOCKED: WSCloseCode.POLICY_VIOLATION,
    CloseReason.GATEWAY_STOPPING: WSCloseCode.SERVICE_RESTART,
    CloseReason.CLUSTER_UNREACHABLE: WSCloseCode.TRY_AGAIN_LATER,
    CloseReason.PROTOCOL_ERROR: WSCloseCode.PROTOCOL_ERROR,
    CloseReason.TOO_LARGE: WSCloseCode.MESSAGE_TOO_BIG,
}


def close_reason_for(kind: WSMsgType, data: object) -> CloseReason:
    """Returns the reason to close with when a browser's message is not one that can be forwarded."""
    if isinstance(data, WebSocketError):
        return (
            CloseReason.TOO_LARGE if data.code == WSCloseCode.MESSAGE_TOO_BIG else CloseReason.PROTOCOL_ERROR
        )
    return CloseReason.PROTOCOL_ERROR if kind is WSMsgType.TEXT else CloseReason.CLIENT_LEFT


_ERRORS = {
    CloseReason.ACCESS_CHANGED: (
        403,
        "Your access to this desktop has changed, or its template's rules have.",
    ),
    CloseReason.SIGN_IN_EXPIRED: (401, "Your sign-in has expired. Open this desktop from the portal."),
    CloseReason.SIGNED_OUT: (401, "You have signed out."),
    CloseReason.CLUSTER_UNREACHABLE: (503, "The gateway has lost touch with the cluster."),
    CloseReason.GATEWAY_STOPPING: (503, "The gateway is restarting. Try again."),
}


def error_for(reason: CloseReason) -> HttpError:
    """Returns the error for an HTTP request that was ended before it had a response."""
    if reason is CloseReason.LOCKED:
        return locked_out()
    return HttpError(*_ERRORS.get(reason, (502, "The desktop does not answer.")))


CloseWebSocket = Callable[[int, bytes], Awaitable[object]]
"""Closes the browser's websocket with a close code and a reason."""


@dataclass(frozen=True, slots=True)
class Connection:
    """An admitted request, with what is needed to reach its desktop and to check it again later."""

    request: web.Request
    principal: Principal
    session: Session
    grant: Grant
    pod_uid: str
    address: str
    display: Display
    password: str | None = field(repr=False)
    needs: Capability | None = None
    """The one capability that a connection to the agent uses. Any other connection depends on the whole grant."""
    is_thumbnail: bool = False

    def is_allowed_by(self, grant: Grant | None) -> bool:
        if grant is None or self.needs is None:
            return grant == self.grant
        return (grant.role, grant.access) == (self.grant.role, self.grant.access) and grant.allows(self.needs)


class Connections:
    def __init__(
        self,
        lister: Lister,
        authorizer: Authorizer,
        keys: KeyCache,
        sign_outs: SignOuts,
        locks: Locks,
        presence: PresenceWriter,
        max_per_user: int,
    ) -> None:
        self._lister = lister
        self._authorizer = authorizer
        self._keys = keys
        self._sign_outs = sign_outs
        self._locks = locks
        self._presence = presence
        self._max_per_user = max_per_user
        self._open: Counter[str] = Counter()
        self._stopping = False

    def stop(self) -> None:
        """Makes every open connection close at its next check."""
        self._stopping = True

    async def admit(
        self, request: web.Request, principal: Principal, session: Session, grant: Grant
    ) -> Connection:
        """Raises unless the desktop is running and this grant may connect to it."""
        if grant.access is None:
            raise HttpError(403, "An HTTP desktop cannot be made view-only, so you cannot open this one.")
        # The operator may be away, or the Pod's node unreachable, so a locked person's desktop may still run.
        if self._locks.is_locked(session.spec.user):
            raise HttpError(409, "The desktop is stopping, because its owner is locked out.")
        pod = self._lister.pod_of(session)
        if not (pod and pod.ready_since and pod.address and not pod.meta.deleting):
            raise HttpError(409, "The desktop is not running.")
        if pod.connection is None:
            raise HttpError(409, "The desktop's Pod has lost its annotations. Restart the desktop.")
        display, password = pod.connection.display, None
        # With stale caches, a share may have ended and the address may now be another Pod's. An owner is
        # still safe with VNC authentication, which fails at the wrong Pod and does not reveal the password.
        if self._lister.is_stale() and (
            grant.role is not Role.OWNER or display.auth.type is not AuthType.VNC
        ):
            raise HttpError(503, "The gateway has lost touch with the cluster. It tries again by itself.")
        # An HTTP desktop's request is most likely from someone who is listed already, and may be saving work.
        if grant.role is not Role.OWNER and display.protocol is Protocol.VNC and self._presence.is_failing:
            raise cannot_be_shown()
        if display.auth.type is not AuthType.NONE:
            ring = await self._keys.ring_for_password(pod.password_key or "")
            if ring is None:
                raise HttpError(409, "The key behind this desktop's password is gone. Restart the desktop.")
            password = ring.password(pod.password_key or "", pod.password_owner(session.meta))
        return Connection(request, principal, session, grant, pod.meta.uid, pod.address, display, password)

    @contextlib.contextmanager
    def counted(self, principal: Principal) -> Iterator[None]:
        """Counts a connection against the user's limit while the block runs, or raises 429."""
        user = principal.person.name
        if self._open[user] >= self._max_per_user:
            raise HttpError(
                429, f"You have {self._max_per_user} connections open, which is the limit. Close one."
            )
        self._open[user] += 1
        try:
            yield
        finally:
            self._open[user] -= 1
            if not self._open[user]:
                del self._open[user]

    def shown_to_others(
        self, connection: Connection, *, is_window: bool
    ) -> AbstractAsyncContextManager[None]:
        """Lists the person as connected while the block runs: once for each window, and once for all the rest."""
        return self._presence.connected(
            connection.session.meta.uid,
            connection.principal.person.name,
            connection.grant,
            many_requests=not is_window,
            is_thumbnail=connection.is_thumbnail,
        )

    def recorded(self, connection: Connection) -> AbstractAsyncContextManager[None]:
        """Records that the desktop is in use while the block runs, without listing the person."""
        uid, user = connection.session.meta.uid, connection.principal.person.name
        return self._presence.connected(uid, user, connection.grant, many_requests=True, shown=False)

    async def supervise(
        self, connection: Connection, *pumps: Coroutine[Any, Any, CloseReason]
    ) -> CloseReason:
        """Runs the pumps until one of them ends or a check fails, and returns the reason."""
        tasks = [asyncio.create_task(job) for job in (*pumps, self._watch(connection))]
        try:
            # One side's close makes the other side close at once, so the order tells which of them was the cause.
            return await next(asyncio.as_completed(tasks))
        finally:
            await cancel(tasks)

    async def supervise_websocket(
        self,
        connection: Connection,
        close: CloseWebSocket,
        *pumps: Coroutine[Any, Any, CloseReason],
        **audited: object,
    ) -> CloseReason:
        """Like `supervise`, and also audits the websocket, with `audited`, and closes it with the reason."""
        request, grant, opened = connection.request, connection.grant, time.monotonic()
        about = {
            "session": str(connection.session.meta.key),
            "role": grant.role,
            "access": grant.access,
            **audited,
        }
        audit(request, "connect", **about)
        reason = CloseReason.CLIENT_LEFT
        try:
            with contextlib.suppress(ConnectionError):
                reason = await self.supervise(connection, *pumps)
        finally:
            audit(request, "disconnect", **about, reason=reason, seconds=round(time.monotonic() - opened, 1))
        code = _CLOSE_CODES.get(reason, WSCloseCode.OK)
        try:
            with contextlib.suppress(OSError):  # This includes the timeout.
                async with asyncio.timeout(_CLOSE_TIMEOUT_SECONDS):
                    await close(code, reason.encode())
        finally:
            # A transport that is merely closed waits for ever on a client that does not read.
            if request.transport and request.transport.get_write_buffer_size():
                request.transport.abort()
        return reason

    async def _watch(self, connection: Connection) -> CloseReason:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            if reason := await self._reason_to_close(connection):
                return reason

    async def _reason_to_close(self, connection: Connection) -> CloseReason | None:
        transport = connection.request.transport
        if transport is None or transport.is_closing():
            return CloseReason.CLIENT_LEFT
        if self._sign_outs.has_ended(connection.principal.sign_in_id):
            return CloseReason.SIGNED_OUT
        user = connection.principal.person.name
        if self._locks.is_locked(user):
            return CloseReason.LOCKED
        if self._locks.has_ended(user, connection.principal.began):
            return CloseReason.SIGNED_OUT  # The lock came and went between two checks.
        if self._stopping:
            return CloseReason.GATEWAY_STOPPING
        if time.time() >= connection.principal.expires:
            return CloseReason.SIGN_IN_EXPIRED
        session = self._lister.session_with_uid(connection.session.meta.uid)
        pod = session and self._lister.pod_of(session)
        if session is None or pod is None or pod.meta.uid != connection.pod_uid:
            return CloseReason.DESKTOP_CLOSED
        if self._locks.is_locked(session.spec.user):
            return CloseReason.DESKTOP_CLOSED
        if connection.grant.role is not Role.OWNER and (
            self._lister.is_stale() or self._presence.has_lapsed()
        ):
            return CloseReason.CLUSTER_UNREACHABLE
        # Owners and guests are checked without RBAC, so a slow API server cannot prolong a share.
        if connection.grant.role in (Role.OWNER, Role.GUEST):
            grant = self._authorizer.grant_without_review(connection.principal, session)
        else:
            try:
                grant = await self._authorizer.grant(connection.principal, session)
            except KubeError:
                return CloseReason.CLUSTER_UNREACHABLE
        return None if connection.is_allowed_by(grant) else CloseReason.ACCESS_CHANGED
