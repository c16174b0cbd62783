"""Reads the gateways' heartbeats, to know whether a desktop without reported activity is really idle.

Gateways report activity on sessions. A gateway that is cut off reports none, although people may be working through
it. So each gateway also keeps changing an annotation on a Lease, and idle stops are held off while any of those
heartbeats is stale. Staleness is measured on this process's clock, from when it last saw the annotation change.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Set
from dataclasses import replace
from datetime import UTC, datetime

from vdi_operator.api.heartbeat import Heartbeat, heartbeats_in
from vdi_operator.api.meta import Json, Key, read_time
from vdi_operator.api.names import GATEWAY_LEASE
from vdi_operator.api.resources import LEASES
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import KubeError
from vdi_operator.policy.heartbeats import seconds_until_stale
from vdi_operator.policy.limits import ActivityReports

log = logging.getLogger(__name__)

_POLL_SECONDS = 1
_LONGEST_GAP_SECONDS = 5
_NEVER = -float("inf")


class HeartbeatMonitor:
    """Polls the Lease while `needed` returns true, and calls `on_change` when its conclusion changes.

    `on_change` gets the UIDs of the sessions that the change concerns, or None if it concerns all.
    """

    def __init__(
        self,
        client: Client,
        namespace: str,
        needed: Callable[[], bool],
        on_change: Callable[[Set[str] | None], None],
    ) -> None:
        self._client = client
        self._key = Key(namespace, GATEWAY_LEASE)
        self._needed = needed
        self._on_change = on_change
        self._reports = ActivityReports()
        self._read_at = _NEVER
        self._last_seen: dict[str, tuple[Heartbeat, float]] = {}

    def reports(self) -> ActivityReports:
        """What is known of the gateways. After a gap in reading the Lease, as in a frozen process, that is nothing."""
        return self._reports if self._has_read_recently() else ActivityReports()

    def hold_idle_stops(self) -> bool:
        reports = self.reports()
        return self._needed() and (reports.since is None or bool(reports.unreported or reports.gateways_left))

    async def run(self) -> None:
        while True:
            before, reports = self.reports(), ActivityReports()
            if self._needed():
                try:
                    async with asyncio.timeout(_LONGEST_GAP_SECONDS):
                        lease = await self._client.get(LEASES, self._key)
                except (KubeError, TimeoutError) as error:
                    log.debug("Cannot read Lease %s: %r", self._key, error)
                else:
                    before, reports = self.reports(), self._evaluate(lease or {})
            # A plan may have seen either, because the reports count as nothing after a gap in reading.
            seen, self._reports = {before, self._reports}, reports
            if any(replace(one, unreported=reports.unreported) != reports for one in seen):
                self._on_change(None)
            elif before.unreported != reports.unreported:
                self._on_change(before.unreported ^ reports.unreported)
            await asyncio.sleep(_POLL_SECONDS)

    def _has_read_recently(self) -> bool:
        return time.monotonic() - self._read_at <= _LONGEST_GAP_SECONDS

    def _evaluate(self, lease: Json) -> ActivityReports:
        now, earlier = time.monotonic(), self.reports()
        heartbeats = heartbeats_in(lease.get("metadata", {}).get("annotations", {}))
        # A heartbeat that is found after a gap in reading may be of any age, so it is stale until it changes.
        changed_at = now if self._has_read_recently() else _NEVER
        self._last_seen = {
            name: self._last_seen[name]
            if name in self._last_seen and self._last_seen[name][0] == heartbeat
            else (heartbeat, changed_at)
            for name, heartbeat in heartbeats.items()
        }
        self._read_at = now
        if any(now - at > seconds_until_stale(heartbeat) for heartbeat, at in self._last_seen.values()):
            return ActivityReports()
        left_at = None if heartbeats else read_time(lease.get("spec", {}).get("renewTime"))
        unbroken = earlier.gateways_left in (None, left_at)
        since = earlier.since if earlier.since and unbroken else datetime.now(UTC)
        return ActivityReports(
            since, frozenset().union(*(heartbeat.unreported for heartbeat in heartbeats.values())), left_at
        )
