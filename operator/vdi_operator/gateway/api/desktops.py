"""The handlers that connect to a running desktop, or keep it running."""

from functools import partial

from aiohttp import web

from vdi_operator.api.session import Access
from vdi_operator.api.status import Phase
from vdi_operator.api.template import Protocol
from vdi_operator.gateway.api.call import Call, reply
from vdi_operator.gateway.api.models import Entry
from vdi_operator.gateway.audit import audit
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.sites import SITE, is_websocket
from vdi_operator.gateway.streams.connections import Connection
from vdi_operator.gateway.streams.http.host import ENTRY_PATH, entry_token
from vdi_operator.gateway.streams.vnc.relay import logged_in, new_socket, relay


async def vnc(call: Call) -> web.StreamResponse:
    """A websocket that carries RFB 3.8, with no password."""
    connection = await _admit_to_vnc(call)
    if not is_websocket(call.request):
        raise HttpError(400, "This address takes a websocket.")
    services = call.services
    on_input = partial(services.activity.record_input, connection.session.meta.uid)
    return await relay(services.connections, connection, new_socket(services.settings.ping_seconds), on_input)


async def check_vnc(call: Call) -> web.Response:
    """Get the error that the websocket would get, which a browser does not show to its page."""
    async with logged_in(call.services.connections, await _admit_to_vnc(call)):
        return web.Response(status=204)


async def entry(call: Call) -> web.Response:
    """Get the address of an HTTP desktop's own host, and a token with which to enter it."""
    connection = await _admit(call)
    if connection.display.protocol is Protocol.VNC:
        raise HttpError(409, "This is a VNC desktop. Open its websocket instead.")
    uid = connection.session.meta.uid
    url = call.request[SITE].origin_of(uid) + ENTRY_PATH
    return reply(Entry(url=url, token=await entry_token(call.services.tokens, connection.principal, uid)))


async def keep_working(call: Call) -> web.Response:
    """Begin a new idle period, as a key press would. It starts no desktop that has stopped."""
    session, grant = await call.services.authorizer.find(await call.principal(), call.key)
    if grant.access is not Access.CONTROL:
        raise HttpError(403, "Only someone who may control this desktop can keep it running.")
    if session.status.phase is not Phase.RUNNING:
        raise HttpError(409, "The desktop is not running.")
    call.services.activity.record_input(session.meta.uid)
    audit(call.request, "keep-working", session=str(session.meta.key))
    return web.Response(status=204)


async def _admit_to_vnc(call: Call) -> Connection:
    connection = await _admit(call)
    if connection.display.protocol is not Protocol.VNC:
        raise HttpError(409, "This is an HTTP desktop. Ask for an entry instead.")
    return connection


async def _admit(call: Call) -> Connection:
    services, principal = call.services, await call.principal()
    session, grant = await services.authorizer.find(principal, call.key)
    return await services.connections.admit(call.request, principal, session, grant)
