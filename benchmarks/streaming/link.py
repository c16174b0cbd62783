"""The network between the browser and the gateway. It counts the bytes that reach the browser, and can be slow."""

import contextlib
import queue
import socket
import threading
import time
from collections.abc import Iterator

SLOW_BITS_PER_SECOND, SLOW_ROUND_TRIP = 5e6, 0.05


class Link:
    """A TCP relay from one loopback port to another, for as long as the process runs."""

    def __init__(self, port: int, gateway_port: int) -> None:
        self.bytes_down = 0
        self._slow = False
        self._gateway = ("127.0.0.1", gateway_port)
        self._listener = socket.create_server(("127.0.0.1", port))
        threading.Thread(target=self._accept, daemon=True).start()

    @contextlib.contextmanager
    def slow(self, slow: bool) -> Iterator[None]:
        """Choose the speed of the connections that are opened in the block."""
        self._slow = slow
        try:
            yield
        finally:
            self._slow = False

    def _accept(self) -> None:
        while True:
            browser, gateway = self._listener.accept()[0], socket.socket()
            if self._slow:
                # With loopback's own segments and buffers, the gateway could queue many seconds of video here.
                gateway.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1448)
                gateway.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
            gateway.connect(self._gateway)
            copy = self._copy_slowly if self._slow else self._copy
            for source, sink in ((browser, gateway), (gateway, browser)):
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=copy, args=(source, sink, sink is browser), daemon=True).start()

    def _copy(self, source: socket.socket, sink: socket.socket, down: bool) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 18):
                self._send(sink, data, down)
        _hang_up(sink)

    def _copy_slowly(self, source: socket.socket, sink: socket.socket, down: bool) -> None:
        in_flight: queue.SimpleQueue[tuple[float, bytes] | None] = queue.SimpleQueue()

        def deliver() -> None:
            with contextlib.suppress(OSError):
                for due, data in iter(in_flight.get, None):
                    time.sleep(max(0, due - time.monotonic()))
                    self._send(sink, data, down)
            _hang_up(sink)

        threading.Thread(target=deliver, daemon=True).start()
        free_at = 0.0
        with contextlib.suppress(OSError):
            while data := source.recv(4096):
                free_at = max(free_at, time.monotonic()) + len(data) * 8 / SLOW_BITS_PER_SECOND
                in_flight.put((free_at + SLOW_ROUND_TRIP / 2, data))
                # Reading a little ahead keeps the link full when this thread wakes late.
                time.sleep(max(0, free_at - time.monotonic() - 0.02))
        in_flight.put(None)

    def _send(self, sink: socket.socket, data: bytes, down: bool) -> None:
        sink.sendall(data)
        if down:
            self.bytes_down += len(data)


def _hang_up(end: socket.socket) -> None:
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
