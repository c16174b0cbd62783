"""The handler of the websocket that keeps a portal up to date. The package `gateway.updates` does the work."""

import dataclasses

from aiohttp import web

from vdi_operator.gateway.api.call import Call
from vdi_operator.gateway.api.endpoint import Endpoint
from vdi_operator.gateway.sites import is_websocket
from vdi_operator.gateway.streams.connections import close_websocket
from vdi_operator.gateway.updates.changes import UPDATES
from vdi_operator.gateway.updates.dispatcher import answer_pings, new_socket
from vdi_operator.gateway.updates.models import Subscription, Update
from vdi_operator.gateway.updates.stream import Stream


async def updates(call: Call) -> web.StreamResponse:
    """All that the portal shows. As a websocket, it goes on to send each field again when it changes."""
    services, request, shared = call.services, call.request, call.request.app[UPDATES]
    # After a restart, thousands of these requests arrive together.
    await services.request_pacer.pause()
    # The ID token is for signing out, and would be a good part of what each open portal keeps.
    principal = dataclasses.replace(await call.principal(), logout_hint=None)
    sources = shared.sources if is_websocket(request) else shared.request_sources
    stream = Stream(sources, principal, call.query(Subscription))
    with shared.counted(stream):
        if not is_websocket(request):
            stream.set_permissions(await shared.reviewer.ask(stream))
            return web.json_response(
                text=await stream.next_message(is_in_touch=shared.dispatcher.is_in_touch)
            )
        socket = new_socket()
        await socket.prepare(request)
        if (transport := request.transport) is None:
            return socket
        with shared.dispatcher.serving(stream, socket, transport), shared.reviewer.reviewing(stream):
            reason = await services.connections.supervise_sign_in(
                request, principal, answer_pings(socket, transport)
            )
        await close_websocket(
            request, lambda code, message: socket.close(code=code, message=message, drain=False), reason
        )
        return socket


ENDPOINTS = (Endpoint("GET", "/updates", updates, Update, query=Subscription),)
