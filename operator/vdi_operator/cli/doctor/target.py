"""What a check is given, and what it returns."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from vdi_operator.actions.tickets import who_am_i
from vdi_operator.api.leases import Lease
from vdi_operator.api.resources import LEASES, SESSIONS
from vdi_operator.api.session import Session, UnreadableSession, read_session
from vdi_operator.cli.cluster import Cluster

Result = Literal["ok", "warning", "failed", "skipped"]
Outcome = tuple[Result, str]
"""A result, and a message that says what was found and what to do about it."""


@dataclass(frozen=True, slots=True)
class Target:
    """The installation that is being checked, with the look-ups that several checks need."""

    cluster: Cluster
    system_namespace: str | None
    user: str | None
    """The user name to look for near matches of, if not the caller's."""

    async def now(self) -> datetime:
        """The time by the API server's clock."""
        return (await who_am_i(self.cluster.client)).now

    async def sessions(self) -> list[Session | UnreadableSession]:
        return [read_session(body) for body in await self.cluster.list_objects(SESSIONS)]

    async def leases(self, name: str) -> list[Lease]:
        selector = f"metadata.name={name}"
        found = await self.cluster.list_system_objects(LEASES, self.system_namespace, fields=selector)
        return [Lease.read(body) for body in found]


Check = Callable[[Target], Awaitable[Outcome]]
