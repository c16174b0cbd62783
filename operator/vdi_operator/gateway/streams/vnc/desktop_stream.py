"""The bytes that a desktop sends. They are read as a stream for the handshake, and then go straight to the
browser.

Nearly all traffic takes this path. Bypassing the stream's buffer and aiohttp's writer saves two copies and a
task switch for each read.
"""

import asyncio
import struct
from collections.abc import Callable
from typing import Any, Self, cast

from aiohttp import web

from vdi_operator.gateway.streams.connections import CloseReason

_MAX_UNSENT_BYTES = 64 * 1024
# A page sees nothing of a frame until all of it has arrived. On a slow link, the viewer would take a large
# frame's delay for a lost connection.
_MAX_FRAME_BYTES = 32 * 1024
_BINARY_FRAME = 0x82


class DesktopStream(asyncio.StreamReader):
    writer: asyncio.StreamWriter

    def __init__(self) -> None:
        super().__init__()
        self._pass_on: Callable[[bytes], None] | None = None
        self._ended = False
        self._blocked_or_ended = asyncio.Event()

    @classmethod
    async def open(cls, address: str, port: int) -> Self:
        stream, loop = cls(), asyncio.get_running_loop()
        transport, protocol = await loop.create_connection(
            lambda: asyncio.StreamReaderProtocol(stream), address, port
        )
        stream.writer = asyncio.StreamWriter(transport, protocol, stream, loop)
        return stream

    async def forward_to(self, request: web.Request, socket: web.WebSocketResponse) -> CloseReason:
        """Forwards the desktop's bytes until it closes, and pauses reading while the browser lags."""
        browser, desktop = request.transport, cast(asyncio.Transport, self.writer.transport)
        if browser is None:
            return CloseReason.CLIENT_LEFT
        browser.set_write_buffer_limits(_MAX_UNSENT_BYTES)

        def pass_on(data: bytes) -> None:
            if data and not (socket.closed or browser.is_closing()):
                browser.writelines(_frames(memoryview(data)))
                if browser.get_write_buffer_size() > _MAX_UNSENT_BYTES:
                    desktop.pause_reading()
                    self._blocked_or_ended.set()

        # Marking the end makes `read` return what followed the handshake, without waiting for more.
        super().feed_eof()
        pass_on(await self.read())
        self._pass_on = pass_on
        try:
            while not self._ended:
                await self._blocked_or_ended.wait()
                self._blocked_or_ended.clear()
                if not self._ended:
                    await request.writer.drain()
                    desktop.resume_reading()
            return CloseReason.DESKTOP_CLOSED
        finally:
            self._pass_on = lambda _: None

    def feed_data(self, data: Any) -> None:
        (self._pass_on or super().feed_data)(data)

    def feed_eof(self) -> None:
        super().feed_eof()
        self._ended = True
        self._blocked_or_ended.set()

    def set_exception(self, exc: Any) -> None:
        self.feed_eof()  # A reset is just another way for a desktop to end.


def _frames(data: memoryview) -> list[bytes | memoryview]:
    payloads = (data[start : start + _MAX_FRAME_BYTES] for start in range(0, len(data), _MAX_FRAME_BYTES))
    return [part for payload in payloads for part in (_frame_header(len(payload)), payload)]


def _frame_header(length: int) -> bytes:
    """Builds the header of an unmasked binary websocket frame (RFC 6455, section 5.2)."""
    if length < 126:
        return bytes((_BINARY_FRAME, length))
    return struct.pack("!BBH", _BINARY_FRAME, 126, length)
