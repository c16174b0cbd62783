"""Listens on local ports, and gives each connection a tunnel of its own to a port of the desktop."""

import asyncio
import contextlib
import errno
import functools
import os
import socket
import struct
import sys
from collections.abc import Iterator
from typing import NamedTuple

import aiohttp

from vdi_operator.cli.byte_stream import CHUNK_BYTES, TunnelClosed, received, why_stopped
from vdi_operator.cli.cluster import Cluster
from vdi_operator.cli.gateway_client import Gateway, GatewayError
from vdi_operator.cli.terminal import Failure, note, say
from vdi_operator.kube.errors import KubeError

_CHECK_SECONDS = 2
_MAX_FAILED_CHECKS = 30
_RESET_ON_CLOSE = struct.pack("hh" if sys.platform == "win32" else "ii", 1, 0)


class Listener(NamedTuple):
    socket: socket.socket
    remote: int


@contextlib.contextmanager
def listening(addresses: list[str], ports: list[tuple[int, int]]) -> Iterator[list[Listener]]:
    """Binds each pair's local port on every address, or fails. Port 0 stands for any free one."""
    hosts = [host for one in addresses for host in (("127.0.0.1", "::1") if one == "localhost" else (one,))]
    with contextlib.ExitStack() as cleanup:
        listeners = []
        for wanted, remote in ports:
            local = wanted
            for host in dict.fromkeys(hosts):
                try:
                    family = socket.AF_INET6 if ":" in host else socket.AF_INET
                    server = cleanup.enter_context(socket.create_server((host, local), family=family))
                except OSError as error:
                    lacks_ipv6 = error.errno in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)
                    if lacks_ipv6 and host == "::1" and host not in addresses:
                        continue
                    raise Failure(
                        f"Cannot listen on {_endpoint(host, local)}: {os.strerror(error.errno or 0)}."
                        f' Give another local port, or ":{remote}" for any free one.'
                    ) from error
                local = server.getsockname()[1]
                listeners.append(Listener(server, remote))
        yield listeners


async def forward(cluster: Cluster, gateway: Gateway, listeners: list[Listener]) -> None:
    """Serves until Ctrl-C, or fails when the desktop stops or access to it ends.

    A later connection does not start the desktop again, or a forgotten browser tab would undo every stop.
    """
    for remote in dict.fromkeys(listener.remote for listener in listeners):
        await _check(gateway, remote)
    connections: set[asyncio.Task[None]] = set()

    def accept(remote: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connections.add(task := asyncio.create_task(_serve(gateway, remote, reader, writer)))
        task.add_done_callback(connections.discard)

    servers = []
    try:
        for server, remote in listeners:
            servers.append(await asyncio.start_server(functools.partial(accept, remote), sock=server))
            say(f"Forwarding from {_endpoint(*server.getsockname()[:2])} -> {remote}")
        with contextlib.suppress(asyncio.CancelledError):  # Ctrl-C is the normal way to end.
            await _watch_access(cluster, gateway, listeners[0].remote)
    finally:
        for started in servers:
            started.close()
        for connection in connections:
            connection.cancel()
        await asyncio.gather(*connections, return_exceptions=True)


async def _check(gateway: Gateway, remote: int) -> None:
    async with gateway.request("GET", f"ports/{remote}", timeout=aiohttp.ClientTimeout(total=30)):
        pass


async def _watch_access(cluster: Cluster, gateway: Gateway, remote: int) -> None:
    """Raises once the gateway refuses for good. It outlasts a short outage, such as a restart of the gateway."""
    failures = 0
    while True:
        await asyncio.sleep(_CHECK_SECONDS)
        try:
            await _check(gateway, remote)
            failures = 0
        except (Failure, KubeError) as error:
            failures += 1
            if isinstance(error, GatewayError) and error.status in (403, 404, 409):
                raise Failure(await why_stopped(cluster, gateway.session.meta) or error.message) from error
            if failures == _MAX_FAILED_CHECKS:
                raise


async def _serve(
    gateway: Gateway, remote: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    local, finished = writer.get_extra_info("sockname")[1], False
    try:
        with contextlib.suppress(BrokenPipeError):  # A script may read only the first line.
            say(f"Handling connection for {local}")
        async with gateway.websocket(f"ports/{remote}") as tunnel:
            await _copy(tunnel, reader, writer)
            finished = True
    except (Failure, KubeError) as error:
        # A reset by the desktop's program is passed on, and is no fault of the tunnel.
        if not (isinstance(error, TunnelClosed) and error.by_desktop):
            note(f"Error forwarding {local} -> {remote}: {error}")
    except OSError:
        pass  # The local program has reset its connection.
    finally:
        if not finished:  # The local program must not take a broken download for a whole one.
            with contextlib.suppress(OSError):
                writer.get_extra_info("socket").setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE
                )
            writer.transport.abort()
        writer.close()


async def _copy(
    tunnel: aiohttp.ClientWebSocketResponse, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    async def upload() -> None:
        while True:
            data = await reader.read(CHUNK_BYTES)
            try:
                await tunnel.send_bytes(data)
            except ConnectionError:
                return  # The download gets the reason.
            if not data:
                return

    async def download() -> None:
        async for data in received(tunnel):
            writer.write(data)
            await writer.drain()
        writer.write_eof()
        async for _ in received(tunnel):  # The second empty message says that the upload has arrived.
            pass

    tasks = [asyncio.create_task(upload()), asyncio.create_task(download())]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _endpoint(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
