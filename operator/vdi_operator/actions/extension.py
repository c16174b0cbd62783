"""Works out how to give a session more time.

Three limits stop a desktop: its run time, its expiry and its idle timeout. Each is put off by one field of the
spec, up to a maximum that the template sets. `SessionLimits` is pure and computes that field's new value, and
`write` stores it. Nothing here ever shortens a limit.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from vdi_operator.actions.sessions import edit, fetch, retry_on_conflict
from vdi_operator.api.fields import length_of
from vdi_operator.api.meta import Json
from vdi_operator.api.session import Session
from vdi_operator.api.status import STOPPED_PHASES
from vdi_operator.api.template import Lifecycle
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import KubeError
from vdi_operator.policy.expiry import configured_expiry, end_of_lifetime
from vdi_operator.policy.formatting import format_duration, format_time
from vdi_operator.policy.limits import run_length
from vdi_operator.policy.problem import Reason

Request = timedelta | datetime
"""What the user asks for: this much more time, or time until then."""

_DAY = timedelta(days=1)
_LONGEST_RUN = timedelta(days=9999)


class LimitKind(StrEnum):
    """A limit that can be extended. Each value is the name of the spec field that does so."""

    RUN = "timeout"
    EXPIRY = "expiresAt"
    IDLE = "keepAwakeUntil"


_LIMIT_BY_REASON: dict[str, LimitKind] = {
    Reason.TIMED_OUT: LimitKind.RUN,
    Reason.EXPIRED: LimitKind.EXPIRY,
    Reason.IDLE: LimitKind.IDLE,
}


class ExtensionError(KubeError):
    """The extension is not possible. The message says what is possible instead."""


class LimitsChanged(ExtensionError):
    """Someone else has changed a limit that the extension was worked out from."""

    def __init__(self, live: Session) -> None:
        super().__init__(f'The limits of session "{live.meta.name}" were changed meanwhile. Try again.')
        self.live = live


class Extension(NamedTuple):
    limit: LimitKind
    value: str | None
    """The new value of the spec field, or None if the spec already allows that long."""
    end: datetime | None
    """When the limit is now reached, or None for a run that has not begun."""
    message: str


@dataclass(frozen=True, slots=True)
class SessionLimits:
    """A session's current limits, and the maximums that its template sets."""

    session: Session
    lifecycle: Lifecycle
    now: datetime

    def default_limit(self, request: Request) -> LimitKind:
        """Picks the limit to extend when the user names none, which is usually the one that comes next."""
        status = self.session.status
        if self.expiry and self.expiry <= self.now:
            return LimitKind.EXPIRY
        if (warning := status.condition("StoppingSoon")) and warning.reason in _LIMIT_BY_REASON:
            return _LIMIT_BY_REASON[warning.reason]
        if status.stopped_by == Reason.TIMED_OUT and self.run_length:
            return LimitKind.RUN
        ends = [
            (end, limit)
            for limit, end in ((LimitKind.EXPIRY, self.expiry), (LimitKind.RUN, self.run_end))
            if end
        ]
        if self.started and self.lifecycle.idle_timeout:
            # Someone who asks for a few hours, when every other limit is days away, means the idle timeout.
            for_today = _requested_end(self.now, request) < self.now + _DAY
            if not ends or (for_today and min(ends)[0] > self.now + _DAY):
                return LimitKind.IDLE
        if ends:
            return min(ends)[1]
        if self.run_length:
            return LimitKind.RUN
        raise ExtensionError(
            f"{self._subject} has no expiry and no timeout, so there is nothing to extend."
            " To keep it from being stopped as idle, pass --awake."
        )

    def extend(self, limit: LimitKind, request: Request) -> Extension:
        if isinstance(request, datetime) and request <= self.now:
            raise ExtensionError(
                f"{format_time(request)} has passed: the cluster's time is {format_time(self.now)}."
            )
        match limit:
            case LimitKind.RUN:
                return self._extend_run(request)
            case LimitKind.EXPIRY:
                return self._extend_expiry(request)
            case LimitKind.IDLE:
                return self._keep_awake(request)

    def warnings(self, extensions: Sequence[Extension]) -> list[str]:
        """Names the other limits that would stop the desktop before the time that was asked for."""
        ends = {extension.limit: extension.end for extension in extensions}
        wanted = max(filter(None, [ends.get(LimitKind.RUN), ends.get(LimitKind.IDLE)]), default=None)
        if wanted is None:
            return []
        found = []
        if (end := ends.get(LimitKind.RUN, self.run_end)) and end < wanted:
            found.append(f"Its run ends before that, at {format_time(end)}. --run moves that.")
        if (end := ends.get(LimitKind.EXPIRY, self.expiry)) and end < wanted:
            found.append(f"It expires before that, at {format_time(end)}. --expiry moves that.")
        awake = self.session.spec.keep_awake_until or self.now
        if (idle := self.lifecycle.idle_timeout) and LimitKind.IDLE not in ends and awake < wanted:
            found.append(f"It still stops after {idle} without input. --awake puts that off.")
        return found

    @property
    def started(self) -> datetime | None:
        status = self.session.status
        return None if status.phase in STOPPED_PHASES else status.start_time

    @property
    def run_length(self) -> timedelta | None:
        return run_length(self.session, self.lifecycle)

    @property
    def run_end(self) -> datetime | None:
        return self.started + self.run_length if self.started and self.run_length else None

    @property
    def expiry(self) -> datetime | None:
        return configured_expiry(self.session, self.lifecycle)

    @property
    def latest_awake(self) -> datetime | None:
        """When the template stops the desktop, however long it is kept awake."""
        return min(filter(None, [self._latest_run_end, self._end_of_lifetime]), default=None)

    @property
    def _latest_run_end(self) -> datetime | None:
        most = self.lifecycle.max_run_time
        return self.started + length_of(most) if most and self.started else None

    @property
    def _end_of_lifetime(self) -> datetime | None:
        return end_of_lifetime(self.session, self.lifecycle)

    @property
    def _subject(self) -> str:
        return f'Session "{self.session.meta.name}"'

    def _extend_run(self, request: Request) -> Extension:
        before, started, most = self.run_length, self.started, self.lifecycle.max_run_time
        if before is None:
            raise ExtensionError(f"{self._subject} has no timeout, so there is no run to extend.")
        if isinstance(request, timedelta):
            length = before + request
        elif started is None:
            raise ExtensionError(
                f"{self._subject} is not running, so its run has no end yet. Give a duration."
            )
        elif (length := request - started) <= before:
            message = f"{self._subject} may already run until {format_time(started + before)}."
            return Extension(LimitKind.RUN, None, started + before, message)
        if most and length > length_of(most):
            end = started and started + length_of(most)
            raise self._exceeds_template(f"maxRunTime is {most}", length_of(most) - before, end)
        if length > _LONGEST_RUN:
            raise ExtensionError(f"A timeout can be at most {format_duration(_LONGEST_RUN)}.")
        end = started and started + length
        change = f"timeout is {format_duration(length)} instead of {format_duration(before)}"
        message = (
            f"{self._subject} may now run until {self._format_deadline(end)}. Its {change}, for later runs too."
            if end
            else f"{self._subject} is not running. From its next start, its {change}."
        )
        return Extension(LimitKind.RUN, format_duration(length), end, message)

    def _extend_expiry(self, request: Request) -> Extension:
        if (before := self.expiry) is None:
            raise ExtensionError(f"{self._subject} never expires, so there is no expiry to extend.")
        begin = max(before, self.now)
        if (end := _requested_end(begin, request)) <= before:
            return Extension(
                LimitKind.EXPIRY, None, before, f"{self._subject} already lasts until {format_time(before)}."
            )
        self._check_lifetime(begin, end)
        message = (
            f"{self._subject} now expires at {self._format_deadline(end)}, instead of {format_time(before)}."
        )
        return Extension(LimitKind.EXPIRY, format_time(end), end, message)

    def _keep_awake(self, request: Request) -> Extension:
        begin = max(self.session.spec.keep_awake_until or self.now, self.now)
        if (end := _requested_end(begin, request)) <= begin:
            message = f"{self._subject} is already kept awake until {format_time(begin)}."
            return Extension(LimitKind.IDLE, None, begin, message)
        # Keeping a desktop awake does not lift the template's limits, so promising more would mislead.
        most, last = self.lifecycle.max_run_time, self._latest_run_end
        if last and end > last and last == self.latest_awake:
            raise self._exceeds_template(f"maxRunTime is {most}", last - begin, last)
        self._check_lifetime(begin, end)
        message = f"{self._subject} is not stopped as idle before {self._format_deadline(end)}."
        return Extension(LimitKind.IDLE, format_time(end), end, message)

    def _check_lifetime(self, begin: datetime, end: datetime) -> None:
        if (last := self._end_of_lifetime) and end > last:
            raise self._exceeds_template(f"maxLifetime is {self.lifecycle.max_lifetime}", last - begin, last)

    def _exceeds_template(self, limit: str, room: timedelta, last: datetime | None) -> ExtensionError:
        if room >= timedelta(seconds=1):
            most = f"The most is {format_duration(room)} more" + (
                f", or --until {format_time(last)}." if last else "."
            )
        else:
            most = "It has all the time that this allows" + (f", until {format_time(last)}." if last else ".")
        template = self.session.spec.template
        return ExtensionError(
            f'{self._subject} cannot have that long: template "{template}"\'s {limit}. {most}'
        )

    def _format_deadline(self, end: datetime) -> str:
        left = end - self.now
        rounded = (
            timedelta(minutes=round(left / timedelta(minutes=1))) if left > timedelta(minutes=10) else left
        )
        return f"{format_time(end)} (in {format_duration(max(rounded, timedelta()))})"


