"""The record that the stop checks in `run.py` read: a session, its desktop and the time."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import Enum, auto
from functools import cached_property

from vdi_operator.api.activity import Activity, last_activity
from vdi_operator.api.lock import Lock
from vdi_operator.api.names import ACTIVITY_ANNOTATION, WAKE_ANNOTATION
from vdi_operator.api.session import Session, State
from vdi_operator.api.template import Lifecycle
from vdi_operator.policy.limits import (
    ActivityReports,
    Limit,
    expiry_limit,
    idle_limit,
    idle_warning_time,
    run_time_limit,
)
from vdi_operator.policy.problem import Reason
from vdi_operator.policy.record import RunRecord, annotation_digest
from vdi_operator.policy.schedule import ScheduledStarts, scheduled_starts
from vdi_operator.policy.stop_request import (
    has_new_stop,
    stop_awaits_retry,
    stop_came_before,
    stops_to_record,
)


class Programs(Enum):
    """The state of the programs in the session's Pod, which says what deleting the Pod would lose."""

    NONE = auto()
    """There is no Pod, or nobody has been able to work in it yet."""
    CANNOT_BE_SAVED = auto()
    """Programs are running in a Pod that cannot be checkpointed."""
    UNSAVED = auto()
    """Programs are running, and a checkpoint of them can be taken."""
    SAVED = auto()
    """The node has finished a checkpoint of the programs."""
    RESTORING = auto()
    """The programs are being restored from a checkpoint, which can be used only once."""


@dataclass(frozen=True, kw_only=True)
class RunInputs:
    """The fields are what was observed. The properties are derived from them, each at most once."""

    session: Session
    now: datetime
    lifecycle: Lifecycle | None = None
    """The template's time limits. None while the template is missing or unreadable."""
    started: datetime | None = None
    """When the current desktop became ready. None before that, and once its Pod is terminating."""
    logged_out: bool = False
    """True if the Pod shows a log-out that status has not recorded yet."""
    resumed: bool = False
    """True if `spec.state` has left Running and come back since status was written."""
    reports: ActivityReports = field(default_factory=ActivityReports)
    programs: Programs = Programs.NONE
    lock: Lock | None = None
    """The lock on the session's user."""

    @property
    def must_save_programs(self) -> bool:
        """True if the spec says Hibernated and the programs are not in a checkpoint yet.

        Until they are, the desktop counts as running, and every time limit applies to it.
        """
        unsaved = self.programs not in (Programs.NONE, Programs.SAVED)
        return self.session.spec.state is State.HIBERNATED and unsaved

    @property
    def stopped_by_spec(self) -> bool:
        """True if `spec.state` stops the desktop now."""
        return self.session.spec.state is not State.RUNNING and not self.must_save_programs

    @property
    def must_save_before_stop(self) -> bool:
        """True if the stop annotation has stopped a desktop that can hibernate, and has not done so yet."""
        unsaved = self.programs in (Programs.UNSAVED, Programs.RESTORING)
        return unsaved and self.record.stopped_by == Reason.STOPPED

    @cached_property
    def schedule(self) -> ScheduledStarts:
        """The session's scheduled starts, which apply only while `spec.state` is Running and no lock is on."""
        spec = self.session.spec
        if self.lock:
            return ScheduledStarts()
        return scheduled_starts(spec, self.now) if spec.state is State.RUNNING else ScheduledStarts()

    @cached_property
    def expiry_limit(self) -> Limit | None:
        return expiry_limit(self.session, self.lifecycle, self.now)

    @cached_property
    def run_time_limit(self) -> Limit | None:
        return run_time_limit(self.session, self.lifecycle, self.started, self.now) if self.started else None

    @cached_property
    def idle_limit(self) -> Limit | None:
        """The idle stop of a running desktop that is not already being stopped."""
        if self.started is None or self.record.stopped_by or self.has_reached(self.expiry_limit):
            return None
        return idle_limit(
            self.session,
            self.lifecycle,
            self.now,
            last_used=max(
                filter(None, [self.started, self.record.last_activity_time, self.record.last_busy_time])
            ),
            scheduled_until=self.schedule.kept_until,
            trusted_since=self.reports.trusted_since(
                self.session, self.started, counts_cpu=bool(self.lifecycle and self.lifecycle.busy_cpu)
            ),
        )

    @cached_property
    def busy_until(self) -> datetime | None:
        """Set while CPU use is what keeps the desktop from being idle, to when that lapses without a new report."""
        busy, used = self.record.last_busy_time, self.record.last_activity_time
        if not (busy and self.started and self.lifecycle and self.lifecycle.busy_cpu):
            return None
        if last_activity(self.session.meta) is not Activity.BUSY or busy < max(self.started, used or busy):
            return None
        until = idle_warning_time(self.lifecycle, busy)
        return until if until and self.now < until else None

    def has_reached(self, limit: Limit | None) -> bool:
        return limit is not None and self.now >= limit.at

    @cached_property
    def record(self) -> RunRecord:
        """The stored record, brought up to date with any new log-out, stop, wake, activity or scheduled start.

        Every kind of wake clears `stopped_by`, and a wake wins over a log-out that is seen at the same time.
        The wake annotation also wins over a stop, which loses nobody's work. Our clients remove it when they
        write a stop, so with them the later request wins.
        """
        session, stored = self.session, RunRecord.read(self.session.status)
        if self.has_reached(self.run_time_limit) and not self.stopped_by_spec:
            # A wake cannot prolong a run that is over. It is left unread until the Pod is terminating, so that
            # it then starts a new run.
            return stored
        wake = annotation_digest(session, WAKE_ANNOTATION, stored.observed_wake)
        activity = annotation_digest(session, ACTIVITY_ANNOTATION, stored.observed_activity)
        stopped = has_new_stop(session) and wake == stored.observed_wake
        # A stop uses up the scheduled start that it follows, which would otherwise undo it at once.
        start = self.schedule.started
        skips_start = stopped and not (start and stop_came_before(session, start))
        due = start if skips_start else self._due_start
        scheduled = max(filter(None, [due, stored.last_schedule_time]), default=None)

        woken_by_person = wake != stored.observed_wake or (self.resumed and not stopped)
        woken = woken_by_person or (scheduled != stored.last_schedule_time and not skips_start)
        reported = last_activity(session.meta) if activity != stored.observed_activity else None
        used = woken_by_person or reported is Activity.PERSON
        was_busy = reported in (Activity.BUSY, Activity.NO_LONGER_BUSY)
        stopped_by = str(Reason.LOGGED_OUT) if self.logged_out else stored.stopped_by
        if used and stopped_by == Reason.STOPPED and stop_awaits_retry(session):
            stopped_by = None
        if stopped and not stopped_by:
            stopped_by = str(Reason.STOPPED)
        return replace(
            stored,
            stopped_by=None if woken else stopped_by,
            observed_wake=wake,
            observed_stops=stops_to_record(session),
            observed_activity=activity,
            last_activity_time=self.now if used else stored.last_activity_time,
            last_busy_time=self.now if was_busy else stored.last_busy_time,
            last_schedule_time=scheduled,
        )

    @property
    def _due_start(self) -> datetime | None:
        """The scheduled start to act on, if any.

        A run that began before the scheduled start may time out within its `keepFor`. The start is then saved
        for that moment, so that the person has a desktop for the whole of the scheduled time.
        """
        start, kept_until, limit = self.schedule.started, self.schedule.kept_until, self.run_time_limit
        if start and kept_until and limit and self.started and self.started < start and limit.at < kept_until:
            return None
        return start
