"""Sends this replica's heartbeat, which tells the operator that input would be reported if there were any.

Without it, the operator could not tell an idle desktop from a gateway that is frozen or cut off. Each replica
keeps one annotation on the gateway's Lease and changes it regularly. While any heartbeat is stale (see
`policy/heartbeats.py`), the operator postpones idle stops. A replica removes its annotation when it shuts
down, and the other replicas remove that of one that crashed.
"""

import asyncio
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
_MAX_UNREPORTED = 200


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

    async def run(self) -> None:
        await self._lister.manager.synced.wait()
        await self._cpu.started.wait()
        sent, sent_at = None, -math.inf
        while True:
            timeout = self._lister.shortest_idle_seconds()
            unreported = self._activity.unreported() | self._cpu.unreported()
            if timeout is None:
                await self.remove()
            elif not self._lister.is_stale() and len(unreported) <= _MAX_UNREPORTED:
                every = min(max(timeout / _BEATS_PER_TIMEOUT, _MIN_PERIOD_SECONDS), _MAX_PERIOD_SECONDS)
                now = time.monotonic()
                # A change is sent at once, because an idle stop may be only seconds away.
                if sent != (every, unreported) or now - sent_at >= every - _TICK_SECONDS:
                    # This is set first, because a write that times out may still take effect.
                    self._on_the_lease = True
                    heartbeat = Heartbeat(every=every, beat=secrets.token_hex(4), unreported=unreported)
                    sent_at = now
                    sent = (every, unreported) if await self._write(heartbeat.model_dump_json()) else None
            await asyncio.sleep(_MIN_PERIOD_SECONDS if self._failing else _TICK_SECONDS)

    async def remove(self) -> None:
        """Removes this replica's heartbeat from the Lease."""
        if self._on_the_lease and await self._write(None):
            self._on_the_lease = False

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
