"""The websockets that carry sound. Each passes data in one direction only, so neither can stand in for the other."""

from aiohttp import web

from vdi_operator.gateway.api.agent_access import using_agent
from vdi_operator.gateway.api.call import Call
from vdi_operator.gateway.api.endpoint import SESSION, Endpoint
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.sites import is_websocket
from vdi_operator.gateway.streams.agent.websocket import relay_websocket
from vdi_operator.policy.access import Capability

_REFUSALS = {"no-sound-server": (409, "This desktop's image has no sound server.")}


async def audio(call: Call) -> web.StreamResponse:
    """A websocket that carries the desktop's sound. Each message is a 32-bit time in ms and an Opus packet."""
    services = call.services
    async with using_agent(call, Capability.LISTEN) as (connection, agent):
        _require_websocket(call)
        async with agent.websocket("/audio", _REFUSALS) as socket:
            return await relay_websocket(
                services.connections,
                connection,
                socket,
                services.settings.ping_seconds,
                to_desktop=None,
                # Listening is not activity, or a radio in a forgotten tab would keep the desktop running.
                to_client=lambda _: None,
                channel="audio",
            )


async def microphone(call: Call) -> web.StreamResponse:
    """A websocket that carries sound to the desktop's microphone. Each message is an Opus packet."""
    services = call.services
    async with using_agent(call, Capability.SPEAK) as (connection, agent):
        _require_websocket(call)
        async with agent.websocket("/microphone", _REFUSALS) as socket:
            return await relay_websocket(
                services.connections,
                connection,
                socket,
                services.settings.ping_seconds,
                # Speaking is activity, because a person in a call may touch no key for an hour.
                to_desktop=lambda _: services.activity.record_input(connection.session.meta.uid),
                to_client=None,
                channel="microphone",
            )


def _require_websocket(call: Call) -> None:
    if not is_websocket(call.request):
        raise HttpError(400, "This address takes a websocket.")


ENDPOINTS = (
    Endpoint("GET", f"{SESSION}/audio", audio, status=101),
    Endpoint("GET", f"{SESSION}/microphone", microphone, status=101),
)