def _requested_end(begin: datetime, request: Request) -> datetime:
    return begin + request if isinstance(request, timedelta) else request


def fields_of(session: Session, names: Sequence[str]) -> Json:
    spec = session.spec.to_json()
    return {name: spec.get(name) for name in names}


@retry_on_conflict
async def write(client: Client, session: Session, changes: Json) -> Json:
    """Writes the changes only if those fields still have the values in `session`.

    Otherwise this could undo a longer extension that someone else has just made.
    """
    live = await fetch(client, session.meta.key, session.meta.uid)
    # The fields already equal `changes` if an earlier attempt succeeded and its reply was lost.
    if fields_of(live, list(changes)) not in (fields_of(session, list(changes)), changes):
        raise LimitsChanged(live)
    return await edit(client, live, changes)


async def extend(
    client: Client, limits: SessionLimits, chosen: Sequence[LimitKind], request: Request
) -> tuple[SessionLimits, list[Extension], Json]:
    """Extends the chosen limits, or else the default one, on top of any extension that someone has just made.

    Returns the limits that it began from, the extensions, and the session as written.
    """
    chosen = chosen or [limits.default_limit(request)]
    while True:  # Each further round follows someone else's successful write, so this cannot spin.
        extensions = [limits.extend(limit, request) for limit in chosen]
        try:
            return limits, extensions, await write(client, limits.session, changes_for(extensions))
        except LimitsChanged as changed:
            limits = replace(limits, session=changed.live)


def changes_for(extensions: Sequence[Extension]) -> Json:
    return {str(one.limit): one.value for one in extensions if one.value}
