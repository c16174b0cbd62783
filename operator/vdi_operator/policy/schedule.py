"""When a session's schedule starts its desktop.

Daylight saving time works as in Debian's cron: a time that the clocks skip starts the desktop once, and so does
a time that they repeat.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cronsim import CronSim, CronSimError

from vdi_operator.api.fields import length_of
from vdi_operator.api.session import Session, SessionSpec, State
from vdi_operator.policy.problem import Problem, Reason, stalled
from vdi_operator.policy.time_zone import zone_of

# cronsim compares wall-clock times, which are out of order around a change of the clocks. So each search begins
# this far from now, and its results are compared in UTC.
_LONGEST_CLOCK_CHANGE = timedelta(hours=2)


class ScheduledStarts(NamedTuple):
    started: datetime | None = None
    """The last scheduled start, while its `keepFor` lasts."""
    kept_until: datetime | None = None
    """When that start's `keepFor` ends."""
    next_start: datetime | None = None


def scheduled_starts(session: SessionSpec, now: datetime) -> ScheduledStarts:
    if session.schedule is None:
        return ScheduledStarts()
    last = next((start for start in _starts(session, now, backwards=True) if start <= now), None)
    coming = next((start for start in _starts(session, now, backwards=False) if start > now), None)
    end = last and last + length_of(session.schedule.keep_for)
    return ScheduledStarts(last, end, coming) if end and now < end else ScheduledStarts(next_start=coming)


def next_scheduled_start(session: Session, now: datetime) -> datetime | None:
    """When the schedule next starts a stopped desktop. None if `state`, a lock or the expiry keeps it from doing so."""
    if session.spec.state is not State.RUNNING or session.status.reason == Reason.LOCKED:
        return None
    start, expiry = scheduled_starts(session.spec, now).next_start, session.status.expires_at
    return None if start and expiry and expiry <= start else start


def describe_schedule(spec: SessionSpec) -> str | None:
    """The schedule in plain words."""
    if spec.schedule is None:
        return None
    try:
        times = CronSim(spec.schedule.start, datetime.now(UTC)).explain()
    except CronSimError:
        return "Has a schedule that never starts it"
    return f"Starts {times[0].lower()}{times[1:]} ({spec.time_zone or 'UTC'})"


def schedule_never_starts(session: SessionSpec, now: datetime) -> Problem | None:
    """Finds a cron expression that the CRD accepts and that matches no date, such as 31 February."""
    if session.schedule is None or zone_of(session) is None or any(_starts(session, now, backwards=False)):
        return None
    return stalled(
        Reason.INVALID_SCHEDULE,
        f'spec.schedule.start "{session.schedule.start}" never comes. Check that its ranges go upwards and its'
        ' day exists, as in "45 8 * * 1-5".',
    )


def _starts(session: SessionSpec, now: datetime, *, backwards: bool) -> Iterator[datetime]:
    if session.schedule and (zone := zone_of(session)):
        begin = now + _LONGEST_CLOCK_CHANGE if backwards else now - _LONGEST_CLOCK_CHANGE
        try:
            for start in CronSim(session.schedule.start, begin.astimezone(zone), reverse=backwards):
                yield start.astimezone(UTC)
        except CronSimError:
            return
