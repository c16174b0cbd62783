"""Watches who uses which desktop, for `vdi restart --when-idle`.

The gateway's replicas keep a Lease for each open connection, and nothing records when one closed. So a desktop
counts as unconnected only for as long as this process has seen it so. All sessions share each round of lists.
"""

import asyncio
import math
import time
from datetime import datetime, timedelta

from vdi_operator.actions.tickets import who_am_i
from vdi_operator.api.heartbeat import heartbeats_in
from vdi_operator.api.leases import Kind, Lease, session_in_use
from vdi_operator.api.meta import Json, Key, Meta
from vdi_operator.api.names import GATEWAY_LEASE, GATEWAY_RECORD_LABEL
from vdi_operator.api.resources import LEASES, PODS, SESSIONS, TEMPLATES
from vdi_operator.api.session import Session
from vdi_operator.api.template import Template, TemplateSpec, read_template
from vdi_operator.cli.cluster import Cluster, unless_forbidden
from vdi_operator.cli.command import DEFAULT_SYSTEM_NAMESPACE
from vdi_operator.cli.heartbeats import CLOCK_SKEW_SECONDS, stale_heartbeats
from vdi_operator.cli.kubectl import require_permissions
from vdi_operator.cli.rollout.idleness import LEAST_DEFAULT_IDLE_FOR, IdleInputs
from vdi_operator.cli.selection import REQUESTS_AT_ONCE
from vdi_operator.cli.terminal import Failure
from vdi_operator.kube.errors import ApiError, Unreachable
from vdi_operator.kube.permissions import Permission
from vdi_operator.policy.pod_template import pod_has_scratch_home

_MIN_PERIOD_SECONDS, _MAX_PERIOD_SECONDS = 0.5, 10
# After a longer gap between two rounds, as when a laptop has slept, anyone may have come and gone.
_MAX_GAP = timedelta(minutes=1)
_RECORDS = f"{GATEWAY_RECORD_LABEL} in ({Kind.REPLICA},{Kind.CONNECTION})"


async def find_system_namespace(cluster: Cluster, given: str | None) -> str:
    """Fails unless the gateway's Leases can be read. In a wrong namespace, nobody would seem to be connected."""
    purpose, advice = "Seeing who is connected", "Nothing was restarted."
    by_name = cluster.list_system_objects(LEASES, given, fields=f"metadata.name={GATEWAY_LEASE}")
    found = await unless_forbidden(by_name)
    if found is None:
        needed = Permission("list", LEASES, given or DEFAULT_SYSTEM_NAMESPACE)
        await require_permissions(cluster, [needed], purpose, advice)
    if not found or len(found) > 1:
        raise Failure(f'{purpose} needs the one Lease "{GATEWAY_LEASE}". Pass --system-namespace. {advice}')
    return Meta.read(found[0]).namespace


