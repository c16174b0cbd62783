"""Passes a viewer's requests for a scale to the agent, and tells the viewer when each has been carried out.

Every template allows this route, so it must carry no data. Only three numbers go in, and nothing comes out.
"""

import re

import aiohttp
from aiohttp import WSMsgType, web

from vdi_operator.gateway.streams.connections import CloseReason, Connection, Connections, close_reason_for

_REQUEST = re.compile(rb"([12][0-9][0-9]|300)( [1-9][0-9]{1,3}){2}")
"""The scale in percent, and the screen's width and height."""


async def relay_scale(
    connections: Connections,
    connection: Connection,
    agent: aiohttp.ClientWebSocketResponse,
    ping_seconds: int,
) -> web.WebSocketResponse:
    client = web.WebSocketResponse(heartbeat=ping_seconds, compress=False, max_msg_size=64)
    await client.prepare(connection.request)
    unanswered: bytes | None = None

    async def pump_requests() -> CloseReason:
        nonlocal unanswered
        while (message := await client.receive()).type is WSMsgType.BINARY:
            if unanswered or not _REQUEST.fullmatch(message.data):
                return CloseReason.PROTOCOL_ERROR
            unanswered = message.data
            await agent.send_bytes(message.data)
        return close_reason_for(message.type, message.data)

    async def pump_answers() -> CloseReason:
        nonlocal unanswered
        while (await agent.receive()).type is WSMsgType.BINARY and unanswered:
            request, unanswered = unanswered, None
            await client.send_bytes(request)
        return CloseReason.DESKTOP_CLOSED

    await connections.supervise_websocket(
        connection,
        lambda code, reason: client.close(code=code, message=reason, drain=False),
        pump_requests(),
        pump_answers(),
        channel="scale",
    )
    return client
