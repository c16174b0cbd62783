"""A TCP server on loopback, which stands for a program in a desktop whose agent runs on this machine."""

import contextlib
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator


def echo(connection: socket.socket) -> None:
    while data := connection.recv(65536):
        connection.sendall(data)


def read_to_end(connection: socket.socket) -> bytes:
    with connection.makefile("rb") as stream:
        return stream.read()


@contextlib.contextmanager
def tcp_server(serve: Callable[[socket.socket], object], host: str = "127.0.0.1") -> Iterator[int]:
    """Yield the port. Each connection is served on a thread of its own, and closed afterwards."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with contextlib.suppress(ConnectionError):
                serve(self.request)

    class Server(socketserver.ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        daemon_threads = True

    with Server((host, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
