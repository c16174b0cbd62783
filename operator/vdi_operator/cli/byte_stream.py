"""Carries a byte stream over a tunnel's websocket. docs/ssh.md describes the messages."""

import contextlib
from collections.abc import AsyncIterator

import aiohttp
from aiohttp import WSMsgType

from vdi_operator.actions import sessions
from vdi_operator.api.meta import Meta
from vdi_operator.api.resources import SESSIONS
from vdi_operator.cli.cluster import Cluster
from vdi_operator.cli.progress import is_running
from vdi_operator.cli.terminal import Failure
from vdi_operator.kube.errors import KubeError

CHUNK_BYTES = 128 * 1024

_REASONS = {
    "AccessChanged": "Your access to this desktop has changed, or its template's rules have.",
    "SignInExpired": "The connection has lasted as long as a sign-in may. Connect again.",
    "SignedOut": "You have signed out.",
    "Locked": "You are locked out of your desktops. Ask an administrator.",
    "GatewayStopping": "The gateway is restarting. Connect again.",
    "ClusterUnreachable": "The gateway has lost touch with the cluster.",
    "DesktopClosed": "The desktop closed the connection.",
}


class TunnelClosed(Failure):
    """The websocket closed before the stream had ended."""

    def __init__(self, reason: str) -> None:
        super().__init__(_REASONS.get(reason, "The connection to the gateway broke."))
        self.by_desktop = reason == "DesktopClosed"


async def received(socket: aiohttp.ClientWebSocketResponse) -> AsyncIterator[bytes]:
    """Yields what the desktop sends, up to the next empty message."""
    while (message := await socket.receive()).type is WSMsgType.BINARY:
        if not message.data:
            return
        yield message.data
    raise TunnelClosed(message.extra or "")


async def why_stopped(cluster: Cluster, session: Meta) -> str | None:
    """Says what became of the desktop, or returns None if it runs or the cluster does not tell."""
    with contextlib.suppress(KubeError):
        body = await cluster.client.get(SESSIONS, session.key)
        if body is None or (meta := Meta.read(body)).uid != session.uid or meta.deleting:
            return f'Session "{session.name}" was deleted.'
        if not is_running(now := sessions.readable(body)):
            return f'Session "{session.name}" is no longer running. {now.status.message or ""}'.rstrip()
    return None
