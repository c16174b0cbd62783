"""Reads the stop annotation, which stops a desktop until it is next opened or its schedule starts it.

Any value counts, and counts once. Remembering only the last one would not do: a manifest can hold a value, the
portal then writes another, and a GitOps tool puts the first one back while someone is working. So status keeps the
digests of the first value, which is the one that a manifest created the session with, and of the latest few.

Our own clients write "<time> <user>". The time orders the stop against a scheduled start, if the operator was down
for both. It comes from the cluster's clock, because a laptop's may be wrong.
"""

from datetime import UTC, datetime, timedelta

from vdi_operator.api.names import STOP_ANNOTATION, digest
from vdi_operator.api.session import Session
from vdi_operator.api.status import MAX_OBSERVED_STOPS, Phase
from vdi_operator.policy.problem import Reason

AT_CREATION = "created"
"""This value counts only on a new session, so a manifest that has it can be applied over a running desktop."""

_CLOCK_SKEW = timedelta(minutes=5)


def stop_value(now: datetime, user: str | None) -> str:
    return f"{now.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%fZ} {user or ''}".rstrip()


def has_new_stop(session: Session) -> bool:
    """True if the annotation has a value that the operator has not acted on."""
    value = session.meta.annotations.get(STOP_ANNOTATION)
    if not value or digest(value) in (session.status.observed_stops or ()):
        return False
    if value == AT_CREATION:
        return session.status.observed_generation < 1
    return not _predates_rollback(session)


def _predates_rollback(session: Session) -> bool:
    """An older release drops `observedStops`. A stop from before it started the desktop is not acted on again."""
    written, started = _parse(session)[0], session.status.start_time
    return not session.status.observed_stops and bool(written and started and written < started - _CLOCK_SKEW)


def stop_is_pending(session: Session) -> bool:
    """True while a stop waits for the checkpoint of a desktop that still runs."""
    return session.status.stopped_by == Reason.STOPPED and session.status.phase is Phase.RUNNING


def stop_awaits_retry(session: Session) -> bool:
    """True if a stop's checkpoint has failed. Input then cancels the stop, or a retry would interrupt someone."""
    status, stalled = session.status, session.status.condition("Stalled")
    return stop_is_pending(session) and Reason.CHECKPOINT_FAILED in (
        status.reason,
        stalled and stalled.reason,
    )


def stops_to_record(session: Session) -> tuple[str, ...] | None:
    """The value of `status.observedStops` once the annotation has been acted on."""
    value, recorded = session.meta.annotations.get(STOP_ANNOTATION), session.status.observed_stops
    if not value:
        return recorded
    seen = digest(value)
    first, *later = recorded or (seen,)
    if seen != first:
        later = [*(other for other in later if other != seen), seen]
    return first, *later[1 - MAX_OBSERVED_STOPS :]


def stop_came_before(session: Session, time: datetime) -> bool:
    """True only if the stop is known to have been requested before `time`."""
    if session.meta.created >= time:
        return False
    written, _ = _parse(session)
    return written < time if written else session.status.observed_generation < 1


def stop_author(session: Session) -> str | None:
    """The user who wrote the annotation, if it says."""
    return _parse(session)[1]


def _parse(session: Session) -> tuple[datetime | None, str | None]:
    time, _, user = session.meta.annotations.get(STOP_ANNOTATION, "").partition(" ")
    try:
        return datetime.strptime(time, "%Y-%m-%dT%H:%M:%S.%f%z"), user or None
    except ValueError:
        return None, None
