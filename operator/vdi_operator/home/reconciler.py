"""Carries out the plans for VDIHomeBackups and VDIRestores.

As for a session, one reconcile is a loop of planning and applying, and the replies go straight into the caches.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Generic, TypeVar

from vdi_operator.api.home_backup import HomeBackup
from vdi_operator.api.meta import Key
from vdi_operator.api.resources import JOBS
from vdi_operator.api.restore import Restore
from vdi_operator.home.backup_plan import plan_backups
from vdi_operator.home.caches import HomeCaches
from vdi_operator.home.job_checks import EVENT_POLL_INTERVAL, delete_leftover, is_starting
from vdi_operator.home.jobs import JobStarter
from vdi_operator.home.restore_plan import plan_restore
from vdi_operator.home.slots import Slots
from vdi_operator.home.snapshot import HomePlan, HomeSnapshot
from vdi_operator.kube.apply import apply_write, is_conflict, write_status
from vdi_operator.kube.cache import Cache
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import ApiError
from vdi_operator.kube.events import Warnings
from vdi_operator.kube.queue import Result
from vdi_operator.kube.writes import Write
from vdi_operator.restic.errors import BackupError
from vdi_operator.restic.job.task import JobResult
from vdi_operator.restic.repository import HomeIdentity
from vdi_operator.workload.child import owner_reference
from vdi_operator.workload.restic_job import JobRequest

log = logging.getLogger(__name__)

_MAX_ROUNDS = 16

T = TypeVar("T", bound=HomeBackup | Restore)


@dataclass(slots=True)
class _Learned:
    """What one reconcile knows beyond the caches."""

    has_read_live: bool = False
    job_warning: str | None = None
    created_job_uid: str | None = None
    start_failure: JobResult | None = None


class _Reconciler(ABC, Generic[T]):
    _tasks: tuple[str, ...]
    """The kinds of Job that share this reconciler's slots."""

    def __init__(
        self,
        client: Client,
        caches: HomeCaches,
        jobs: JobStarter,
        max_running: int,
        enqueue: Callable[[Key], None],
    ) -> None:
        self._client = client
        self._warnings = Warnings(client)
        self._caches = caches
        self._jobs = jobs
        self._slots = Slots(max_running, lambda: caches.running(*self._tasks), enqueue)
        caches.jobs.track(lambda old, new: self._slots.wake())

    @property
    @abstractmethod
    def _cache(self) -> Cache[T]: ...

    @abstractmethod
    def _observe(self, key: Key, owner: T | None) -> HomeSnapshot | None: ...

    @abstractmethod
    def _plan(self, owner: T | None, home: HomeSnapshot, now: datetime) -> HomePlan: ...

    async def reconcile(self, key: Key) -> Result:
        learned, keeps_its_turn = _Learned(), False
        try:
            await self._read_warning(key, learned)
            for _ in range(_MAX_ROUNDS):
                owner, now = self._cache.get(key), datetime.now(UTC)
                if owner and owner.meta.deleting:
                    # The garbage collector would wait for the owner's finalizers, and anyone may add one.
                    if leftover := delete_leftover(self._caches.job_of(owner), owner.meta):
                        await self._write(leftover)
                    return Result()
                if (home := self._observe(key, owner)) is None:
                    return Result()
                planned = self._plan(owner, _with(home, learned), now)
                status = planned.status if owner and planned.status != owner.status else None
                if planned.read_live and not learned.has_read_live:
                    await self._read_live(key, home, learned)
                elif owner and status:
                    if written := await write_status(self._client, self._cache.resource, owner.meta, status):
                        self._cache.put(written)
                        self._log_change(owner, self._cache.read(written))
                        learned.created_job_uid = learned.start_failure = None
                    else:
                        await self._jobs.read_live(self._cache, key)
                elif planned.write:
                    await self._write(planned.write)
                elif owner and planned.start:
                    if keeps_its_turn := not await self._start(owner, home, planned.start, learned):
                        return Result(deadline=planned.deadline)
                else:
                    poll = now + EVENT_POLL_INTERVAL if is_starting(home) else None
                    return Result(deadline=min(filter(None, (planned.deadline, poll)), default=None))
            return Result(retry=True)
        finally:
            if not keeps_its_turn:
                self._slots.release(key)

    async def _read_warning(self, key: Key, learned: _Learned) -> None:
        owner = self._cache.get(key)
        home = self._observe(key, owner) if owner and owner.status.job_uid else None
        job = home.job if home and is_starting(home) else None
        if home and job and datetime.now(UTC) >= job.meta.created + EVENT_POLL_INTERVAL:
            learned.job_warning = await self._warnings.latest((home.job_pod or job).meta)

    async def _read_live(self, key: Key, home: HomeSnapshot, learned: _Learned) -> None:
        await self._jobs.read_live(self._cache, key)
        await self._jobs.refresh(home)
        learned.has_read_live = True

    async def _start(self, owner: T, home: HomeSnapshot, request: JobRequest, learned: _Learned) -> bool:
        """Returns False if the Job has to wait for a slot. Otherwise the caller plans again."""
        key = owner.meta.key
        is_awaited = isinstance(owner, HomeBackup) and request.answers not in (
            None,
            owner.status.observed_request,
        )
        if not self._slots.reserve(key, awaited=is_awaited or request.task.kind != "backup"):
            return False
        await self._read_live(key, home, learned)
        fresh = self._observe(key, owner) if self._cache.get(key) is owner else None
        if fresh and self._plan(owner, fresh, datetime.now(UTC)).start == request:
            try:
                reference = owner_reference(owner.meta, self._cache.resource)
                learned.created_job_uid = await self._jobs.start(request, reference)
            except BackupError as error:
                learned.start_failure = JobResult(fault=error.fault, message=str(error))
        return True

    async def _write(self, write: Write) -> None:
        cache = self._caches.jobs if write.resource is JOBS else self._cache
        try:
            reply = await apply_write(self._client, write)
        except ApiError as error:
            if not is_conflict(error, write):
                raise
            reply = {}
        if reply.get("kind") == write.resource.kind:
            cache.put(reply)
        else:
            await self._jobs.read_live(cache, write.key)

    def _log_change(self, before: T, after: T) -> None:
        if before.status.reason != after.status.reason:
            extra = {self._cache.resource.kind: str(after.meta.key)}
            log.info("%s: %s", after.status.reason, after.status.message, extra=extra)


