"""Stands in for PulseAudio beside a local agent: a test writes to the speakers' FIFO, and `pacat` to a file."""

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path

from vdi_testkit.clients.sound import pitch, tone
from vdi_testkit.system_packages import ensure_programs


class SoundServer:
    def __init__(self, folder: Path) -> None:
        ensure_programs({"opusenc": "opus-tools"})  # It brings libopus, which the agent loads.
        self._fifo = folder / "pulse" / "speakers"
        self.recording = folder / "recording"
        self.recording.touch()
        for program, script in {"start-pulseaudio": "", "pacat": f"exec cat >>{self.recording}"}.items():
            (folder / program).write_text(f"#!/bin/sh\n{script}\n")
            (folder / program).chmod(0o755)
        self.environment = {"PATH": f"{folder}:{os.environ['PATH']}", "XDG_RUNTIME_DIR": str(folder)}
        """The variables with which the agent finds this server."""

    def play(self, samples: bytes) -> None:
        with contextlib.suppress(OSError):  # Like PulseAudio, this drops what nobody reads.
            fifo = os.open(self._fifo, os.O_WRONLY | os.O_NONBLOCK)
            with os.fdopen(fifo, "wb", buffering=0) as file:
                file.write(samples)

    @contextlib.contextmanager
    def playing(self, hertz: int) -> Iterator[None]:
        done, samples = threading.Event(), tone(hertz, 0.05, channels=2)

        def repeat() -> None:
            while not done.wait(0.045):
                self.play(samples)

        threading.Thread(target=repeat, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def recorded_pitch(self) -> int | None:
        return pitch(self.recording.read_bytes()[-20_000:])
