"""Should this desktop run? Every reason for stopping one is decided here."""

from dataclasses import dataclass

from vdi_operator.api.names import RESTART_ANNOTATION, WAKE_ANNOTATION, digest
from vdi_operator.api.session import Session, State
from vdi_operator.rules.problem import Reason


@dataclass(frozen=True, slots=True)
class Verdict:
    stop: str | None
    """Why it should not run, or None if it should."""

    # What status must remember for the next verdict.
    stopped_by: str | None
    observed_wake: str | None


def awaits_operator(session: Session) -> bool:
    """Whether something has been asked for that its status does not reflect yet."""
    status, restart = session.status, session.meta.annotations.get(RESTART_ANNOTATION)
    return (
        status.observed_generation < session.meta.generation
        or _wake(session) != status.observed_wake
        or (restart is not None and restart == status.pod_uid)
    )


def _wake(session: Session) -> str | None:
    annotation = session.meta.annotations.get(WAKE_ANNOTATION)
    # Removing the annotation, as a GitOps tool may, is no wake.
    return digest(annotation) if annotation else session.status.observed_wake


def should_run(session: Session, *, logged_out: bool) -> Verdict:
    """`logged_out` is for a log-out that status does not hold yet."""
    status, wake = session.status, _wake(session)
    if session.spec.state is State.SUSPENDED:
        # Forgetting the stop here is what makes the change back to Running a wake.
        return Verdict(Reason.REQUESTED, None, wake)
    # Two edits that we never saw apart may have been Suspended and then Running.
    toggled = status.stopped_by is not None and session.meta.generation - status.observed_generation >= 2
    if toggled or wake != status.observed_wake:
        return Verdict(None, None, wake)
    stopped_by = Reason.LOGGED_OUT if logged_out else status.stopped_by
    return Verdict(stopped_by, stopped_by, wake)
