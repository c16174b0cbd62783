"""Wires the operator's parts together, and runs them.

Watches fill the caches, and each change puts the key of a session or a pool in a work queue. Workers take keys from
the queues and reconcile them, but only while this replica holds the Lease. All their writes go through a fenced
client, which sends nothing once the Lease may have passed to another replica. On shutdown the workers stop first and
the Lease is given up after them, so a successor can start at once.
"""

import contextlib
import logging
from collections.abc import Sequence, Set
from functools import partial

from prometheus_client import REGISTRY, disable_created_metrics

from vdi_operator.actions.preflight import check_cluster, end_when_servable
from vdi_operator.api.meta import Key
from vdi_operator.api.names import OPERATOR_LEASE
from vdi_operator.api.resources import GROUP
from vdi_operator.api.session import Session
from vdi_operator.api.template import Template
from vdi_operator.controller.backups import Backups
from vdi_operator.controller.gateway_lease import keep_gateway_lease
from vdi_operator.controller.heartbeats import HeartbeatMonitor
from vdi_operator.controller.key_store import KeyStore
from vdi_operator.controller.last_use import LastUseRecorder
from vdi_operator.controller.lock_list import LockListWriter
from vdi_operator.controller.metrics import StateCollector
from vdi_operator.controller.orphans import OrphanCollector
from vdi_operator.controller.permissions import own_permissions, permissions_in
from vdi_operator.controller.usage import Usage
from vdi_operator.controller.workers import Reconcile, run_workers, stuck_worker
from vdi_operator.kube.client import Client
from vdi_operator.kube.health import serve_health
from vdi_operator.kube.index import Index
from vdi_operator.kube.kopf_manager import KopfManager
from vdi_operator.kube.lease import Elector
from vdi_operator.kube.queue import WorkQueue
from vdi_operator.policy.record import awaits_operator
from vdi_operator.pool.reconciler import PoolReconciler
from vdi_operator.session.caches import Caches
from vdi_operator.session.quota import UserQuota
from vdi_operator.session.reconciler import SessionReconciler
from vdi_operator.session.snapshot import GatewayAddress
from vdi_operator.workload.pod_state import Pod
from vdi_operator.workload.restic_job import JobSettings

log = logging.getLogger(__name__)


