"""Relays binary messages between a client's websocket and the agent's, with backpressure."""

import asyncio
import contextlib
import os
import socket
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
    may_stall: bool = False,
    **audited: object,
) -> web.WebSocketResponse:
    """A direction is open only if it has a function, which sees each message. `audited` goes to the audit log.

    With `may_stall`, either side may stop reading for as long as it likes, as on a TCP connection. A ping would
    wait behind the data, so the client owes no answer, and only TCP finds out that it has vanished.
    """
    heartbeat = None if may_stall else ping_seconds
    client = web.WebSocketResponse(heartbeat=heartbeat, compress=False, max_msg_size=MAX_MESSAGE_BYTES)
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

    async def keep_proxies_open() -> CloseReason:
        while True:
            await asyncio.sleep(ping_seconds)
            await client.pong()

    try:
        await connections.supervise_websocket(
            connection,
            lambda code, reason: client.close(code=code, message=reason, drain=False),
            pump_to_desktop(),
            pump_to_client(),
            *([keep_proxies_open()] if may_stall else []),
            **audited,
        )
    finally:
        # A transport that is merely closed waits for ever on an agent that does not read.
        if may_stall and (to_agent := agent.get_extra_info("socket")):
            # uvloop's sockets cannot be shut down, but a duplicate can.
            with contextlib.suppress(OSError), socket.socket(fileno=os.dup(to_agent.fileno())) as duplicate:
                duplicate.shutdown(socket.SHUT_RDWR)
    return client
