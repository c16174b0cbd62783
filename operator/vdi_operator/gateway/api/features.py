"""Tells the viewer which of the agent's features to offer: those that the image has and the person may use."""

import contextlib
from enum import StrEnum

from aiohttp import web
from pydantic import Field

from vdi_operator.api.fields import Model
from vdi_operator.gateway.api.call import Call, reply
from vdi_operator.gateway.api.endpoint import SESSION, Endpoint
from vdi_operator.gateway.streams.agent.client import NoAgent
from vdi_operator.policy.access import Capability


class Feature(StrEnum):
    UPLOAD = "upload"
    DOWNLOAD = "download"
    SSH = "ssh"
    PORTS = "ports"
    SOUND = "sound"
    MICROPHONE = "microphone"
    SCALE = "scale"


class FeatureList(Model):
    features: list[Feature]
    agent_unreachable: bool = Field(
        description="The agent's port refuses connections. The agent may be restarting, or the image has none."
    )


_NEEDS = {
    Feature.UPLOAD: Capability.UPLOAD,
    Feature.DOWNLOAD: Capability.DOWNLOAD,
    Feature.SSH: Capability.TUNNEL,
    Feature.PORTS: Capability.TUNNEL,
    Feature.SOUND: Capability.LISTEN,
    Feature.MICROPHONE: Capability.SPEAK,
    Feature.SCALE: Capability.INPUT,
}


async def list_features(call: Call) -> web.Response:
    """List what you can do with a running desktop through its agent. Without an agent, the list is empty."""
    session, grant = await call.services.authorizer.find(await call.principal(), call.key)
    agent, offered = None, None
    with contextlib.suppress(NoAgent):
        agent = await call.services.agents.of(session)
        offered = await agent.features()
    usable = [one for one, needed in _NEEDS.items() if one in (offered or []) and grant.allows(needed)]
    return reply(FeatureList(features=usable, agent_unreachable=agent is not None and offered is None))


ENDPOINTS = (Endpoint("GET", f"{SESSION}/features", list_features, FeatureList),)
