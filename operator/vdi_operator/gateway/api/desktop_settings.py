"""The handlers that change how a desktop looks: its scale on a dense screen, and a reset of its settings."""

import secrets

from aiohttp import web

from vdi_operator.actions import sessions
from vdi_operator.api.names import RESET_SETTINGS_ANNOTATION
from vdi_operator.gateway.api.agent_access import using_agent
from vdi_operator.gateway.api.call import Call
from vdi_operator.gateway.api.endpoint import SESSION, Endpoint
from vdi_operator.gateway.api.models import SessionView
from vdi_operator.gateway.api.sessions import refuse_restart, respond_to_write, writable
from vdi_operator.gateway.api.views import cannot_reset_settings
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.streams.agent.scale import relay_scale
from vdi_operator.policy.access import Capability, Role

_REFUSALS = {"unsupported": (409, "This desktop's image cannot change its scale.")}


async def scale(call: Call) -> web.StreamResponse:
    """A websocket over which the owner's viewer scales the desktop for a dense screen."""
    async with using_agent(call, Capability.INPUT) as (connection, agent):
        if connection.grant.role is not Role.OWNER:
            raise HttpError(403, "Only its owner can change a desktop's scale.")
        async with agent.websocket("/scale", _REFUSALS) as socket:
            connections, ping_seconds = call.services.connections, call.services.settings.ping_seconds
            return await relay_scale(connections, connection, socket, ping_seconds)


async def reset_settings(call: Call) -> web.Response:
    """Restart the desktop with new desktop settings. The old ones are moved to a dated folder in its home."""
    session, grant = await writable(call, starts=True)
    refuse_restart(call, session)
    if cause := cannot_reset_settings(call.services.lister, session):
        raise HttpError(409, f"This desktop's settings cannot be reset. {cause}")
    request = {RESET_SETTINGS_ANNOTATION: secrets.token_hex(8)}
    written = await sessions.restart(call.services.client, session, request)
    return respond_to_write(call, "reset-settings", written, grant)


ENDPOINTS = (
    Endpoint("GET", f"{SESSION}/scale", scale, status=101),
    Endpoint("POST", f"{SESSION}/reset-settings", reset_settings, SessionView),
)
