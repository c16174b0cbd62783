"""The one word with which the portal sums up a session. Overview counts and searches by it."""

from vdi_operator.api.session import Session
from vdi_operator.api.status import Phase
from vdi_operator.policy.problem import Reason
from vdi_operator.policy.record import awaits_operator

_STOPPED = (Phase.SUSPENDED, Phase.HIBERNATED, Phase.EXPIRED)
_POD_IS_LEFT = (Reason.STOPPING, Reason.NODE_UNREACHABLE, Reason.HELD_BY_FINALIZER)


def is_settled(session: Session) -> bool:
    """False while the session is on its way to another phase."""
    status = session.status
    return (
        not awaits_operator(session)
        and status.reason != Reason.CHECKPOINTING
        and (status.phase is Phase.RUNNING or not status.condition("Reconciling"))
    )


def display_status(session: Session, *, locked: bool) -> str:
    phase, reason = session.status.phase or Phase.PENDING, session.status.reason
    if phase is Phase.TERMINATING:
        return "Deleting"
    if reason == Reason.CHECKPOINTING:
        return "Hibernating"
    if phase is Phase.RUNNING:
        return "Running"
    if phase not in _STOPPED and session.status.condition("Stalled"):
        return "Stuck"
    if phase in _STOPPED and reason in _POD_IS_LEFT:
        return "Stopping"
    if locked:
        return "Locked"
    if phase is Phase.PENDING and reason:
        return "Waiting"
    if phase in (Phase.PENDING, Phase.CREATING) or not is_settled(session):
        return "Starting"
    return "Stopped" if phase is Phase.SUSPENDED and reason == Reason.STOPPED else phase.value
