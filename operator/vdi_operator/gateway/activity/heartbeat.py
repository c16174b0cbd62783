"""Sends this replica's heartbeat, which tells the operator that input would be reported if there were any.

Without it, the operator could not tell an idle desktop from a gateway that is frozen or cut off. Each replica
keeps one annotation on the gateway's Lease and changes it regularly. While any heartbeat is stale (see
`policy/heartbeats.py`), the operator postpones idle stops. A replica removes its annotation when it shuts
down, and the other replicas remove that of one that crashed.

A heartbeat can name only so many sessions. A replica with more unsent reports than that makes its heartbeat go
stale on purpose, and at once. It goes on changing a field that the operator does not read, because the other
replicas would otherwise take it for crashed, and end the hold while people's input is still unreported.
"""

import asyncio
import heapq
import json
import logging
import math
import re
import secrets
import socket
import time
from collections.abc import Mapping
from datetime import UTC, datetime

from vdi_operator.api.heartbeat import HEARTBEAT_PREFIX, Heartbeat
from vdi_operator.api.meta import Json, Key
from vdi_operator.api.names import GATEWAY_LEASE, digest
from vdi_operator.api.resources import LEASES
from vdi_operator.gateway.activity.cpu_monitor import CpuMonitor
from vdi_operator.gateway.activity.reporter import ActivityReporter
from vdi_operator.gateway.lister import Lister
from vdi_operator.kube.client import Client, path_of
from vdi_operator.kube.errors import ApiError, KubeError

log = logging.getLogger(__name__)

ABANDONED_SECONDS = 300
_BEATS_PER_TIMEOUT = 8
_MIN_PERIOD_SECONDS, _MAX_PERIOD_SECONDS = 1, 10
_MAX_GAP_SECONDS = 3 * _MAX_PERIOD_SECONDS
_TICK_SECONDS = 0.2
_WRITE_TIMEOUT_SECONDS = 3
MAX_UNREPORTED = 200
_STALE_AT_ONCE_SECONDS = 0.1
_NEVER = datetime.max.replace(tzinfo=UTC)


def replica_name(listen: tuple[str, int]) -> str:
    """Returns a name that survives a container restart, so the new process takes over the old heartbeat."""
    host = socket.gethostname()
    readable = re.sub("[^A-Za-z0-9]", "-", host)[-50:]
    return f"{readable}-{digest(f'{host} {listen}', 8)}".lstrip("-")


class AbandonedHeartbeats:
    """Finds the heartbeats of replicas that have died.

    It measures on this process's clock how long each value has stayed the same, so clock skew cannot matter.
    """

    def __init__(self) -> None:
        self._since: dict[tuple[str, str], float] = {}
        self._observed_at = -math.inf

    def observe(self, annotations: Mapping[str, str], now: float) -> None:
        # After a gap the count starts again: the outage may have blocked the other replicas too.
        known = self._since if now - self._observed_at <= _MAX_GAP_SECONDS else {}
        self._since = {
            heartbeat: known.get(heartbeat, now)
            for heartbeat in annotations.items()
            if heartbeat[0].startswith(HEARTBEAT_PREFIX)
        }
        self._observed_at = now

    def abandoned(self) -> list[str]:
        return [
            name for (name, _), since in self._since.items() if self._observed_at - since >= ABANDONED_SECONDS
        ]


