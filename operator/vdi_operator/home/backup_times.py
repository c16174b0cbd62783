"""When a home's next backup is due."""

from datetime import UTC, datetime, timedelta

from cronsim import CronSim, CronSimError

from vdi_operator.api.backup_policy import BackupPolicy
from vdi_operator.api.home_backup import BackupFailure

OVERDUE_AFTER = timedelta(hours=12)
"""All homes of a template are due at once, and take turns, so a backup may rightly come hours after its time."""

_FIRST_RETRY = timedelta(minutes=1)
_LONGEST_RETRY = timedelta(hours=1)


def scheduled_after(policy: BackupPolicy, time: datetime) -> datetime | None:
    """None for a schedule that the CRD accepts and that matches no date, such as 31 February."""
    try:
        return next(CronSim(policy.schedule, time.astimezone(UTC)), None)
    except CronSimError:
        return None


def retry_time(failure: BackupFailure) -> datetime:
    pause: timedelta = _FIRST_RETRY * 2 ** min(failure.count - 1, 10)
    return failure.time + min(pause, _LONGEST_RETRY)
