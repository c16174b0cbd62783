"""Records who suspended a session, in an annotation that a later change by someone else invalidates.

kubectl can resume and suspend a session without touching the annotation. So the annotation names the session's
UID, the state that was asked for, and the last generation for which it is known to be true. Our own edits of the
spec move that generation along. After anyone else's, the answer is "unknown".
"""

from vdi_operator.api.meta import Json
from vdi_operator.api.names import SUSPENDED_BY_ANNOTATION
from vdi_operator.api.session import Session, State


def suspended_by(session: Session) -> str | None:
    match session.meta.annotations.get(SUSPENDED_BY_ANNOTATION, "").split(" ", 3):
        case [session.meta.uid, session.spec.state, last, user] if last.isdecimal() and len(last) < 20:
            return user if session.meta.generation <= int(last) else None
    return None


def record(session: Session, state: State, user: str | None) -> Json:
    """Returns the part of a merge patch that names `user`, for the write that follows this read of the session."""
    if user is None:
        return {}
    value = f"{session.meta.uid} {state} {session.meta.generation + 1} {user}"
    return {"metadata": {"annotations": {SUSPENDED_BY_ANNOTATION: value}}}
