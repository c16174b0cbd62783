"""Wires the reconcilers of backups and restores into the operator, and reports their metrics."""

from collections import Counter
from collections.abc import Callable, Iterator

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from vdi_operator.api.meta import Key
from vdi_operator.api.session import Session
from vdi_operator.home.caches import HomeCaches
from vdi_operator.home.jobs import JobStarter
from vdi_operator.home.reconciler import BackupReconciler, RestoreReconciler
from vdi_operator.kube.client import Client
from vdi_operator.kube.queue import WorkQueue
from vdi_operator.session.caches import Caches
from vdi_operator.workload.child import name_of_children
from vdi_operator.workload.restic_job import JobSettings


class Backups(Collector):
    def __init__(
        self,
        client: Client,
        shared: Caches,
        system_namespace: str,
        settings: JobSettings,
        leading: Callable[[], bool],
    ) -> None:
        self.caches = caches = HomeCaches(shared)
        self.backup_queue, self.restore_queue = WorkQueue(), WorkQueue()
        jobs, limit = JobStarter(client, caches, system_namespace, settings), settings.max_running
        self.backups = BackupReconciler(client, caches, jobs, limit, self.backup_queue.add)
        self.restores = RestoreReconciler(client, caches, jobs, limit, self.restore_queue.add)
        self._leading = leading
        caches.on_change(self.backup_queue, self.restore_queue)

    def enqueue_all(self) -> None:
        shared = self.caches.shared
        for record in shared.backups:
            self.backup_queue.resync(record.meta.key)
        for session in shared.sessions:
            if isinstance(session, Session) and self.caches.wants_backups(session):
                self.backup_queue.resync(Key(session.meta.namespace, name_of_children(session)))
        for restore in self.caches.restores:
            self.restore_queue.add(restore.meta.key)

    def collect(self) -> Iterator[Metric]:
        """Only the leader counts, so that a sum over replicas is right."""
        leading = self._leading()
        problems = GaugeMetricFamily(
            "vdi_backup_conditions",
            "Homes whose backup has failed or is overdue.",
            labels=["namespace", "condition", "reason"],
        )
        counts = Counter(
            (record.meta.namespace, condition.type, condition.reason)
            for record in (self.caches.shared.backups if leading else ())
            for condition in record.status.conditions
        )
        for labels, count in counts.items():
            problems.add_metric(labels, count)
        jobs = GaugeMetricFamily("vdi_backup_jobs", "Jobs that back up, restore or erase.", labels=["task"])
        for task in ("backup", "restore", "erase"):
            jobs.add_metric([task], self.caches.running(task) if leading else 0)
        yield from (problems, jobs)
