"""Decides what to do about one home's backups. `plan_backups` is a pure function of a snapshot and the time.

A home is backed up at the first scheduled time after `status.changedSince`. That is set when one of
`CHANGE_CHECKS` applies, and cleared by a backup during which no desktop had the home. So a home that nobody uses
costs no Job and no write.
"""

from datetime import datetime
from typing import Any

from vdi_operator.api.home_backup import (
    MAX_REPOSITORIES,
    BackupFailure,
    HomeBackup,
    HomeBackupSpec,
    HomeBackupStatus,
)
from vdi_operator.api.names import BACKUP_ANNOTATION, MANAGED_BY_LABEL, PRODUCT, SESSION_LABEL, digest
from vdi_operator.api.resources import HOME_BACKUPS, JOBS
from vdi_operator.api.status import LastBackup
from vdi_operator.home.backup_status import describe
from vdi_operator.home.backup_times import OVERDUE_AFTER, retry_time, scheduled_after
from vdi_operator.home.job_checks import (
    delete_leftover,
    desktop_goes_first,
    job_is_in_desktops_way,
    result_of,
    resume,
)
from vdi_operator.home.snapshot import HomePlan, HomeSnapshot
from vdi_operator.kube.writes import Create, Delete, Patch, Write
from vdi_operator.policy.conditions import one_line
from vdi_operator.restic.errors import Fault
from vdi_operator.restic.job.task import BackupTask, EraseTask, JobResult
from vdi_operator.workload.restic_job import HOME_IN_USE_ANNOTATION, JobRequest
from vdi_operator.workload.restic_job_state import Job


def plan_backups(record: HomeBackup | None, home: HomeSnapshot, now: datetime) -> HomePlan:
    if record is None or record.spec is None:
        return HomePlan(write=None if record else _create_record(home))
    now, erases = now.replace(microsecond=0), record.spec.erase
    status = _follow_job(_note_use(record.status, home, now), home, now, erases=erases)
    if home.start_failure:
        status = _changed(_with_failure(status, home.start_failure, now), observed_request=_request(home))
    if erases:
        status = _changed(status, observed_request=_request(home))
    elif not _can_back_up(home):
        status = _changed(status, observed_request=_request(home), last_failure=None)
    if erases and status.observed_generation < record.meta.generation:
        status = _changed(status, last_failure=None)  # An erase does not wait out a failed backup's pause.

    job, request = home.job_with(status.job_uid), _job_to_start(status, home, erases=erases)
    start_at = None if job or not request else _start_time(status, home, now, erases=erases)
    write = _write(record, status, home, job)
    starts = start_at is not None and start_at <= now and home.job is None
    due = _due_time(status, home)
    return HomePlan(
        status=describe(status, record, home, due, now),
        write=write,
        start=request if starts else None,
        deadline=min(
            (time for time in (start_at, due and due + OVERDUE_AFTER) if time and time > now), default=None
        ),
        read_live=isinstance(write, Delete) or record.status.job_uid not in (None, status.job_uid),
    )


def _create_record(home: HomeSnapshot) -> Create | None:
    if not (home.session and home.pvc and home.policy):
        return None
    namespace, session, user = home.identity
    labels = {MANAGED_BY_LABEL: PRODUCT, SESSION_LABEL: session}
    metadata = {"namespace": namespace, "name": home.pvc.meta.name, "labels": labels}
    return Create(
        HOME_BACKUPS, {"metadata": metadata, "spec": HomeBackupSpec(session=session, user=user).to_json()}
    )


def _changed(status: HomeBackupStatus, **fields: Any) -> HomeBackupStatus:
    return status.model_copy(update=fields)


def _can_back_up(home: HomeSnapshot) -> bool:
    """A PVC that is not bound has never held a file."""
    return bool(home.policy and home.pvc and home.pvc.phase == "Bound")


def _request(home: HomeSnapshot) -> str | None:
    value = home.session.meta.annotations.get(BACKUP_ANNOTATION) if home.session else None
    return digest(value) if value else None


def _note_use(status: HomeBackupStatus, home: HomeSnapshot, now: datetime) -> HomeBackupStatus:
    if home.session:
        status = _changed(status, template=home.session.spec.template)
    if home.policy and status.observed_generation < 0:
        # A record that is new, or has lost its status, may be that of a home with backups from before.
        status = _changed(status, repository_secrets=(home.policy.repository_secret,))
    if home.pvc is None:
        since = status.home_missing_since or now
        return _changed(status, changed_since=None, claim_uid=None, home_missing_since=since)
    status = _changed(status, home_missing_since=None)
    if any(check(status, home) for check in CHANGE_CHECKS):
        return _changed(status, changed_since=status.changed_since or now, claim_uid=home.pvc.meta.uid)
    return status


def home_is_in_use(status: HomeBackupStatus, home: HomeSnapshot) -> bool:
    return home.desktop is not None or (home.job is not None and home.job.task == "restore")


def volume_is_new(status: HomeBackupStatus, home: HomeSnapshot) -> bool:
    return home.pvc is not None and home.pvc.meta.uid != status.claim_uid