class HeartbeatSender:
    def __init__(
        self,
        client: Client,
        namespace: str,
        replica: str,
        lister: Lister,
        activity: ActivityReporter,
        cpu: CpuMonitor,
    ) -> None:
        self._client = client
        self._key = Key(namespace, GATEWAY_LEASE)
        self._annotation = HEARTBEAT_PREFIX + replica
        self._lister = lister
        self._activity = activity
        self._cpu = cpu
        self._others = AbandonedHeartbeats()
        self._on_the_lease = False
        self._failing = False
        self._stale_heartbeat: Heartbeat | None = None

    async def run(self) -> None:
        await self._lister.manager.synced.wait()
        await self._cpu.started.wait()
        sent, sent_at = None, -math.inf
        while True:
            timeout = self._lister.shortest_idle_seconds()
            unreported = self._activity.unreported() | self._cpu.unreported()
            if timeout is None:
                await self.remove()
            elif not self._lister.is_stale():
                every = min(max(timeout / _BEATS_PER_TIMEOUT, _MIN_PERIOD_SECONDS), _MAX_PERIOD_SECONDS)
                heartbeat, now = self._heartbeat(every, unreported), time.monotonic()
                content = heartbeat.every, heartbeat.unreported
                # A change is sent at once, because an idle stop may be only seconds away.
                if sent != content or now - sent_at >= every - _TICK_SECONDS:
                    # This is set first, because a write that times out may still take effect.
                    self._on_the_lease = True
                    alive = {"alive": secrets.token_hex(4)} if self._stale_heartbeat else {}
                    sent_at = now
                    sent = content if await self._write(json.dumps(heartbeat.to_json() | alive)) else None
            await asyncio.sleep(_MIN_PERIOD_SECONDS if self._failing else _TICK_SECONDS)

    async def remove(self) -> None:
        """Removes this replica's heartbeat from the Lease."""
        if self._on_the_lease and await self._write(None):
            self._on_the_lease = False

    def _heartbeat(self, every: float, unreported: frozenset[str]) -> Heartbeat:
        # Each change between fresh and stale makes the operator look at every desktop, so the way back is longer.
        if len(unreported) <= (MAX_UNREPORTED // 2 if self._stale_heartbeat else MAX_UNREPORTED):
            self._stale_heartbeat = None
            return Heartbeat(every=every, beat=secrets.token_hex(4), unreported=unreported)
        if self._stale_heartbeat is None:
            log.warning("Holding all idle stops, because %d desktops wait for a report", len(unreported))
            # The operator takes up to three seconds to find it stale, in which these could be stopped.
            nearest = frozenset(heapq.nsmallest(MAX_UNREPORTED, unreported, key=self._stops_at))
            self._stale_heartbeat = Heartbeat(
                every=_STALE_AT_ONCE_SECONDS, beat=secrets.token_hex(4), unreported=nearest
            )
        return self._stale_heartbeat

    def _stops_at(self, uid: str) -> datetime:
        session = self._lister.session_with_uid(uid)
        return (session and session.status.stops_at) or _NEVER

    async def _write(self, heartbeat: str | None) -> bool:
        """Sets our heartbeat (None removes it) and removes abandoned ones. Returns True on success."""
        annotations: Json = dict.fromkeys(self._others.abandoned()) | {self._annotation: heartbeat}
        try:
            async with asyncio.timeout(_WRITE_TIMEOUT_SECONDS):
                lease = await self._merge(annotations)
        except (KubeError, TimeoutError) as error:
            if not self._failing:
                log.warning("Cannot update Lease %s: %s", self._key, str(error) or "no answer")
            self._failing = True
            return False
        self._failing = False
        self._others.observe(lease["metadata"].get("annotations", {}), time.monotonic())
        return True

    async def _merge(self, annotations: Json) -> Json:
        spec = {"renewTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"}
        try:
            return await self._client.call(
                "PATCH",
                path_of(LEASES, *self._key),
                {"metadata": {"annotations": annotations}, "spec": spec},
                headers={"Content-Type": "application/merge-patch+json"},
            )
        except ApiError as error:
            if error.code != 404:
                raise
        metadata = {"annotations": {name: value for name, value in annotations.items() if value}}
        try:
            return await self._client.create(
                LEASES, {"metadata": self._key._asdict() | metadata, "spec": spec}
            )
        except ApiError as error:
            if error.code != 403:
                raise
            raise KubeError(
                "It does not exist, so blocked reports of input would pass for idleness."
                " The operator creates it; check that the operator is running."
            ) from error
