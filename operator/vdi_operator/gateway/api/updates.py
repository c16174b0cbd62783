"""The handler of the websocket that keeps a portal up to date. The package `gateway.updates` does the work."""

import asyncio
import contextlib
import dataclasses

from aiohttp import WSCloseCode, web

from vdi_operator.gateway.api.call import Call
from vdi_operator.gateway.api.endpoint import Endpoint
from vdi_operator.gateway.api.live import wait_for_close
from vdi_operator.gateway.sites import is_websocket
from vdi_operator.gateway.streams.close_reasons import CLOSE_CODES
from vdi_operator.gateway.updates.changes import UPDATES
from vdi_operator.gateway.updates.dispatcher import new_socket
from vdi_operator.gateway.updates.models import Subscription, Update
from vdi_operator.gateway.updates.stream import Stream

_CLOSE_TIMEOUT_SECONDS = 1


async def updates(call: Call) -> web.StreamResponse:
    """All that the portal shows. As a websocket, it goes on to send each field again when it changes."""
    services, request, shared = call.services, call.request, call.request.app[UPDATES]
    # After a restart, thousands of these requests arrive together.
    await services.request_pacer.pause()
    # The ID token is for signing out, and would be a good part of what each open portal keeps.
    principal = dataclasses.replace(await call.principal(), logout_hint=None)
    stream = Stream(shared.sources, principal, call.query(Subscription))
    if not is_websocket(request):
        stream.set_permissions(await shared.reviewer.ask(stream))
        return web.json_response(text=await stream.next_message(is_in_touch=shared.dispatcher.is_in_touch))
    with services.connections.counted(principal):
        socket = new_socket()
        await socket.prepare(request)
        if (transport := request.transport) is None:
            return socket
        with shared.dispatcher.serving(stream, socket, transport), shared.reviewer.reviewing(stream):
            reason = await services.connections.supervise_sign_in(request, principal, wait_for_close(socket))
        with contextlib.suppress(OSError):  # This includes the timeout.
            async with asyncio.timeout(_CLOSE_TIMEOUT_SECONDS):
                await socket.close(
                    code=CLOSE_CODES.get(reason, WSCloseCode.OK), message=reason.encode(), drain=False
                )
        # A transport that is merely closed waits for ever on a client that does not read.
        if transport.get_write_buffer_size():
            transport.abort()
        return socket


ENDPOINTS = (Endpoint("GET", "/updates", updates, Update, query=Subscription),)
