"""The handlers that keep an open page up to date: coming stops, who is connected, and the announcement."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from aiohttp import WSCloseCode, web
from pydantic import Field

from vdi_operator.api.fields import Model
from vdi_operator.api.session import Session
from vdi_operator.gateway.api.call import Call, reply
from vdi_operator.gateway.api.models import ComingStop, ConnectedView
from vdi_operator.gateway.api.views import coming_stop, connected_views
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.lister import Lister
from vdi_operator.gateway.sites import is_websocket
from vdi_operator.gateway.streams.connections import CloseReason

_CLOSE_TIMEOUT_SECONDS = 1
_COUNTDOWNS: dict[str, Any] = {"seconds": True, "coming_stop": {"seconds"}}


class AnnouncementView(Model):
    message: str | None


class Live(Model):
    coming_stop: ComingStop | None
    connected: list[ConnectedView] | None = Field(description="Null while the gateway cannot tell.")
    announcement: str | None


async def announcement(call: Call) -> web.Response:
    """What the administrators want everyone to know."""
    await call.principal()
    return reply(AnnouncementView(message=call.services.lister.announcement()))


async def warnings(call: Call) -> web.StreamResponse:
    """A websocket that sends a running session's `comingStop` as JSON: at once, and when it changes."""
    return await _push(call, coming_stop)


async def live(call: Call) -> web.StreamResponse:
    """Like `warnings`, but sends an object with `comingStop`, `connected` and `announcement`."""
    lister = call.services.lister

    def view(session: Session) -> Live:
        in_touch = not (lister.may_miss_connections() or call.services.presence.is_failing)
        return Live(
            coming_stop=coming_stop(session),
            connected=connected_views(lister, session, call.user) if in_touch else None,
            announcement=lister.announcement(),
        )

    return await _push(call, view)


async def _push(call: Call, view: Callable[[Session], Model | None]) -> web.StreamResponse:
    services, principal = call.services, await call.principal()
    session, grant = await services.authorizer.find(principal, call.key)
    connection = await services.connections.admit(call.request, principal, session, grant)
    if not is_websocket(call.request):
        raise HttpError(400, "This address takes a websocket.")
    with services.connections.counted(principal):
        socket = web.WebSocketResponse(
            heartbeat=services.settings.ping_seconds, compress=False, max_msg_size=1024
        )
        await socket.prepare(call.request)
        with contextlib.suppress(ConnectionError, TimeoutError):
            pumps = _send_changes(socket, services.lister, session.meta.uid, view), wait_for_close(socket)
            reason = await services.connections.supervise(connection, *pumps)
            async with asyncio.timeout(_CLOSE_TIMEOUT_SECONDS):
                await socket.close(code=WSCloseCode.OK, message=reason.encode(), drain=False)
        return socket


async def _send_changes(
    socket: web.WebSocketResponse, lister: Lister, uid: str, view: Callable[[Session], Model | None]
) -> CloseReason:
    sent: object = ...
    with lister.subscribe(uid) as changed:
        while session := lister.session_with_uid(uid):
            changed.clear()
            message = view(session)
            # The seconds that are left differ at each look, and the client counts them down by itself.
            if (current := message and message.model_dump(exclude=_COUNTDOWNS)) != sent:
                sent = current
                await socket.send_str(message.model_dump_json() if message else "null")
            await changed.wait()
    return CloseReason.DESKTOP_CLOSED


async def wait_for_close(socket: web.WebSocketResponse) -> CloseReason:
    """Waits for the client to leave. aiohttp handles pongs only while something waits for a message."""
    await socket.receive()
    return CloseReason.CLIENT_LEFT
