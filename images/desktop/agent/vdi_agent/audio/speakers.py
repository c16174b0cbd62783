"""Reads what the desktop plays, encodes it once, and hands it to each listener."""

import asyncio
import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vdi_agent.audio.opus import StereoEncoder

_BITS_PER_SECOND = 96_000
_FRAME_BYTES = 960 * 2 * 2  # 20 ms of 16-bit stereo at 48 kHz, the format in /etc/pulse/vdi.pa.
_SILENCE = bytes(_FRAME_BYTES)
# Some silence follows each sound. It pushes a short sound through the viewer's buffer, and keeps a pause's length.
_TRAILING_FRAMES = 15
_QUEUED_FRAMES = 10
_READ_BYTES = 1024 * 1024


class Speakers:
    def __init__(self) -> None:
        self._listeners: set[asyncio.Queue[bytes]] = set()
        self._fifo = -1
        self._unsent = b""
        self._frames_to_send = 0
        self._encoder: StereoEncoder | None = None

    @contextlib.contextmanager
    def listening(self) -> Iterator[asyncio.Queue[bytes]]:
        """Yields a queue of messages. A listener that falls behind loses the oldest, and delays nobody else."""
        if not self._listeners:
            self._open()
        messages: asyncio.Queue[bytes] = asyncio.Queue(_QUEUED_FRAMES)
        self._listeners.add(messages)
        try:
            yield messages
        finally:
            self._listeners.remove(messages)
            if not self._listeners:
                asyncio.get_running_loop().remove_reader(self._fifo)
                os.close(self._fifo)

    def _open(self) -> None:
        path = Path(os.environ["XDG_RUNTIME_DIR"], "pulse", "speakers")
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            os.mkfifo(path, 0o600)
        # A reader that is also a writer sees no end of file while PulseAudio is not running.
        self._fifo = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        # What is in the FIFO now was played while nobody listened, perhaps hours ago.
        with contextlib.suppress(BlockingIOError):
            os.read(self._fifo, _READ_BYTES)
        self._unsent, self._frames_to_send, self._encoder = b"", 0, None
        asyncio.get_running_loop().add_reader(self._fifo, self._read)

    def _read(self) -> None:
        self._unsent += os.read(self._fifo, _READ_BYTES)
        while len(self._unsent) >= _FRAME_BYTES:
            frame, self._unsent = self._unsent[:_FRAME_BYTES], self._unsent[_FRAME_BYTES:]
            if frame != _SILENCE:
                self._frames_to_send = 1 + _TRAILING_FRAMES
            if self._frames_to_send:
                self._frames_to_send -= 1
                self._send(frame)

    def _send(self, frame: bytes) -> None:
        if self._encoder is None:
            # Late, because an image may lack libopus.
            from vdi_agent.audio.opus import StereoEncoder

            self._encoder = StereoEncoder(_BITS_PER_SECOND)
        # The time lets the viewer tell how long a packet has waited in buffers on the way.
        milliseconds = time.monotonic_ns() // 1_000_000 % 2**32
        message = milliseconds.to_bytes(4) + self._encoder.encode(frame)
        for messages in self._listeners:
            if messages.full():
                messages.get_nowait()
            messages.put_nowait(message)
