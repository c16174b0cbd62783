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

Filter = Callable[[bytes], bytes | CloseReason | None]
"""Returns what to pass on for a message, or a reason to close the websocket, or None to drop the message."""


async def relay_websocket(
    connections: Connections,
    connection: Connection,
    agent: aiohttp.ClientWebSocketResponse,
    ping_seconds: int,
    *,
    to_desktop: Filter | None,
    to_client: Filter | None,
    may_stall: bool = False,
    **audited: object,
) -> web.WebSocketResponse:
    """A direction is open only if it has a filter. `audited` goes to the audit log.

    With `may_stall`, either side may stop reading for as long as it likes, as on a TCP connection. A ping would
    wait behind the data, so the client owes no answer, and only TCP finds out that it has vanished.
    """
    heartbeat = None if may_stall else ping_seconds
    client = web.WebSocketResponse(heartbeat=heartbeat, compress=False, max_msg_size=MAX_MESSAGE_BYTES)
    await client.prepare(connection.request)

    async def pump_to_desktop() -> CloseReason:
        while (message := await client.receive()).type is WSMsgType.BINARY:
            passed = to_desktop(message.data) if to_desktop else CloseReason.PROTOCOL_ERROR
            if isinstance(passed, CloseReason):
                return passed
            try:
                if passed is not None:
                    await agent.send_bytes(passed)
            except ConnectionError:
                return CloseReason.DESKTOP_CLOSED
        return close_reason_for(message.type, message.data)

    async def pump_to_client() -> CloseReason:
        while (message := await agent.receive()).type is WSMsgType.BINARY and to_client:
            passed = to_client(message.data)
            if isinstance(passed, CloseReason):
                return passed
            if passed is not None:
                await client.send_bytes(passed)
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
