"""Says how backups and restores stand, in words for someone who has only a browser."""

from vdi_operator.api.session import Session
from vdi_operator.gateway.api.backup_access import home_path, may_use_backups, names_may_leave, source_of
from vdi_operator.gateway.api.models import BackupSummary
from vdi_operator.gateway.lister import Lister
from vdi_operator.policy.access import Grant
from vdi_operator.restic.errors import Fault

_TELL = "Tell your administrator."
_TRY_AGAIN = "Try again later, and tell your administrator if it lasts."

FAULTS = {
    Fault.INVALID_REPOSITORY_SECRET: f"The backup storage is not set up correctly. {_TELL}",
    Fault.REPOSITORY_UNREACHABLE: f"The backup storage cannot be reached. {_TRY_AGAIN}",
    Fault.REPOSITORY_FULL: f"The backup storage is full. {_TELL}",
    Fault.REPOSITORY_NOT_WRITABLE: f"The backup storage takes no more data. {_TELL}",
    Fault.REPOSITORY_LOCKED: f"The backups are in use by another program. {_TRY_AGAIN}",
    Fault.ACCESS_DENIED: f"The backup storage refuses access. {_TELL}",
    Fault.WRONG_PASSWORD: f"The backups cannot be opened with the password that is set up. {_TELL}",
    Fault.RESTIC_FAILED: f"The backup program failed. {_TRY_AGAIN}",
    Fault.RETENTION_FAILED: f"Old backups could not be removed. {_TELL}",
    Fault.JOB_CANNOT_START: f"The cluster could not start the backup program. {_TRY_AGAIN}",
    Fault.INTERRUPTED: "It was interrupted before it had finished. Try again.",
    Fault.SESSION_NOT_FOUND: "The desktop was deleted or changed meanwhile.",
    Fault.NO_BACKUP: "There is no backup from that time. Choose another.",
    Fault.PATH_NOT_FOUND: "That backup has no such file or folder. Check its spelling and capital letters, or"
    " choose another backup.",
    Fault.HOME_FULL: "There is not enough room in the home. Delete some files, enlarge the home in Settings, or"
    " restore less.",
    Fault.HOME_NOT_WRITABLE: 'The files could not be written. If the home has something named "Restored" that is'
    " not a folder you can write to, rename it and try again.",
    Fault.DESKTOP_NOT_STOPPED: "Replacing files needs the desktop to stay suspended. Suspend it, and try again.",
    Fault.DATA_HELD: "This home's data is on hold, so none of its files may be replaced.",
}


def explain_fault(reason: str | None) -> str:
    """A later release of the operator may give a reason that this one does not know."""
    return next((words for fault, words in FAULTS.items() if fault == reason), f"It failed. {_TRY_AGAIN}")


def backup_summary(lister: Lister, session: Session, grant: Grant) -> BackupSummary | None:
    last, enabled = session.status.last_backup, source_of(lister, session) is not None
    if not (may_use_backups(grant) and session.spec.persistence.enabled and (enabled or last)):
        return None
    problem, detail = _problem(lister, session) if enabled else ("Its template makes no more backups.", None)
    return BackupSummary(
        last_time=last.time if last else None,
        problem=problem,
        technical_detail=detail,
        home_path=home_path(lister, session),
        can_restore=enabled,
        can_browse=enabled and names_may_leave(lister, session),
    )


def _problem(lister: Lister, session: Session) -> tuple[str | None, str | None]:
    status = session.status
    # After RetentionFailed the backup was made, and nothing of the person's is at risk.
    if (failed := status.condition("BackupFailed")) and failed.reason != Fault.RETENTION_FAILED:
        words = "The latest backup failed, so recent changes are not backed up."
        return f"{words} If this lasts, tell your administrator.", failed.message
    if overdue := status.condition("BackupOverdue"):
        return f"A backup is overdue, so recent changes are not backed up. {_TELL}", overdue.message
    if (
        status.last_backup
        and (home := lister.home_of(session))
        and status.last_backup.time < home.meta.created
    ):
        return (
            "This home is new. The files of the one that it replaced can be restored from its backups.",
            None,
        )
    if status.last_backup and status.last_backup.warning:
        words = "The last backup left out files that could not be read. Check that you can open all of yours."
        return words, status.last_backup.warning
    return None, None