def repository_is_new(status: HomeBackupStatus, home: HomeSnapshot) -> bool:
    return home.policy is not None and status.repository_secrets[-1:] != (home.policy.repository_secret,)


def home_was_used_unseen(status: HomeBackupStatus, home: HomeSnapshot) -> bool:
    """As it can be while an earlier release runs, after a rollback."""
    last_used = home.pvc and home.pvc.last_used
    return bool(last_used and status.last_backup and last_used > status.last_backup.time)


CHANGE_CHECKS = (home_is_in_use, volume_is_new, repository_is_new, home_was_used_unseen)


def _follow_job(
    status: HomeBackupStatus, home: HomeSnapshot, now: datetime, *, erases: bool
) -> HomeBackupStatus:
    """Names a new Job in the status, or takes an old one out. One that is no longer named gets deleted."""
    if created := home.job_with(home.created_job_uid):
        latest = created.repository_secret
        secrets = [*(name for name in status.repository_secrets if name != latest), latest]
        return _changed(
            status, job_uid=created.meta.uid, repository_secrets=tuple(secrets)[-MAX_REPOSITORIES:]
        )
    if status.job_uid is None:
        return status
    job, ended = home.job_with(status.job_uid), _changed(status, job_uid=None)
    if result := result_of(home, job, now):
        return _with_result(ended, home, job, result, now)
    return ended if job and _must_be_cancelled(home, job, erases=erases) else status


def _must_be_cancelled(home: HomeSnapshot, job: Job, *, erases: bool) -> bool:
    if (home.held and job.deletes_backups) or erases != (job.task == "erase"):
        return True
    # The Job's Pod would keep a deleted PVC in existence, and its desktop from getting a new one.
    return not erases and (home.pvc is None or job_is_in_desktops_way(home, job))


def _with_result(
    status: HomeBackupStatus, home: HomeSnapshot, job: Job | None, result: JobResult, now: datetime
) -> HomeBackupStatus:
    if job and job.answers:
        status = _changed(status, observed_request=job.answers)
    if job and job.task == "backup" and (result.time or not result.fault):
        status = _changed(
            status, changed_since=job.meta.created if job.home_was_in_use or home.desktop else None
        )
    if result.time:
        warning = one_line(result.message) if result.unreadable and not result.fault else None
        status = _changed(status, last_backup=LastBackup(time=result.time, size=result.size, warning=warning))
    if job and job.task == "erase" and not result.fault:
        others = tuple(name for name in status.repository_secrets if name != job.repository_secret)
        status = _changed(status, repository_secrets=others)
    return _with_failure(status, result, now) if result.fault else _changed(status, last_failure=None)


def _with_failure(status: HomeBackupStatus, result: JobResult, now: datetime) -> HomeBackupStatus:
    count = status.last_failure.count + 1 if status.last_failure else 1
    failure = BackupFailure(reason=str(result.fault), message=one_line(result.message), time=now, count=count)
    return _changed(status, last_failure=failure)


def _due_time(status: HomeBackupStatus, home: HomeSnapshot) -> datetime | None:
    if home.policy and status.changed_since and _can_back_up(home):
        return scheduled_after(home.policy, status.changed_since)
    return None


def _start_time(
    status: HomeBackupStatus, home: HomeSnapshot, now: datetime, *, erases: bool
) -> datetime | None:
    # After a backup whose retention failed, the next scheduled one is soon enough.
    failure = status.last_failure
    retry = retry_time(failure) if failure and failure.reason != Fault.RETENTION_FAILED else None
    if erases:
        return retry or now
    time = now if _request(home) not in (None, status.observed_request) else retry or _due_time(status, home)
    return time and max(time, desktop_goes_first(home, now) or time)


def _job_to_start(status: HomeBackupStatus, home: HomeSnapshot, *, erases: bool) -> JobRequest | None:
    """The next Job, whether or not it is due."""
    if erases:
        if home.held or not status.repository_secrets:
            return None
        secret = status.repository_secrets[0]
        return JobRequest(
            home=home.identity, task=EraseTask(), repository_secret=secret, template=home.template_spec
        )
    if not (home.policy and home.pvc and _can_back_up(home)):
        return None
    return JobRequest(
        home=home.identity,
        task=BackupTask(volume=home.pvc.meta.uid, keep=None if home.held else home.policy.keep.model_dump()),
        repository_secret=home.policy.repository_secret,
        template=home.template_spec,
        node=home.desktop.node if home.desktop else None,
        answers=_request(home),
    )


def _write(record: HomeBackup, status: HomeBackupStatus, home: HomeSnapshot, job: Job | None) -> Write | None:
    if job is None:
        # Without a template the record has lost its status, and with it the knowledge of where the backups are.
        is_erased = record.spec and record.spec.erase and status.template and not status.repository_secrets
        forget = Delete(HOME_BACKUPS, record.meta, if_unchanged=True) if is_erased and not home.held else None
        return delete_leftover(home.job, record.meta) or forget
    if home.desktop and not job.home_was_in_use:
        annotations = {**job.meta.annotations, HOME_IN_USE_ANNOTATION: "true"}
        return Patch(JOBS, job.meta, {"/metadata/annotations": annotations})
    return resume(job)
