"""Copies bytes between a websocket and a socket, with backpressure and half-close.

An empty message means that its sender has no more to send. When both directions have ended, the agent sends a
second empty message, and the client closes. If the agent closed instead, a slow client could lose the last bytes
in a proxy's buffer. Any earlier close stands for a TCP reset.
"""

import asyncio
import contextlib
import socket
import struct

from aiohttp import WSMsgType, web

_CHUNK_BYTES = 128 * 1024
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


async def relay(request: web.Request, connection: socket.socket) -> web.WebSocketResponse:
    """`connection` must be non-blocking."""
    loop, websocket = asyncio.get_running_loop(), web.WebSocketResponse(compress=False, timeout=1)
    input_ended, output_ended = asyncio.Event(), asyncio.Event()

    async def pump_input() -> None:
        try:
            while (message := await websocket.receive()).type is WSMsgType.BINARY:
                if message.data:
                    await loop.sock_sendall(connection, message.data)
                else:
                    with contextlib.suppress(OSError):  # The program may have closed first.
                        connection.shutdown(socket.SHUT_WR)
                    input_ended.set()
        except OSError:
            await output_ended.wait()  # A program that stops reading may have answered already.

    async def pump_output() -> None:
        with contextlib.suppress(OSError):
            while data := await loop.sock_recv(connection, _CHUNK_BYTES):
                await websocket.send_bytes(data)
            await websocket.send_bytes(b"")
            output_ended.set()
            await input_ended.wait()
            await websocket.send_bytes(b"")
            await loop.create_future()  # The client's close ends the other pump.

    await websocket.prepare(request)
    pumps = [asyncio.create_task(pump_input()), asyncio.create_task(pump_output())]
    try:
        await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
    finally:
        if not input_ended.is_set():  # The program must not take a broken upload for a whole one.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
        for pump in pumps:
            pump.cancel()
        await asyncio.wait(pumps)
    return websocket
