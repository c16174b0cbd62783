"""Since when a home has certainly not been used. `vdi purge --unused-for` deletes by this, so it errs towards "later".

The time at which a desktop last stopped is not enough. A home that was never used has none, nor has one that is
older than that record, and a run goes unrecorded if it ends while the operator is down. So there is always a
second witness: the session's status while there is a session, and afterwards the annotation `unused-since`, into
which the operator copies what that status said.
"""

from datetime import datetime

from vdi_operator.api.session import Session, UnreadableSession
from vdi_operator.api.status import STOPPED_PHASES
from vdi_operator.policy.record import awaits_operator


def is_stopped(session: Session | UnreadableSession) -> bool:
    """True if the session has no desktop, and nobody has asked for one."""
    status = session.status
    if not isinstance(session, Session) or status.pod_name:
        return False
    return session.meta.deleting is not None or (
        status.phase in STOPPED_PHASES and not awaits_operator(session)
    )


def last_sign_of_use(session: Session | UnreadableSession) -> datetime:
    """The latest of when a session was created, was woken, and had a desktop that was ready."""
    status = session.status
    ready = status.condition("Ready")
    times = [
        status.last_activity_time,
        status.last_schedule_time,
        ready.last_transition_time if ready else None,
    ]
    return max([session.meta.created, *filter(None, times)])
