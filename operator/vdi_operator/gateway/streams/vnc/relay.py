"""Relays RFB between a browser's websocket and a desktop, with backpressure in both directions."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable

from aiohttp import WSMsgType, web

from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.streams.connections import CloseReason, Connection, Connections, close_reason_for
from vdi_operator.gateway.streams.vnc.desktop_stream import DesktopStream
from vdi_operator.gateway.streams.vnc.handshake import decline_clipboard, greet, log_in
from vdi_operator.gateway.streams.vnc.messages import ClientMessages, ProtocolError, TooLarge
from vdi_operator.policy.access import Capability

log = logging.getLogger(__name__)

MAX_MESSAGE_BYTES = 512 * 1024
_HANDSHAKE_SECONDS = 10
_SECONDS_TO_FINISH_A_MESSAGE = 5


@contextlib.asynccontextmanager
async def logged_in(
    connections: Connections, connection: Connection
) -> AsyncIterator[tuple[DesktopStream, bytes]]:
    """Connects and logs in to the desktop, and yields its stream and its ServerInit message."""
    with connections.counted(connection.principal), contextlib.ExitStack() as cleanup:
        try:
            async with asyncio.timeout(_HANDSHAKE_SECONDS):
                reader = await DesktopStream.open(connection.address, connection.display.port)
                cleanup.callback(reader.writer.transport.abort)
                server_init = await log_in(reader, reader.writer, connection.password)
                if not connection.grant.allows(Capability.COPY_OUT):
                    await decline_clipboard(reader, reader.writer, server_init)
        except ProtocolError as error:
            raise HttpError(502, f"The desktop cannot be shown: {error}.") from error
        except (OSError, EOFError) as error:
            raise HttpError(502, "The desktop does not answer.") from error
        yield reader, server_init


def new_socket(ping_seconds: int) -> web.WebSocketResponse:
    return web.WebSocketResponse(
        protocols=["binary"], heartbeat=ping_seconds, compress=False, max_msg_size=MAX_MESSAGE_BYTES
    )


async def relay(
    connections: Connections,
    connection: Connection,
    socket: web.WebSocketResponse,
    on_input: Callable[[], None] = lambda: None,
    **audited: object,
) -> web.WebSocketResponse:
    """Accepts the websocket once the desktop has answered, unless the caller has accepted it already."""
    async with (
        logged_in(connections, connection) as (reader, server_init),
        connections.shown_to_others(connection, is_window=True),
    ):
        await socket.prepare(connection.request)
        greeted, messages = asyncio.Event(), ClientMessages(connection.grant, on_input)
        await connections.supervise_websocket(
            connection,
            # Draining would wait on the future that was cancelled along with a blocked pump.
            lambda code, reason: socket.close(code=code, message=reason, drain=False),
            _to_desktop(socket, reader.writer, messages, server_init, greeted),
            _to_browser(reader, connection.request, socket, greeted),
            **audited,
        )
        return socket


async def _to_browser(
    reader: DesktopStream, request: web.Request, socket: web.WebSocketResponse, greeted: asyncio.Event
) -> CloseReason:
    await greeted.wait()
    return await reader.forward_to(request, socket)


async def _to_desktop(
    socket: web.WebSocketResponse,
    writer: asyncio.StreamWriter,
    messages: ClientMessages,
    server_init: bytes,
    greeted: asyncio.Event,
) -> CloseReason:
    try:
        async with asyncio.timeout(_HANDSHAKE_SECONDS):
            data = await greet(socket, server_init)
        greeted.set()
        while True:
            if passed := messages.feed(data):
                if writer.is_closing():
                    return CloseReason.DESKTOP_CLOSED
                writer.write(passed)
                try:
                    await writer.drain()
                except OSError:
                    return CloseReason.DESKTOP_CLOSED
            if messages.unfinished:  # The socket's own timeout would start again with each pong.
                async with asyncio.timeout(_SECONDS_TO_FINISH_A_MESSAGE):
                    message = await socket.receive()
            else:
                message = await socket.receive()
            if message.type is not WSMsgType.BINARY:
                return close_reason_for(message.type, message.data)
            data = message.data
    except TooLarge:
        return CloseReason.TOO_LARGE
    except (ProtocolError, TimeoutError) as error:
        log.debug("Closing a connection: %r", error)
        return CloseReason.PROTOCOL_ERROR
