"""Admits connections to desktops, and closes each one as soon as its authorization no longer holds.

A connection can last for hours. While its pumps (the coroutines that copy data, one for each direction) run,
the sign-in, the locks, the Pod and the grant are checked again within a second of any change to them. The checks are
in `checks.py`, and `supervisor.py` decides when to run them.
"""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any

from aiohttp import WSCloseCode, web

from vdi_operator.api.session import Session
from vdi_operator.api.template import AuthType, Display, Protocol
from vdi_operator.gateway.audit import audit
from vdi_operator.gateway.auth.authenticator import Principal
from vdi_operator.gateway.auth.authorizer import Authorizer
from vdi_operator.gateway.auth.keys import KeyCache
from vdi_operator.gateway.auth.locks import Locks
from vdi_operator.gateway.auth.sign_outs import SignOuts
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.lister import Lister
from vdi_operator.gateway.presence.writer import PresenceWriter, cannot_be_shown
from vdi_operator.gateway.records import Records
from vdi_operator.gateway.streams.checks import Checks, DesktopAccess, SignIn
from vdi_operator.gateway.streams.close_reasons import CLOSE_CODES, CloseReason, close_reason_for, error_for
from vdi_operator.kube.manager import cancel
from vdi_operator.policy.access import Capability, Grant, Role

__all__ = ["CloseReason", "Connection", "Connections", "close_reason_for", "close_websocket", "error_for"]

_CLOSE_TIMEOUT_SECONDS = 1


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
        records: Records,
        max_per_user: int,
    ) -> None:
        self._lister = lister
        self._keys = keys
        self._locks = locks
        self._presence = presence
        self._max_per_user = max_per_user
        self._open: Counter[str] = Counter()
        self._checks = Checks(lister, authorizer, sign_outs, locks, presence, records)

    def stop(self) -> None:
        """Makes every open connection close at its next check."""
        self._checks.stopping = True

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
        access = DesktopAccess(self._checks, connection)
        reviews = [access.keep_reviewing()] if access.depends_on_rbac else []
        return await self._run(access, *pumps, *reviews)

    async def supervise_sign_in(
        self, request: web.Request, principal: Principal, *pumps: Coroutine[Any, Any, CloseReason]
    ) -> CloseReason:
        """Like `supervise`, for a connection that reaches no desktop, and so depends only on its sign-in."""
        return await self._run(SignIn(self._checks, request, principal), *pumps)

    async def _run(self, supervised: SignIn, *pumps: Coroutine[Any, Any, CloseReason]) -> CloseReason:
        tasks = [asyncio.create_task(pump) for pump in pumps]
        try:
            with self._checks.supervisor.supervising(supervised) as ending:
                # One side's close makes the other close at once, so the order tells which of them was the cause.
                return (await _first_done(*tasks, ending)).result()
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
        await close_websocket(request, close, reason)
        return reason


async def close_websocket(request: web.Request, close: CloseWebSocket, reason: CloseReason) -> None:
    try:
        with contextlib.suppress(OSError):  # This includes the timeout.
            async with asyncio.timeout(_CLOSE_TIMEOUT_SECONDS):
                await close(CLOSE_CODES.get(reason, WSCloseCode.OK), reason.encode())
    finally:
        # A transport that is merely closed waits for ever on a client that does not read.
        if request.transport and request.transport.get_write_buffer_size():
            request.transport.abort()


def _first_done(*futures: asyncio.Future[CloseReason]) -> asyncio.Future[asyncio.Future[CloseReason]]:
    """`asyncio.wait` does not tell the order, and `as_completed` keeps 3 KB for each connection."""
    first: asyncio.Future[asyncio.Future[CloseReason]] = asyncio.get_running_loop().create_future()

    def note(done: asyncio.Future[CloseReason]) -> None:
        if not first.done():
            first.set_result(done)

    for future in futures:
        future.add_done_callback(note)
    return first
