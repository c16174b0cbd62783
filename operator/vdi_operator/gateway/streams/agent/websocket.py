"""Relays binary messages between a client's websocket and the agent's, with backpressure."""

from collections.abc import Callable

import aiohttp
from aiohttp import WSMsgType, web

from vdi_operator.gateway.streams.agent.client import MAX_MESSAGE_BYTES
from vdi_operator.gateway.streams.connections import CloseReason, Connection, Connections, close_reason_for

OnMessage = Callable[[bytes], object]


async def relay_websocket(
    connections: Connections,
    connection: Connection,
    agent: aiohttp.ClientWebSocketResponse,
    ping_seconds: int,
    *,
    to_desktop: OnMessage | None,
    to_client: OnMessage | None,
    **audited: object,
) -> web.WebSocketResponse:
    """A direction is open only if it has a function, which sees each message. `audited` goes to the audit log."""
    client = web.WebSocketResponse(heartbeat=ping_seconds, compress=False, max_msg_size=MAX_MESSAGE_BYTES)
    await client.prepare(connection.request)

    async def pump_to_desktop() -> CloseReason:
        while (message := await client.receive()).type is WSMsgType.BINARY:
            if to_desktop is None:
                return CloseReason.PROTOCOL_ERROR
            to_desktop(message.data)
            try:
                await agent.send_bytes(message.data)
            except ConnectionError:
                return CloseReason.DESKTOP_CLOSED
        return close_reason_for(message.type, message.data)

    async def pump_to_client() -> CloseReason:
        while (message := await agent.receive()).type is WSMsgType.BINARY and to_client:
            to_client(message.data)
            await client.send_bytes(message.data)
        return CloseReason.DESKTOP_CLOSED

    await connections.supervise_websocket(
        connection,
        lambda code, reason: client.close(code=code, message=reason, drain=False),
        pump_to_desktop(),
        pump_to_client(),
        **audited,
    )
    return client