class Observer:
    def __init__(
        self, cluster: Cluster, system_namespace: str, idle_for: timedelta | None, now: datetime
    ) -> None:
        shortest = idle_for or LEAST_DEFAULT_IDLE_FOR
        self.period = min(max(shortest.total_seconds() / 10, _MIN_PERIOD_SECONDS), _MAX_PERIOD_SECONDS)
        self.sessions: dict[str, Json] | None = None
        """By UID. None until a round has succeeded."""
        self._cluster = cluster
        self._system_namespace = system_namespace
        self._idle_for = idle_for
        self._templates: dict[str, TemplateSpec] = {}
        self._now = self._watching_since = now
        self._connected: set[str] = set()
        self._last_connected: dict[str, datetime] = {}
        self._unreported: set[str] = set()
        self._has_heartbeats = False
        self._fault: str | None = None
        self._scratch_homes: dict[str, bool] = {}
        self._pod_reads = asyncio.Semaphore(REQUESTS_AT_ONCE)
        self._lock = asyncio.Lock()
        self._read_at = -math.inf

    async def inputs_for(self, session: Session) -> IdleInputs:
        uid, has_scratch_home = session.meta.uid, await self._has_scratch_home(session)
        since = max(self._watching_since, self._last_connected.get(uid, self._watching_since))
        unreported = "A gateway has not yet been able to report its use." if uid in self._unreported else None
        return IdleInputs(
            session=session,
            template=self._templates.get(session.spec.template),
            has_scratch_home=has_scratch_home,
            now=self._now,
            idle_for=self._idle_for,
            unconnected_since=None if uid in self._connected else since,
            gateway_fault=self._fault or unreported,
            gateway_reports=self._has_heartbeats,
        )

    async def _has_scratch_home(self, session: Session) -> bool:
        """A Pod's volumes never change, so each Pod is read once."""
        pod_uid = session.status.pod_uid or ""
        if pod_uid not in self._scratch_homes:
            async with self._pod_reads:
                pod = await self._cluster.client.get(
                    PODS, Key(session.meta.namespace, session.status.pod_name or "")
                )
            self._scratch_homes[pod_uid] = pod is not None and pod_has_scratch_home(pod["spec"])
        return self._scratch_homes[pod_uid]

    async def refresh(self) -> None:
        """Reads everything again, unless that was done within the period. A long wait outlasts an outage."""
        async with self._lock:
            if time.monotonic() - self._read_at < self.period:
                return
            try:
                await self._read_all()
            except (ApiError, Unreachable) as error:
                if self.sessions is None or (isinstance(error, ApiError) and error.code < 429):
                    raise
                self._fault = "The cluster does not answer."
            finally:
                self._read_at = time.monotonic() if self.sessions is not None else -math.inf

    async def _read_all(self) -> None:
        cluster, now = self._cluster, (await who_am_i(self._cluster.client)).now
        had_fault = self._fault is not None
        fault = await self._read_heartbeats(now)
        templates = map(read_template, await unless_forbidden(cluster.list_objects(TEMPLATES)) or ())
        self._templates = {one.meta.name: one.spec for one in templates if isinstance(one, Template)}
        sessions = {body["metadata"]["uid"]: body for body in await cluster.list_objects(SESSIONS)}
        if had_fault or now - self._now > _MAX_GAP:
            self._watching_since = now
        self.sessions, self._now, self._fault = sessions, now, fault
        await self.read_connections()

    async def _read_heartbeats(self, now: datetime) -> str | None:
        self._has_heartbeats = False
        for lease in map(Lease.read, await self._leases(fields=f"metadata.name={GATEWAY_LEASE}")):
            heartbeats = heartbeats_in(lease.meta.annotations)
            self._has_heartbeats = bool(heartbeats)
            self._unreported = {uid for heartbeat in heartbeats.values() for uid in heartbeat.unreported}
            if heartbeats and await stale_heartbeats(self._cluster.client, lease, heartbeats, now):
                return "A gateway has stopped reporting, so its use is unknown."
        return None

    async def read_connections(self) -> None:
        connected = set()
        for body in await self._leases(labels=_RECORDS):
            meta, _, renewed = Lease.read(body)
            if uid := session_in_use(meta):
                connected.add(uid)
            if meta.labels[GATEWAY_RECORD_LABEL] == Kind.REPLICA and renewed:
                # A replica that cannot write still admits owners, and their connections then have no Lease.
                limit = body["spec"].get("leaseDurationSeconds", 0) + CLOCK_SKEW_SECONDS
                if (self._now - renewed).total_seconds() > limit:
                    self._fault = "A gateway has stopped recording who is connected."
        # A connection that has gone since the last read may have closed only just now.
        self._last_connected |= dict.fromkeys(connected | self._connected, self._now)
        self._connected = connected

    async def _leases(self, *, labels: str = "", fields: str = "") -> list[Json]:
        return await self._cluster.list_system_objects(
            LEASES, self._system_namespace, labels=labels, fields=fields
        )
