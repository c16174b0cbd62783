"""The handlers for ssh and port forwarding. docs/ssh.md describes the messages on their websockets."""

import hashlib
import math
import re
import time
from collections.abc import Callable
from urllib.parse import quote

from aiohttp import web
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from vdi_operator.api.meta import Key
from vdi_operator.gateway.api.agent_access import using_agent
from vdi_operator.gateway.api.call import Call
from vdi_operator.gateway.api.endpoint import SESSION, Endpoint
from vdi_operator.gateway.errors import HttpError, quoted
from vdi_operator.gateway.sites import is_websocket
from vdi_operator.gateway.streams.agent.client import Agent, Refusals
from vdi_operator.gateway.streams.agent.websocket import relay_websocket
from vdi_operator.gateway.streams.connections import Connection
from vdi_operator.policy.access import Capability

_BUSY_BYTES = 1024
_BUSY_SECONDS = 10

_SSH_REFUSALS = {
    "no-sshd": (409, "This desktop's image lacks OpenSSH's sshd or nss_wrapper, which ssh needs."),
    "sshd-failed": (502, "The desktop could not start sshd. Is its /tmp full? The desktop's log says more."),
}


async def open_ssh(call: Call) -> web.StreamResponse:
    """Open a websocket to the desktop's sshd. A plain GET only checks that you may, and answers 204."""
    async with using_agent(call, Capability.TUNNEL) as (connection, agent):
        path = f"/ssh?hostKey={quote(_host_key(call.key), safe='')}"
        return await _tunnel(call, connection, agent, path, _SSH_REFUSALS, channel="ssh")


async def open_port(call: Call) -> web.StreamResponse:
    """Open a websocket to a TCP port on the desktop's loopback. A plain GET only checks that you may."""
    async with using_agent(call, Capability.TUNNEL) as (connection, agent):
        given = call.request.match_info["port"]
        if not re.fullmatch("[1-9][0-9]{0,4}", given) or (port := int(given)) > 65535:
            raise HttpError(400, f"{quoted(given)} is not a port from 1 to 65535.")
        # On these two, the gateway applies the template's rules and writes the audit log.
        if port in (connection.display.port, agent.origin.port):
            owner = "display" if port == connection.display.port else "agent"
            raise HttpError(403, f"Port {port} belongs to the desktop's {owner}, and cannot be forwarded.")
        refusals = {"not-listening": (502, f"Nothing listens on port {port} of the desktop's loopback.")}
        return await _tunnel(call, connection, agent, f"/ports/{port}", refusals, channel="port", port=port)


async def _tunnel(
    call: Call, connection: Connection, agent: Agent, path: str, refusals: Refusals, **audited: object
) -> web.StreamResponse:
    if not is_websocket(call.request):
        return web.Response(status=204)
    services, uid = call.services, connection.session.meta.uid
    meter = _TrafficMeter(lambda: services.activity.record_input(uid))
    async with agent.websocket(path, refusals) as socket:
        services.activity.record_input(uid)
        return await relay_websocket(
            services.connections,
            connection,
            socket,
            services.settings.ping_seconds,
            to_desktop=meter.count,
            to_client=meter.count,
            may_stall=True,
            **audited,
        )


class _TrafficMeter:
    """Tells use from keepalives by volume, because ssh is encrypted. A dozen keys with their echo are enough."""

    def __init__(self, on_use: Callable[[], None]) -> None:
        self._on_use = on_use
        self._since = -math.inf
        self._bytes = 0

    def count(self, message: bytes) -> bytes:
        if (now := time.monotonic()) - self._since > _BUSY_SECONDS:
            self._since, self._bytes = now, 0
        self._bytes += len(message)
        if self._bytes >= _BUSY_BYTES:
            self._on_use()
        return message


def _host_key(session: Key) -> str:
    """A key that depends only on the session's name, so that no restart, new home or key rotation changes it.

    It is no secret, and proves nothing: the gateway's certificate and its routing say which desktop answers.
    """
    key = Ed25519PrivateKey.from_private_bytes(hashlib.sha256(f"ssh host key {session}".encode()).digest())
    return key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()).decode()


ENDPOINTS = (
    Endpoint("GET", f"{SESSION}/ssh", open_ssh, status=101),
    Endpoint("GET", f"{SESSION}/ports/{{port}}", open_port, status=101),
)
