"""Checks whether the operator is holding off idle stops.

The operator stops no desktop as idle while a gateway might be failing to report input. It learns that from the
heartbeats on the gateways' Lease, and this check reads the same Lease.
"""

import asyncio
import time
from datetime import datetime

from vdi_operator.api.heartbeat import HEARTBEAT_PREFIX, Heartbeat, heartbeats_in
from vdi_operator.api.meta import Key, Meta
from vdi_operator.api.names import GATEWAY_LEASE
from vdi_operator.api.resources import LEASES
from vdi_operator.cli.doctor.target import Lease, Outcome, Target
from vdi_operator.kube.client import Client
from vdi_operator.policy.formatting import format_time
from vdi_operator.policy.heartbeats import seconds_until_stale

CLOCK_SKEW_SECONDS = 30
_ADVICE = "Check the gateway's Pods and their logs."


async def check_idle_stops(target: Target) -> Outcome:
    if not any(template.has_idle_timeout for template in await target.cluster.list_templates()):
        return "ok", "No template has an idleTimeout."
    for lease in await target.leases(GATEWAY_LEASE):
        if cause := await _why_held_off(target.cluster.client, lease, await target.now()):
            return "warning", cause
    return "ok", "Nothing holds off idle stops."


async def _why_held_off(client: Client, lease: Lease, now: datetime) -> str | None:
    heartbeats = heartbeats_in(lease.meta.annotations)
    if not heartbeats:
        if lease.renewed is None:
            return None
        return (
            f"The last gateway left at {format_time(lease.renewed)}, so desktops that started before then are not"
            f" stopped as idle. {_ADVICE}"
        )
    if stale := await stale_heartbeats(client, lease, heartbeats, now):
        names = ", ".join(name.removeprefix(HEARTBEAT_PREFIX) for name in stale)
        return f"No desktop is stopped as idle, because gateway {names} has stopped reporting. {_ADVICE}"
    if count := len({uid for heartbeat in heartbeats.values() for uid in heartbeat.unreported}):
        return (
            f"A gateway cannot record the input of {count} session{'s' * (count > 1)}, which holds off"
            f" their idle stops. {_ADVICE}"
        )
    return None


async def stale_heartbeats(
    client: Client, lease: Lease, heartbeats: dict[str, Heartbeat], now: datetime
) -> list[str]:
    """Judges by the Lease's renewTime where that is clear, and otherwise takes the time to watch the heartbeats.

    renewTime describes only the replica that wrote last, and it comes from that replica's clock.
    """
    if lease.renewed:
        age = (now - lease.renewed).total_seconds()
        longest = max(map(seconds_until_stale, heartbeats.values()))
        if age > longest + CLOCK_SKEW_SECONDS:
            return sorted(heartbeats)
        if len(heartbeats) == 1 and 0 <= age < longest:
            return []
    return await _watch_until_stale(client, lease.meta.key, heartbeats)


async def _watch_until_stale(client: Client, lease: Key, heartbeats: dict[str, Heartbeat]) -> list[str]:
    """Polls until every heartbeat has either changed or gone stale, and returns the names of the stale ones."""
    began, unchanged = time.monotonic(), heartbeats
    while any(time.monotonic() - began <= seconds_until_stale(heartbeat) for heartbeat in unchanged.values()):
        await asyncio.sleep(0.5)
        live = await client.get(LEASES, lease)
        latest = heartbeats_in(Meta.read(live).annotations) if live else {}
        unchanged = {
            name: heartbeat for name, heartbeat in unchanged.items() if latest.get(name) == heartbeat
        }
    return sorted(unchanged)
