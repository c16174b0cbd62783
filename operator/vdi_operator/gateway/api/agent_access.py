"""Admits a request to the desktop agent. Each route that reaches the agent names the capability that it needs."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace

from vdi_operator.api.session import Access
from vdi_operator.gateway.api.call import Call
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.streams.agent.client import Agent
from vdi_operator.gateway.streams.connections import Connection
from vdi_operator.policy.access import Capability, Grant, Role

_ACTIONS = {
    Capability.INPUT: "changing it",
    Capability.UPLOAD: "uploading files",
    Capability.DOWNLOAD: "downloading or listing files",
    Capability.LISTEN: "sound",
    Capability.SPEAK: "a microphone",
    Capability.TUNNEL: "ssh or port forwarding",
}
_USED_WITHOUT_A_VIEWER = {Capability.UPLOAD, Capability.DOWNLOAD, Capability.TUNNEL}


@contextlib.asynccontextmanager
async def using_agent(call: Call, capability: Capability) -> AsyncIterator[tuple[Connection, Agent]]:
    """Yields the admitted connection and the desktop's agent, or raises.

    The block must run what takes time under `Connections.supervise`, which ends it when the access does.
    """
    services, principal = call.services, await call.principal()
    connections = services.connections
    session, grant = await services.authorizer.find(principal, call.key)
    connection = await connections.admit(call.request, principal, session, grant)
    agent = await services.agents.of(session)
    if not grant.allows(capability):
        raise _forbidden(grant, capability)
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(connections.counted(principal))
        if grant.role is not Role.OWNER:
            await stack.enter_async_context(connections.shown_to_others(connection, is_window=False))
        elif capability in _USED_WITHOUT_A_VIEWER:
            await stack.enter_async_context(connections.recorded(connection))
        yield replace(connection, needs=capability), agent


def _forbidden(grant: Grant, capability: Capability) -> HttpError:
    if grant.access is not Access.CONTROL and capability is not Capability.LISTEN:
        return HttpError(
            403, f"You may only view this desktop, which does not include {_ACTIONS[capability]}."
        )
    return HttpError(403, f"This desktop's template does not allow {_ACTIONS[capability]}.")
