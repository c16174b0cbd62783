"""When each time limit stops a desktop: the session's expiry, the end of its run, and idleness.

Every stop is preceded by a warning period. If an edit moves a limit closer than that, the stop is put off until
the person has had the whole warning. If the template is missing or unreadable, `lifecycle` is None and the
deadlines that status has already announced stay in force, so deleting a template lifts no limit.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from vdi_operator.api.fields import length_of
from vdi_operator.api.session import Session
from vdi_operator.api.template import Lifecycle
from vdi_operator.policy.expiry import end_of_lifetime
from vdi_operator.policy.formatting import format_duration
from vdi_operator.policy.problem import Reason

_DEFAULT_LIFECYCLE = Lifecycle()


class Limit(NamedTuple):
    """A coming stop. Limits compare by their time, so `min` gives the one that comes first."""

    at: datetime
    reason: Reason
    warning_period: timedelta

    @property
    def warns_at(self) -> datetime:
        return self.at - self.warning_period


@dataclass(frozen=True, slots=True)
class ActivityReports:
    """What the gateways' heartbeats say about their activity reports.

    Gateways report input by annotating the session. No annotation means an idle desktop only if a report would
    have got through, so an outage must not stop a desktop that someone is working in.
    """

    since: datetime | None = None
    """Reports have been getting through since this time. None if they may not be getting through now."""
    unreported: frozenset[str] = frozenset()
    """The UIDs of the sessions whose activity a gateway has seen and has not been able to write."""
    gateways_left: datetime | None = None
    """When the last gateway shut down, if none is running. A desktop that started later cannot have been used."""

    def trusted_since(self, session: Session, started: datetime, *, counts_cpu: bool) -> datetime | None:
        """Since when a lack of reports for this desktop has meant a lack of use, or None if it does not."""
        # A job can start without a gateway, such as through `kubectl exec`.
        lost_its_gateway = self.gateways_left is not None and (counts_cpu or started <= self.gateways_left)
        return None if lost_its_gateway or session.meta.uid in self.unreported else self.since


def expiry_limit(session: Session, lifecycle: Lifecycle | None, now: datetime) -> Limit | None:
    """The stop at the session's `expiresAt` or its template's `maxLifetime`, whichever comes first."""
    created, announced = session.meta.created, session.status.expires_at
    limits = []
    if due := end_of_lifetime(session, lifecycle) if lifecycle else announced:
        warning = _warning_period(lifecycle, due - created)
        limits.append(Limit(_not_before(now + warning, due, announced), Reason.EXPIRED, warning))
    if due := session.spec.expires_at:
        # No warning period is owed here, because setting expiresAt to now is how a session is ended at once.
        warning = _warning_period(lifecycle, due - created)
        limits.append(Limit(_not_before(now, due, announced), Reason.EXPIRED, warning))
    return min(limits, default=None)


def run_length(session: Session, lifecycle: Lifecycle) -> timedelta | None:
    """The shorter of the session's `timeout` and its template's `maxRunTime`."""
    return min(map(length_of, filter(None, [session.spec.timeout, lifecycle.max_run_time])), default=None)


def run_time_limit(
    session: Session, lifecycle: Lifecycle | None, started: datetime, now: datetime
) -> Limit | None:
    """The stop at the end of the `run_length`."""
    announced = session.status.times_out_at
    length = run_length(session, lifecycle or _DEFAULT_LIFECYCLE)
    ends = [None if length is None else started + length, None if lifecycle else announced]
    due = min(filter(None, ends), default=None)
    if due is None:
        return None
    warning = _warning_period(lifecycle, due - started)
    return Limit(_not_before(now + warning, due, announced), Reason.TIMED_OUT, warning)


def idle_limit(
    session: Session,
    lifecycle: Lifecycle | None,
    now: datetime,
    *,
    last_used: datetime,
    scheduled_until: datetime | None,
    trusted_since: datetime | None,
) -> Limit | None:
    """The stop that comes unless someone uses the desktop. There is none while reports cannot be trusted."""
    if lifecycle is None or lifecycle.idle_timeout is None or trusted_since is None:
        return None
    timeout = length_of(lifecycle.idle_timeout)
    warning = _warning_period(lifecycle, timeout)
    earliest = [last_used + timeout, trusted_since + warning, session.spec.keep_awake_until, scheduled_until]
    warned = session.status.condition("StoppingSoon")
    announced = session.status.stops_at if warned and warned.reason == Reason.IDLE else None
    return Limit(_not_before(now + warning, max(filter(None, earliest)), announced), Reason.IDLE, warning)


def idle_warning_time(lifecycle: Lifecycle, last_used: datetime) -> datetime | None:
    """The earliest time at which a desktop can be warned of an idle stop."""
    if lifecycle.idle_timeout is None:
        return None
    timeout = length_of(lifecycle.idle_timeout)
    return last_used + timeout - _warning_period(lifecycle, timeout)


def infer_lifecycle(session: Session) -> Lifecycle:
    """Works out the limits of a template that the caller cannot read.

    A deadline that is in the status, although the spec sets none, can only come from the template.
    """
    spec, status, limits = session.spec, session.status, {}
    if status.times_out_at and status.start_time and not spec.timeout:
        limits["maxRunTime"] = format_duration(status.times_out_at - status.start_time)
    if status.expires_at and not spec.expires_at:
        limits["maxLifetime"] = format_duration(status.expires_at - session.meta.created)
    return Lifecycle.model_validate(limits)


def _warning_period(lifecycle: Lifecycle | None, limit: timedelta) -> timedelta:
    """At most half of the limit, so that a short limit does not warn from the moment the desktop starts."""
    configured = length_of((lifecycle or _DEFAULT_LIFECYCLE).warning_period)
    return max(timedelta(), min(configured, limit / 2))


def _not_before(earliest: datetime, due: datetime, announced: datetime | None) -> datetime:
    """Puts `due` off until `earliest`, unless status has already announced an earlier stop."""
    return max(due, min(announced or earliest, earliest))
