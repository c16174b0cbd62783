"""Sets the reason, message and conditions of a VDIHomeBackup."""

from datetime import datetime

from vdi_operator.api.home_backup import HomeBackup, HomeBackupStatus
from vdi_operator.home.backup_times import OVERDUE_AFTER, scheduled_after
from vdi_operator.home.job_checks import progress_of
from vdi_operator.home.snapshot import HomeSnapshot
from vdi_operator.policy.conditions import one_line, true_conditions
from vdi_operator.policy.formatting import format_time
from vdi_operator.policy.problem import Cause, Reason
from vdi_operator.restic.errors import Fault


def describe(
    status: HomeBackupStatus, record: HomeBackup, home: HomeSnapshot, due: datetime | None, now: datetime
) -> HomeBackupStatus:
    failure, overdue = status.last_failure, _overdue(due, now)
    failed = Cause(failure.reason, failure.message) if failure else None
    erases = record.spec is not None and record.spec.erase
    failed = failed or (
        _unknown_repository(status)
        if erases
        else _invalid_schedule(home, now) or _missing_template(status, home)
    )
    headline = (
        _activity(status, home, erases=erases) or failed or overdue or _rest(status, home, due, erases=erases)
    )
    causes = {"BackupFailed": failed, "BackupOverdue": overdue}
    return status.model_copy(
        update={
            "observed_generation": record.meta.generation,
            "reason": str(headline.reason),
            "message": one_line(headline.message),
            "conditions": true_conditions(status.conditions, record.meta, now, causes),
        }
    )


def _overdue(due: datetime | None, now: datetime) -> Cause | None:
    if due is None or now < due + OVERDUE_AFTER:
        return None
    return Cause("Overdue", f"The backup that was due at {format_time(due)} has not been made.")


def _invalid_schedule(home: HomeSnapshot, now: datetime) -> Cause | None:
    if not (home.policy and home.pvc) or scheduled_after(home.policy, now):
        return None
    message = f'The template\'s persistence.backup.schedule "{home.policy.schedule}" never comes. Correct it.'
    return Cause(Reason.INVALID_SCHEDULE, message)


def _missing_template(status: HomeBackupStatus, home: HomeSnapshot) -> Cause | None:
    if home.template or not status.changed_since:
        return None
    message = f'The home has changes that no backup holds, and its template "{status.template}" is missing or invalid.'
    return Cause(Reason.TEMPLATE_NOT_FOUND, message)


def _unknown_repository(status: HomeBackupStatus) -> Cause | None:
    if status.template:
        return None
    message = (
        "This record does not say where the backups are. Delete them from the bucket, and then delete it."
    )
    return Cause(Fault.INVALID_REPOSITORY_SECRET, message)


def _activity(status: HomeBackupStatus, home: HomeSnapshot, *, erases: bool) -> Cause | None:
    if erases and home.held:
        return Cause(
            Fault.DATA_HELD, "A VDIUserLock holds this user's data. It is erased once the hold is lifted."
        )
    if not (job := home.job_with(status.job_uid)):
        return None
    return Cause("Erasing" if erases else "BackingUp", progress_of(home, job))


def _rest(status: HomeBackupStatus, home: HomeSnapshot, due: datetime | None, *, erases: bool) -> Cause:
    if erases:
        return Cause("Erasing", "The backups are about to be erased.")
    if home.pvc is None:
        return Cause(
            "HomeMissing", 'The home is gone. Its backups stay until "kubectl vdi purge" erases them.'
        )
    if home.policy is None:
        message = f'Template "{status.template}" makes no backups here. Those that were made stay.'
        return Cause("NotConfigured", message)
    if (last := status.last_backup) and last.time < home.pvc.meta.created:
        message = f"The home has a new volume. The earlier one's last backup is of {format_time(last.time)}."
        return Cause("VolumeReplaced", message)
    if due:
        return Cause("Scheduled", f"The next backup is due at {format_time(due)}.")
    if status.last_backup is None:
        return Cause("HomeEmpty", "The home has no files to back up.")
    return Cause("UpToDate", "The home has not been used since its last backup.")
