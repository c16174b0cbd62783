"""The child process that encodes one viewer's video. Its memory goes with it, and so does its crash."""

import contextlib
import os
import signal
import socket
import sys

from vdi_agent.display.budget import Budget, Claim
from vdi_agent.display.encoder_messages import Answer, Request, unpack_answer
from vdi_agent.display.geometry import Rect


class EncoderProcess:
    def __init__(self, budget: Budget) -> None:
        self.socket: socket.socket | None = None
        self._budget = budget
        self._claim: Claim | None = None
        self._pid = self._requested_pixels = 0
        self._received = bytearray()
        self._has_failed = False

    def start(self, area: Rect, *, has_input: bool) -> bool:
        """Returns False if other viewers have the encoders, or if memory is short."""
        if not (claim := self._budget.claim(area.pixels, has_input=has_input)):
            return False
        try:
            self.socket, theirs = socket.socketpair()
        except OSError:
            self._budget.release(claim)
            return False
        self._claim = claim
        # The command line must name vdi_agent, or the encoder's CPU would keep the desktop from being idle.
        command = [sys.executable, "-I", "-m", "vdi_agent.display.encoder"]
        if self._has_failed:
            command.append("--software")
        # If the child cannot be started, its socket is at its end, which is reported as any other failure.
        with theirs, contextlib.suppress(OSError):
            as_stdin = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0)]
            self._pid = os.posix_spawn(sys.executable, command, os.environ, file_actions=as_stdin)
        return True

    def has_room(self, area: Rect) -> bool:
        assert self._claim
        return self._budget.renew(self._claim, area.pixels)

    def request(self, request: Request) -> None:
        assert self.socket
        self._requested_pixels = request.area.pixels
        with contextlib.suppress(OSError):
            self.socket.sendall(request.pack())

    def receive(self) -> Answer | None:
        """Returns an answer once all of it has come. Raises OSError if the child has ended."""
        assert self.socket
        if not (data := self.socket.recv(256 * 1024)):
            raise ConnectionResetError
        self._received += data
        if answer := unpack_answer(self._received):
            self._received.clear()
            if answer.update and self._claim:
                self._claim.pixels_in_use = max(self._claim.pixels_in_use, self._requested_pixels)
        return answer

    def stop(self, *, failed: bool) -> None:
        self._has_failed |= failed
        if self._pid:
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)
        if self.socket:
            self.socket.close()
        if self._claim:
            self._budget.release(self._claim)
        self.socket, self._claim, self._pid = None, None, 0
        self._received.clear()
