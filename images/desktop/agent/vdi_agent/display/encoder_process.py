"""The child process that encodes one viewer's video. Its memory goes with it, and so does its crash."""

import contextlib
import os
import signal
import socket
import sys
import threading

from vdi_agent.display.encoder_messages import Answer, Request, unpack_answer

# Each encoder takes memory and CPU from the desktop's programs. Further viewers get plain RFB.
_slots = threading.BoundedSemaphore(3)


class EncoderProcess:
    def __init__(self) -> None:
        self.socket: socket.socket | None = None
        self._pid = 0
        self._received = bytearray()
        self._has_failed = False

    def start(self) -> bool:
        """Returns False if other viewers have all the encoders."""
        if not _slots.acquire(blocking=False):
            return False
        try:
            self.socket, theirs = socket.socketpair()
        except OSError:
            _slots.release()
            return False
        # The command line must name vdi_agent, or the encoder's CPU would keep the desktop from being idle.
        command = [sys.executable, "-I", "-m", "vdi_agent.display.encoder"]
        if self._has_failed:
            command.append("--software")
        # If the child cannot be started, its socket is at its end, which is reported as any other failure.
        with theirs, contextlib.suppress(OSError):
            as_stdin = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0)]
            self._pid = os.posix_spawn(sys.executable, command, os.environ, file_actions=as_stdin)
        return True

    def request(self, request: Request) -> None:
        assert self.socket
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
        return answer

    def stop(self, *, failed: bool) -> None:
        self._has_failed |= failed
        if self._pid:
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)
        if self.socket:
            self.socket.close()
            _slots.release()
        self.socket, self._pid = None, 0
        self._received.clear()
