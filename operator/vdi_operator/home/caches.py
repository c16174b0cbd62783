"""The caches that backups and restores read, and what to enqueue when a cached object changes."""

from collections.abc import Callable
from typing import Any

from vdi_operator.actions.homes import owner_of
from vdi_operator.api.home_backup import HomeBackup
from vdi_operator.api.lock import Lock, fold_case
from vdi_operator.api.meta import Key
from vdi_operator.api.names import HOME_LABEL, SESSION_LABEL, TASK_LABEL, child_name
from vdi_operator.api.resources import JOBS, PODS, RESTORES
from vdi_operator.api.restore import Restore
from vdi_operator.api.session import Session, UnreadableSession
from vdi_operator.api.template import Template
from vdi_operator.home.shortages import Shortages
from vdi_operator.home.snapshot import HomeSnapshot
from vdi_operator.kube.cache import Cache, Stored
from vdi_operator.kube.index import Index
from vdi_operator.kube.queue import WorkQueue
from vdi_operator.restic.repository import HomeIdentity
from vdi_operator.session.caches import Caches
from vdi_operator.workload.child import name_of_children
from vdi_operator.workload.restic_job import job_name
from vdi_operator.workload.restic_job_state import Job, JobPod


def _home_of(job_or_pod: Stored) -> Key:
    return Key(job_or_pod.meta.namespace, job_or_pod.meta.labels.get(HOME_LABEL, ""))


def key_of(identity: HomeIdentity) -> Key:
    """The key of the home's PVC, of its desktop's Pod and of its VDIHomeBackup."""
    return Key(identity.namespace, child_name(identity.session, identity.user))


