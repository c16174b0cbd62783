"""The websockets that carry sound. Each passes data in one direction only, so neither can stand in for the other."""

from aiohttp import web

from vdi_operator.gateway.api.agent_access import using_agent
from vdi_operator.gateway.api.call import Call
from vdi_operator.gateway.api.endpoint import SESSION, Endpoint
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.sites import is_websocket
from vdi_operator.gateway.streams.agent.sound import SoundLimit
from vdi_operator.gateway.streams.agent.websocket import relay_websocket
from vdi_operator.gateway.streams.connections import CloseReason
from vdi_operator.policy.access import Capability

_REFUSALS = {"no-sound-server": (409, "This desktop's image has no sound server.")}
# The agent encodes at 96 kbit/s, and the viewer at 32 kbit/s.
_AUDIO_BYTES_PER_SECOND = 128_000 // 8
_MICROPHONE_BYTES_PER_SECOND = 48_000 // 8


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
                to_client=SoundLimit(_AUDIO_BYTES_PER_SECOND).filter,
                channel="audio",
            )


async def microphone(call: Call) -> web.StreamResponse:
    """A websocket that carries sound to the desktop's microphone. Each message is an Opus packet.

    An empty message says that a person is speaking, which counts as activity.
    """
    services, limit = call.services, SoundLimit(_MICROPHONE_BYTES_PER_SECOND)
    async with using_agent(call, Capability.SPEAK) as (connection, agent):
        _require_websocket(call)

        def to_desktop(message: bytes) -> bytes | CloseReason | None:
            if message:
                return limit.filter(message)
            # A person in a call may touch no key for an hour. Packets alone may be an empty room's noise.
            services.activity.record_input(connection.session.meta.uid)
            return None

        async with agent.websocket("/microphone", _REFUSALS) as socket:
            return await relay_websocket(
                services.connections,
                connection,
                socket,
                services.settings.ping_seconds,
                to_desktop=to_desktop,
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
