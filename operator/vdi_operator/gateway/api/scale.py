"""The handler that changes a desktop's scale on a dense screen."""

from aiohttp import web

from vdi_operator.gateway.api.agent_access import using_agent
from vdi_operator.gateway.api.call import Call
from vdi_operator.gateway.api.endpoint import SESSION, Endpoint
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.streams.agent.scale import ScaleExchange
from vdi_operator.gateway.streams.agent.websocket import relay_websocket
from vdi_operator.policy.access import Capability, Role

_REFUSALS = {"unsupported": (409, "This desktop's image cannot change its scale.")}


async def scale(call: Call) -> web.StreamResponse:
    """A websocket over which the owner's viewer scales the desktop for a dense screen."""
    async with using_agent(call, Capability.INPUT) as (connection, agent):
        if connection.grant.role is not Role.OWNER:
            raise HttpError(403, "Only its owner can change a desktop's scale.")
        async with agent.websocket("/scale", _REFUSALS) as socket:
            exchange = ScaleExchange()
            return await relay_websocket(
                call.services.connections,
                connection,
                socket,
                call.services.settings.ping_seconds,
                to_desktop=exchange.request,
                to_client=exchange.answer,
                channel="scale",
            )


ENDPOINTS = (Endpoint("GET", f"{SESSION}/scale", scale, status=101),)
