"""Plays one person's microphone into the desktop's. PulseAudio mixes several."""

import asyncio
import contextlib
import fcntl
import os
import sys
import termios
from collections.abc import AsyncIterator

# The latency is the buffer that evens out the network's jitter.
_PLAYER = (
    *("pacat", "--device=microphone-feed", "--client-name=vdi-agent", "--latency-msec=100"),
    *("--raw", "--format=s16le", "--rate=48000", "--channels=1"),
)
_MOST_WAITING_BYTES = 48 * 2 * 60  # 60 ms


class Microphone:
    def __init__(self, player: asyncio.subprocess.Process, pipe: int) -> None:
        from vdi_agent.audio.opus import MonoDecoder  # Late, because an image may lack libopus.

        self.player = player
        self._pipe = pipe
        self._decoder = MonoDecoder()

    def play(self, packet: bytes) -> None:
        """Drops the packet if sound is piling up, as after a stalled link or from a clock that runs fast."""
        samples = self._decoder.decode(packet)
        waiting = int.from_bytes(fcntl.ioctl(self._pipe, termios.FIONREAD, bytes(4)), sys.byteorder)
        if waiting <= _MOST_WAITING_BYTES:
            with contextlib.suppress(BlockingIOError, BrokenPipeError):
                os.write(self._pipe, samples)


@contextlib.asynccontextmanager
async def open_microphone() -> AsyncIterator[Microphone]:
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb", buffering=0):
        os.set_blocking(writing, False)
        with os.fdopen(reading, "rb", buffering=0):
            player = await asyncio.create_subprocess_exec(*_PLAYER, stdin=reading)
        try:
            yield Microphone(player, writing)
        finally:
            with contextlib.suppress(ProcessLookupError):
                player.kill()
