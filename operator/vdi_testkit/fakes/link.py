"""TCP relays that a test can slow down, or stall as a network that silently drops packets does."""

import contextlib
import socket
import threading
import time
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import yaml


class Relay:
    """A relay to `target`, which listens on `port` of the loopback address."""

    def __init__(self, target: tuple[str | None, int]) -> None:
        self._target = target
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets: list[socket.socket] = []
        self._dead: set[socket.socket] = set()
        self._stalled = False
        self.port: int = self._listener.getsockname()[1]
        self.bytes_per_second: int | None = None
        """The speed of each connection in each direction. None means no limit."""

    def stall(self) -> None:
        """Discard all data on open and new connections, without closing them."""
        self._stalled = True
        self._dead.update(self._sockets)

    def mend(self) -> None:
        """Let new connections work again. Stalled ones stay stalled, as after a load balancer's failover."""
        self._stalled = False

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        for end in (self._listener, *self._sockets):
            with contextlib.suppress(OSError), end:
                end.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                ends = self._listener.accept()[0], socket.create_connection(self._target)
                self._sockets += ends
                if self._stalled:
                    self._dead.update(ends)
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._copy, args=pair, daemon=True).start()

    def _copy(self, source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(4096 if self.bytes_per_second else 65536):
                if speed := self.bytes_per_second:
                    time.sleep(len(data) / speed)
                if source not in self._dead:
                    sink.sendall(data)
            if source not in self._dead:
                sink.shutdown(socket.SHUT_WR)


class Link(Relay):
    """A relay to the API server. It writes to `path` a copy of `kubeconfig` whose server is this relay."""

    def __init__(self, kubeconfig: Path, path: Path) -> None:
        config = yaml.safe_load(kubeconfig.read_text())
        cluster = config["clusters"][0]["cluster"]
        server = urlsplit(cluster["server"])
        super().__init__((server.hostname, server.port or 443))
        cluster |= {"server": f"https://127.0.0.1:{self.port}"}
        path.touch(mode=0o600)
        path.write_text(yaml.safe_dump(config))
        self.kubeconfig = path
