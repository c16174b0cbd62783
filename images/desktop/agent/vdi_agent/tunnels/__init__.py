"""Websockets that carry a byte stream: to an sshd of their own, or to a port on the desktop's loopback."""

import asyncio
import socket

from aiohttp import web

from vdi_agent.errors import ApiError
from vdi_agent.tunnels import sshd
from vdi_agent.tunnels.relay import relay

_LOOPBACK = ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"))
_CONNECT_SECONDS = 5

routes = web.RouteTableDef()


def features() -> list[str]:
    return ["ssh", "ports"] if sshd.is_installed() else ["ports"]


@routes.get("/ssh")
async def ssh(request: web.Request) -> web.WebSocketResponse:
    if not sshd.is_installed():
        raise ApiError("no-sshd")
    async with sshd.running(request.query["hostKey"]) as connection:
        return await relay(request, connection)


@routes.get("/ports/{port:[0-9]{1,5}}")
async def port(request: web.Request) -> web.WebSocketResponse:
    with await _connect(int(request.match_info["port"])) as connection:
        return await relay(request, connection)


async def _connect(number: int) -> socket.socket:
    for family, address in _LOOPBACK:
        try:
            with socket.socket(family) as attempt:
                attempt.setblocking(False)
                attempt.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                async with asyncio.timeout(_CONNECT_SECONDS):
                    await asyncio.get_running_loop().sock_connect(attempt, (address, number))
                return attempt.dup()
        except (OSError, OverflowError):
            continue
    raise ApiError("not-listening")
