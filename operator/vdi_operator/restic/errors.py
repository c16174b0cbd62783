"""How a backup, a restore or a listing fails."""

from enum import StrEnum


class Fault(StrEnum):
    """The reasons of a failed backup or restore. They are public, and docs/backups.md explains each."""

    INVALID_REPOSITORY_SECRET = "InvalidRepositorySecret"
    REPOSITORY_UNREACHABLE = "RepositoryUnreachable"
    REPOSITORY_FULL = "RepositoryFull"
    REPOSITORY_NOT_WRITABLE = "RepositoryNotWritable"
    REPOSITORY_LOCKED = "RepositoryLocked"
    ACCESS_DENIED = "AccessDenied"
    WRONG_PASSWORD = "WrongPassword"
    RESTIC_FAILED = "ResticFailed"
    RETENTION_FAILED = "RetentionFailed"
    JOB_CANNOT_START = "JobCannotStart"
    INTERRUPTED = "Interrupted"

    # Only a restore fails for these.
    SESSION_NOT_FOUND = "SessionNotFound"
    NO_BACKUP = "NoBackup"
    PATH_NOT_FOUND = "PathNotFound"
    HOME_FULL = "HomeFull"
    HOME_NOT_WRITABLE = "HomeNotWritable"
    DESKTOP_NOT_STOPPED = "DesktopNotStopped"
    DATA_HELD = "DataHeld"


class BackupError(Exception):
    """Its message is fit for a status, and holds no credential."""

    def __init__(self, fault: Fault, message: str) -> None:
        super().__init__(message)
        self.fault = fault


class NoRepository(BackupError):
    """The storage answers, and has no repository for this home."""

    def __init__(self) -> None:
        super().__init__(Fault.NO_BACKUP, "This home has no backups.")
