"""Connects standard input and output to a desktop's sshd, as ssh's ProxyCommand."""

import asyncio
import concurrent.futures
import contextlib
import os
import sys
import threading

import aiohttp

from vdi_operator.cli.byte_stream import CHUNK_BYTES, TunnelClosed, received, why_stopped
from vdi_operator.cli.cluster import Cluster
from vdi_operator.cli.gateway_client import Gateway
from vdi_operator.cli.terminal import Failure

_STDIN, _STDOUT = 0, 1


async def proxy_stdio(cluster: Cluster, gateway: Gateway) -> None:
    input_ended, answered, closed = threading.Event(), False, None
    async with gateway.websocket("ssh") as socket:
        # Threads work with files, pipes and consoles on every system. This one may block for ever, so it is a daemon.
        arguments = (asyncio.get_running_loop(), socket, input_ended)
        threading.Thread(target=_send_input, args=arguments, daemon=True).start()
        try:
            async for data in received(socket):
                answered = True
                await asyncio.to_thread(_write_output, data)
        except TunnelClosed as error:
            closed = error
        except OSError:
            return  # ssh has gone.
    if input_ended.is_set() and answered and not closed:
        return
    reason = None if closed and not closed.by_desktop else await why_stopped(cluster, gateway.session.meta)
    if not answered:
        reason = reason or "The desktop's sshd did not start. The desktop's log says why."
    if reason := reason or (closed.message if closed else None):
        if sys.stderr.isatty():  # ssh keeps the terminal raw, with the cursor anywhere.
            print(end="\r\n", file=sys.stderr)
        raise Failure(reason)


def _send_input(
    loop: asyncio.AbstractEventLoop, socket: aiohttp.ClientWebSocketResponse, ended: threading.Event
) -> None:
    with contextlib.suppress(OSError, RuntimeError, concurrent.futures.CancelledError):
        while not ended.is_set():
            data = os.read(_STDIN, CHUNK_BYTES)
            if not data:
                ended.set()
            if socket.closed:
                return
            asyncio.run_coroutine_threadsafe(socket.send_bytes(data), loop).result()


def _write_output(data: bytes) -> None:
    unwritten = memoryview(data)
    while unwritten:
        unwritten = unwritten[os.write(_STDOUT, unwritten) :]