class HomeCaches:
    def __init__(self, shared: Caches) -> None:
        self.shared = shared
        self.restores = Cache(RESTORES, Restore.read)
        self.jobs = Cache(JOBS, Job.read, TASK_LABEL)
        self.job_pods = Cache(PODS, JobPod.read, TASK_LABEL)
        self.own: list[Cache[Any]] = [self.restores, self.jobs, self.job_pods]
        self._pods_by_job = Index(self.job_pods, lambda pod: next(iter(pod.meta.owners), None))
        self._named_by_records = Index(shared.backups, lambda record: record.status.job_uid)
        self._named_by_restores = Index(self.restores, lambda restore: restore.status.job_uid)
        self._shortages = Shortages()
        shared.sessions.track(self._shortages.track)
        self._records_by_user = Index(
            shared.backups, lambda one: fold_case(one.spec.user) if one.spec else None
        )
        self._records_by_template = Index(shared.backups, lambda one: one.status.template)
        self._restores_by_uid = Index(self.restores, lambda restore: restore.meta.uid)
        self._unfinished_restores = Index(
            self.restores,
            lambda one: (
                Key(one.meta.namespace, one.spec.session) if one.spec and not one.status.outcome else None
            ),
        )

    def running(self, *tasks: str) -> int:
        """Counts only Jobs that a status names, because anyone who may create a Job can give it our label."""
        return sum(
            job.meta.uid in self._named_by_records or job.meta.uid in self._named_by_restores
            for job in self.jobs
            if job.task in tasks and not (job.ended or job.meta.deleting)
        )

    def session(self, key: Key) -> Session | None:
        found = self.shared.sessions.get(key)
        if isinstance(found, Session) and found.spec.persistence.enabled and not found.meta.deleting:
            return found
        return None

    def identity_of(self, key: Key, record: HomeBackup | None) -> HomeIdentity | None:
        """Whose home has this name. The name is derived from that, so a copy under another name is nobody's."""
        pvc = self.shared.pvcs.get(key)
        owner = (record.spec.session, record.spec.user) if record and record.spec else pvc and owner_of(pvc)
        return HomeIdentity(key.namespace, *owner) if owner and child_name(*owner) == key.name else None

    def snapshot(self, identity: HomeIdentity, restore: Restore | None = None) -> HomeSnapshot:
        shared, key = self.shared, key_of(identity)
        session = self.session(Key(identity.namespace, identity.session))
        if session and session.spec.user != identity.user:
            session = None
        record, pvc, lock = shared.backups.get(key), shared.pvcs.get(key), shared.lock_of(identity.user)
        template = shared.template(
            session.spec.template if session else (record and record.status.template) or ""
        )
        job = (restore and self.job_of(restore)) or self.jobs.get(Key(key.namespace, job_name(key.name)))
        # Someone is waiting for a restore, so that gives way only to their own desktop.
        own = self._shortages.of_session(Key(key.namespace, identity.session))
        shortages = [own, None if restore else self._shortages.latest_in(key.namespace)]
        return HomeSnapshot(
            identity=identity,
            session=session,
            template=template if isinstance(template, Template) else None,
            pvc=pvc if pvc and not pvc.meta.deleting and owner_of(pvc) == identity[1:] else None,
            desktop=shared.pods.get(key),
            held=bool(lock and lock.spec.hold),
            shortage_since=max(filter(None, shortages), default=None),
            job=job,
            job_pod=next(iter(self._pods_by_job[job.meta.uid]), None) if job else None,
        )

    def job_of(self, owner: Stored) -> Job | None:
        """Finds a Job by its owner, because the session that gave it its name may be gone."""
        return next((job for job in self.jobs if owner.meta.uid in job.meta.owners), None)

    def wants_backups(self, session: Session) -> bool:
        template = self.shared.template(session.spec.template)
        return isinstance(template, Template) and template.spec.persistence.backup is not None

    def on_change(self, homes: WorkQueue, restores: WorkQueue) -> None:
        shared = self.shared
        enqueue_home, resync_home, enqueue_restore = homes.add, homes.resync, restores.add

        def session_changed(
            session: Session | UnreadableSession | None, enqueue_home: Callable[[Key], None] = enqueue_home
        ) -> None:
            if not isinstance(session, Session):
                return
            for restore in self._unfinished_restores[session.meta.key]:
                enqueue_restore(restore.meta.key)
            # Most changes of a session concern no backup, and those must cost no reconcile.
            wants_backups = self.wants_backups(session)
            if wants_backups or len(shared.backups):
                home = Key(session.meta.namespace, name_of_children(session))
                if wants_backups or shared.backups.get(home):
                    enqueue_home(home)

        def home_changed(home: Key) -> None:
            if record := shared.backups.get(home):
                enqueue_home(home)
            if pvc := shared.pvcs.get(home) or record:
                session_changed(
                    shared.sessions.get(Key(home.namespace, pvc.meta.labels.get(SESSION_LABEL, "")))
                )

        def job_changed(job_or_pod: Stored) -> None:
            home = _home_of(job_or_pod)
            home_changed(home)
            job = self.jobs.get(Key(home.namespace, job_name(home.name)))
            for owner in (job or job_or_pod).meta.owners:
                for restore in self._restores_by_uid[owner]:
                    enqueue_restore(restore.meta.key)

        def quota_ran_out(namespace: str) -> None:
            for job in self.jobs:
                if job.meta.namespace == namespace:
                    enqueue_home(_home_of(job))

        def lock_changed(lock: Lock) -> None:
            for record in self._records_by_user[fold_case(lock.spec.user)]:
                home_changed(record.meta.key)

        def template_changed(template: Stored) -> None:
            for session in shared.sessions_naming(template.meta.name):
                session_changed(session, resync_home)
            for record in self._records_by_template[template.meta.name]:
                resync_home(record.meta.key)

        # `on_change` would miss the session reconciler's own writes, and those of the other planner here.
        shared.sessions.track(lambda old, new: session_changed(new or old))
        shared.pods.track(_either(lambda pod: home_changed(pod.meta.key)))
        shared.pvcs.track(_either(lambda pvc: home_changed(pvc.meta.key)))
        self._shortages.on_new = quota_ran_out
        self.jobs.track(_either(job_changed))
        self.job_pods.on_change(job_changed)
        shared.locks.on_change(lock_changed)
        shared.templates.on_change(template_changed)
        shared.backups.on_change(lambda record: enqueue_home(record.meta.key))
        self.restores.on_change(lambda restore: enqueue_restore(restore.meta.key))


def _either(listener: Callable[[Stored], None]) -> Callable[[Stored | None, Stored | None], None]:
    def tracker(old: Stored | None, new: Stored | None) -> None:
        if changed := new or old:
            listener(changed)

    return tracker
