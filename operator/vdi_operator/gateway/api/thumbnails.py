"""The handler behind the tiles of Overview: a VNC connection that can only watch, whoever opens it.

The gateway passes a desktop's bytes on unread, as it does for the viewer, and the page decides how seldom it asks for a
frame (`portal/static/thumbnail-rfb.js`). So any VNC image has a thumbnail, and the gateway decodes nothing.
"""

import contextlib
from dataclasses import dataclass, fields, replace

from aiohttp import WSCloseCode, web

from vdi_operator.api.session import Access
from vdi_operator.api.template import Protocol
from vdi_operator.gateway.api.call import Call
from vdi_operator.gateway.api.endpoint import SESSION, Endpoint
from vdi_operator.gateway.audit import audit
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.sites import is_websocket
from vdi_operator.gateway.streams.connections import Connection
from vdi_operator.gateway.streams.vnc.relay import new_socket, relay
from vdi_operator.policy.access import Grant


@dataclass(frozen=True, slots=True)
class _WatchingConnection(Connection):
    """Its grant has no capability, so it lasts for as long as the person may see the screen in the same role."""

    def is_allowed_by(self, grant: Grant | None) -> bool:
        return grant is not None and _watching(grant) == self.grant


def _watching(grant: Grant) -> Grant:
    return Grant(grant.role, Access.VIEW if grant.access else None)


async def thumbnail(call: Call) -> web.StreamResponse:
    """Like `vnc`, but view-only for everyone: input, the clipboard and resizing are dropped."""
    services, principal, request = call.services, await call.principal(), call.request
    session, grant = await services.authorizer.find(principal, call.key)
    admitted = await services.connections.admit(request, principal, session, _watching(grant))
    if admitted.display.protocol is not Protocol.VNC:
        raise HttpError(409, "This is an HTTP desktop, which has no screen to show.")
    if not is_websocket(request):
        raise HttpError(400, "This address takes a websocket.")
    values = {field.name: getattr(admitted, field.name) for field in fields(admitted)}
    connection = replace(_WatchingConnection(**values), is_thumbnail=True)
    # A browser opens its websockets to a host one at a time. If the upgrade waited for the desktop's answer, one
    # frozen desktop would hold up the tiles of a whole class.
    socket = new_socket(services.settings.ping_seconds)
    await socket.prepare(request)
    try:
        await relay(services.connections, connection, socket, channel="thumbnail")
    except HttpError as error:
        audit(
            request, "refusal", method=request.method, path=request.path, code=error.code, message=str(error)
        )
        with contextlib.suppress(OSError):
            await socket.close(code=WSCloseCode.TRY_AGAIN_LATER, message=error.code.encode())
    return socket


ENDPOINTS = (Endpoint("GET", f"{SESSION}/thumbnail", thumbnail, status=101),)
