"""Finds the gateway replicas that have stopped reporting, for `vdi doctor` and `vdi restart --when-idle`."""

import asyncio
import time
from datetime import datetime

from vdi_operator.api.heartbeat import Heartbeat, heartbeats_in
from vdi_operator.api.leases import Lease
from vdi_operator.api.meta import Key, Meta
from vdi_operator.api.resources import LEASES
from vdi_operator.kube.client import Client
from vdi_operator.policy.heartbeats import seconds_until_stale

CLOCK_SKEW_SECONDS = 30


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