class Operator:
    """One replica of the operator. A standby keeps its caches filled too, so that it can take over at once."""

    def __init__(
        self,
        client: Client,
        system_namespace: str,
        watched: Sequence[str],
        *,
        watch_seconds: int,
        lease_seconds: int,
        gateway_url: str | None,
        max_running_per_user: int | None,
        helm_release: str | None,
        backup_jobs: JobSettings,
    ) -> None:
        self._client = client
        self._system_namespace = system_namespace
        self._watched = watched
        self._caches = Caches()
        self._queue = WorkQueue(self._caches.user_of)
        self._caches.on_change(self._enqueue_if_leading, self._queue.resync)
        self._caches.pods.track(self._note_freed_quota)
        self._sessions_by_uid = Index(self._caches.sessions, lambda session: session.meta.uid)
        self._elector = Elector(client, Key(system_namespace, OPERATOR_LEASE), self._take_over, lease_seconds)
        fenced = client.fenced(self._elector.write_window)
        self._keys = KeyStore(
            fenced, self._elector, system_namespace, self._caches, on_change=self._enqueue_all
        )
        self._heartbeats = HeartbeatMonitor(
            client, system_namespace, self._any_idle_timeout, on_change=self._enqueue_running
        )
        caches, cap = self._caches, max_running_per_user
        self._usage = Usage(caches.pods, caches.pvcs, lambda: self._elector.leading)
        self._quota = UserQuota(client, caches, cap, self._queue.add) if cap else None
        self._sessions = SessionReconciler(
            fenced,
            caches,
            lambda: self._keys.ring,
            GatewayAddress(system_namespace, gateway_url),
            self._heartbeats.reports,
            self._quota,
            self._queue.has_backlog,
        )
        self._orphan_queue = WorkQueue()
        self._orphans = OrphanCollector(fenced, caches, self._orphan_queue.add)
        self._home_queue = WorkQueue()
        self._last_use = LastUseRecorder(fenced, caches, self._home_queue.add)
        self._lock_list = LockListWriter(fenced, self._elector, system_namespace, caches.locks)
        self._keep_gateway_lease = partial(
            keep_gateway_lease, fenced, self._elector, system_namespace, helm_release
        )
        self._pool_queue = WorkQueue()
        self._pools = PoolReconciler(
            fenced, caches.templates, caches.pods, caches.policies, lambda: self._keys.ring
        )
        self._pools.on_change(self._pool_queue.add)
        self._backups = Backups(fenced, caches, system_namespace, backup_jobs, lambda: self._elector.leading)
        watches = [*caches.all, self._pools.pools, self._pools.pre_pulls, *self._backups.caches.own]
        self._manager = KopfManager(client, watches, watch_seconds, own_group=GROUP)

    async def run(self, listen: tuple[str, int] | None) -> None:
        """Returns on SIGTERM or SIGINT. Raises if any task ends, so that the process is restarted."""
        async with contextlib.AsyncExitStack() as serving:
            if listen:
                disable_created_metrics()  # type: ignore[no-untyped-call]
                REGISTRY.register(
                    StateCollector(
                        self._caches,
                        self._queue,
                        self._elector,
                        self._manager,
                        self._keys,
                        self._heartbeats,
                    )
                )
                REGISTRY.register(self._usage)
                REGISTRY.register(self._backups)
                await serving.enter_async_context(
                    serve_health(listen, live=self._stuck, ready=self._manager.not_ready)
                )
            served = await check_cluster(
                self._client, own_permissions(self._system_namespace), permissions_in, self._watched
            )
            skipped = [name for name in self._watched if name not in served]
            jobs = (
                end_when_servable(self._client, permissions_in, skipped),
                self._keys.run(),
                self._heartbeats.run(),
                self._keep_gateway_lease(),
                self._lock_list.run(),
                self._lead(served),
                self._work_when_ready(self._queue, self._sessions.reconcile, "session"),
                self._work_when_ready(self._pool_queue, self._pools.reconcile, "pool"),
                self._work_when_ready(self._orphan_queue, self._orphans.reconcile, "orphan"),
                self._work_when_ready(self._home_queue, self._last_use.reconcile, "home"),
                self._work_when_ready(self._backups.backup_queue, self._backups.backups.reconcile, "backup"),
                self._work_when_ready(
                    self._backups.restore_queue, self._backups.restores.reconcile, "restore"
                ),
            )
            await self._manager.run(served, jobs, after_jobs=self._elector.resign)

    def _stuck(self) -> str | None:
        return self._manager.stuck() or stuck_worker(self._queue) or stuck_worker(self._pool_queue)

    async def _lead(self, namespaces: Sequence[str]) -> None:
        # A replica with empty caches cannot reconcile, so it must not take the Lease from one that can.
        await self._manager.synced.wait()
        log.info("Watching %s; waiting for the Lease", ", ".join(namespaces) or "all namespaces")
        await self._elector.run()

    def _take_over(self) -> None:
        log.info("Reconciling %d sessions as the leader", len(self._caches.sessions))
        self._usage.count_from_now()
        if self._quota:
            self._quota.forget_live_reads()
        self._orphans.enqueue_all()
        self._last_use.enqueue_all()
        self._backups.enqueue_all()
        self._enqueue_all()

    def _enqueue_if_leading(self, key: Key) -> None:
        """A takeover enqueues every session, and puts those that someone is waiting for ahead of the rest."""
        if self._elector.leading:
            self._queue.add(key)

    def _note_freed_quota(self, old: Pod | None, new: Pod | None) -> None:
        if old and not old.finished and (new is None or new.finished):
            self._queue.expect_room(old.meta.namespace)

    def _enqueue_all(self) -> None:
        for session in self._caches.sessions:
            if isinstance(session, Session) and awaits_operator(session):
                self._queue.add(session.meta.key)
            else:
                self._queue.resync(session.meta.key)
        for pool in self._pools.pools:
            self._pool_queue.add(pool.meta.key)

    def _enqueue_running(self, uids: Set[str] | None) -> None:
        named = (session for uid in uids or () for session in self._sessions_by_uid[uid])
        for session in self._caches.sessions if uids is None else named:
            if session.status.start_time:
                self._queue.resync(session.meta.key)

    def _any_idle_timeout(self) -> bool:
        return any(
            isinstance(one, Template) and one.spec.lifecycle.idle_timeout for one in self._caches.templates
        )

    async def _work_when_ready(self, queue: WorkQueue, reconcile: Reconcile, kind: str) -> None:
        await self._manager.synced.wait()
        await self._keys.loaded.wait()
        await run_workers(queue, self._elector, reconcile, kind)