def _with(home: HomeSnapshot, learned: _Learned) -> HomeSnapshot:
    return replace(
        home,
        job_warning=learned.job_warning,
        created_job_uid=learned.created_job_uid,
        start_failure=learned.start_failure,
    )


class BackupReconciler(_Reconciler[HomeBackup]):
    """Its keys are the names of homes' PVCs."""

    _tasks = ("backup", "erase")

    @property
    def _cache(self) -> Cache[HomeBackup]:
        return self._caches.shared.backups

    def _observe(self, key: Key, owner: HomeBackup | None) -> HomeSnapshot | None:
        identity = self._caches.identity_of(key, owner)
        return self._caches.snapshot(identity) if identity else None

    def _plan(self, owner: HomeBackup | None, home: HomeSnapshot, now: datetime) -> HomePlan:
        return plan_backups(owner, home, now)


class RestoreReconciler(_Reconciler[Restore]):
    """Restores have slots of their own, so that a person does not wait behind the night's backups."""

    _tasks = ("restore",)

    @property
    def _cache(self) -> Cache[Restore]:
        return self._caches.restores

    def _observe(self, key: Key, owner: Restore | None) -> HomeSnapshot | None:
        if owner is None or owner.spec is None:
            return None
        session = self._caches.session(Key(key.namespace, owner.spec.session))
        identity = HomeIdentity(key.namespace, owner.spec.session, session.spec.user if session else "")
        return self._caches.snapshot(identity, owner)

    def _plan(self, owner: Restore | None, home: HomeSnapshot, now: datetime) -> HomePlan:
        return plan_restore(owner, home, now) if owner else HomePlan()
