"""The reasons that a status can give, and the values that carry a reason together with its message."""

from dataclasses import dataclass
from enum import StrEnum


class Reason(StrEnum):
    """Every value of `status.reason`. They are public, and docs/troubleshooting.md explains each."""

    # An ordinary life: starting, running and stopping.
    STARTING = "Starting"
    SLOW_START = "SlowStart"
    DESKTOP_READY = "DesktopReady"
    BUSY = "Busy"
    STOPPING = "Stopping"
    REQUESTED = "Requested"
    STOPPED = "Stopped"
    LOGGED_OUT = "LoggedOut"
    IDLE = "Idle"
    TIMED_OUT = "TimedOut"
    EXPIRED = "Expired"
    LOCKED = "Locked"
    DELETING = "Deleting"
    POOL_READY = "PoolReady"
    PULLING = "Pulling"
    CHECKPOINTING = "Checkpointing"

    # Problems that usually pass by themselves.
    UNSCHEDULABLE = "Unschedulable"
    HOME_NOT_BOUND = "HomeNotBound"
    HOME_TERMINATING = "HomeTerminating"
    QUOTA_EXCEEDED = "QuotaExceeded"
    WAITING_FOR_PREDECESSOR = "WaitingForPredecessor"
    USER_LIMIT_REACHED = "UserLimitReached"
    RESTARTING = "Restarting"
    NODE_UNREACHABLE = "NodeUnreachable"
    HELD_BY_FINALIZER = "HeldByFinalizer"
    API_ERROR = "APIError"

    # Problems that someone has to correct.
    TEMPLATE_NOT_FOUND = "TemplateNotFound"
    TEMPLATE_NOT_OFFERED = "TemplateNotOffered"
    INVALID_TEMPLATE = "InvalidTemplate"
    INVALID_SESSION = "InvalidSession"
    INVALID_POOL = "InvalidPool"
    RESOURCES_EXCEED_TEMPLATE = "ResourcesExceedTemplate"
    LIMIT_EXCEEDS_TEMPLATE = "LimitExceedsTemplate"
    INVALID_SCHEDULE = "InvalidSchedule"
    UNKNOWN_TIME_ZONE = "UnknownTimeZone"
    ADMISSION_DENIED = "AdmissionDenied"
    NAME_CONFLICT = "NameConflict"
    IMAGE_PULL_FAILED = "ImagePullFailed"
    CONTAINER_ERROR = "ContainerError"
    POD_REJECTED = "PodRejected"
    CRASH_LOOP = "CrashLoop"
    START_TIMEOUT = "StartTimeout"
    PASSWORD_KEY_DAMAGED = "PasswordKeyDamaged"
    PASSWORD_KEY_LOST = "PasswordKeyLost"
    HOME_CANNOT_GROW = "HomeCannotGrow"
    HOME_CANNOT_SHRINK = "HomeCannotShrink"
    SHARE_NOT_ALLOWED = "ShareNotAllowed"
    CANNOT_HIBERNATE = "CannotHibernate"
    CHECKPOINT_FAILED = "CheckpointFailed"

    # The reasons of `status.lastStart`, which says whether a start restored a checkpoint.
    RESTORED = "Restored"
    NO_CHECKPOINT = "NoCheckpoint"
    CHECKPOINT_MISSING = "CheckpointMissing"
    CHECKPOINT_DAMAGED = "CheckpointDamaged"
    CHECKPOINT_MISMATCH = "CheckpointMismatch"
    RESTORE_FAILED = "RestoreFailed"


@dataclass(frozen=True, slots=True)
class Cause:
    """What a condition says: one CamelCase word for programs, and a message for people."""

    reason: str
    message: str


@dataclass(frozen=True, slots=True)
class Problem(Cause):
    """Something that keeps a session or a pool from matching its spec."""

    stalled: bool
    """True if someone has to act. False if the problem is expected to pass by itself."""


def waiting(reason: Reason, message: str) -> Problem:
    """A problem that is expected to pass by itself. Status reports it in the Reconciling condition."""
    return Problem(reason, message, stalled=False)


def stalled(reason: Reason, message: str) -> Problem:
    """A problem that someone has to correct. Status reports it in the Stalled condition."""
    return Problem(reason, message, stalled=True)
