"""What the operator remembers about a session from one reconcile to the next.

The operator keeps nothing in memory that a restart would lose. What it must remember is stored in the session's
status, and `RunRecord` is the part of the status that the decision to run depends on.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

from vdi_operator.api.names import RESTART_ANNOTATION, WAKE_ANNOTATION, digest
from vdi_operator.api.session import Session
from vdi_operator.api.status import SessionStatus
from vdi_operator.policy.stop_request import has_new_stop

TEMPORARY_WAKE = "temporary:"
"""The prefix of a wake whose writer stops the desktop again. See `actions/temporary_start.py`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RunRecord:
    """Each field is stored in the status field of the same name."""

    stopped_by: str | None
    """The reason that keeps the desktop stopped until it is woken, although `spec.state` is Running."""

    # The requests that the operator has already acted on. Each counts once, however often it is seen.
    observed_wake: str | None
    observed_stops: tuple[str, ...] | None
    observed_activity: str | None
    last_activity_time: datetime | None
    last_busy_time: datetime | None
    last_schedule_time: datetime | None

    # The deadlines that the person has been told. A stop never comes earlier without a new warning.
    expires_at: datetime | None
    times_out_at: datetime | None
    stops_at: datetime | None

    @classmethod
    def read(cls, status: SessionStatus) -> Self:
        return cls(**{name: getattr(status, name) for name in cls.__slots__})

    def status_fields(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.__slots__}


def annotation_digest(session: Session, annotation: str, recorded: str | None) -> str | None:
    """The digest to record for a wake or activity annotation. It differs from `recorded` for a new request.

    Removing the annotation, as a GitOps tool may, is not a request.
    """
    value = session.meta.annotations.get(annotation)
    return digest(value) if value else recorded


def restart_is_requested(session: Session, pod_uid: str | None) -> bool:
    """True if the restart annotation names that Pod. A restart happens once, because the next Pod has a new UID."""
    return pod_uid is not None and session.meta.annotations.get(RESTART_ANNOTATION) == pod_uid


def is_started_temporarily(session: Session) -> bool:
    return session.meta.annotations.get(WAKE_ANNOTATION, "").startswith(TEMPORARY_WAKE)


def awaits_operator(session: Session) -> bool:
    """True if an edit, a wake, a stop or a restart has been requested that the status does not reflect yet."""
    status = session.status
    return (
        status.observed_generation < session.meta.generation
        or annotation_digest(session, WAKE_ANNOTATION, status.observed_wake) != status.observed_wake
        or has_new_stop(session)
        or restart_is_requested(session, status.pod_uid)
    )
