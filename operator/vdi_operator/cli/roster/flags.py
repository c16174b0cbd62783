"""Checks the flags of `vdi roster apply`, and turns them into a `Roster`. It needs no cluster, as -o has none."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import click
from pydantic import ValidationError

from vdi_operator.api.fields import amount
from vdi_operator.api.session import MAX_SHARES, Access, SessionSpec, Share
from vdi_operator.cli.roster.roster import HOME_SIZE, MAX_NAME, Roster, nested, value_at
from vdi_operator.policy.schedule import schedule_never_starts
from vdi_operator.policy.time_zone import zone_of

_MEBIBYTE = 1 << 20
_SIZE = "a size such as 512Mi or 4Gi"
_DURATION = "a duration such as 90m or 2h"
_CRON = 'minute, hour, day, month and weekday of a time that comes, such as "45 8 * * 1-5"'
# For each path in the spec, its flag and what that takes.
_FLAGS = {
    "template": ("--template", "a template's name"),
    "schedule.start": ("--schedule", _CRON),
    "schedule.keepFor": ("--keep-for", _DURATION),
    "timeZone": ("--time-zone", "a time zone such as Europe/Berlin"),
    "resources.cpu": ("--cpu", "a number of cores such as 2 or 500m"),
    "resources.memory": ("--memory", _SIZE),
    "resources.gpu": ("--gpu", "a number of GPUs"),
    HOME_SIZE: ("--home-size", _SIZE),
    "timeout": ("--run-time", _DURATION),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class RosterFlags:
    name: str
    template: str
    schedule: str | None = None
    keep_for: str | None = None
    time_zone: str | None = None
    cpu: str | None = None
    memory: str | None = None
    gpu: int | None = None
    home_size: str | None = None
    run_time: str | None = None
    expires: str | None = None
    tutors: Sequence[str] = ()
    tutor_groups: Sequence[str] = ()
    tutor_control: bool = False

    def to_roster(self, now: datetime) -> Roster:
        if len(self.name) > MAX_NAME:
            raise click.BadParameter(f"it has more than {MAX_NAME} characters", param_hint="--name")
        if self.keep_for is not None and self.schedule is None:
            raise click.UsageError("--keep-for needs --schedule.")
        given = {path: getattr(self, flag[2:].replace("-", "_")) for path, (flag, _) in _FLAGS.items()}
        fields = {path: value for path, value in given.items() if value is not None}
        spec = _checked_spec(fields, now)
        if spec.schedule:
            # The API server fills in this default, so a run without --keep-for must expect it.
            fields |= {"schedule.start": " ".join(spec.schedule.start.split())}
            fields |= {"schedule.keepFor": spec.schedule.keep_for}
        if self.expires is not None:
            fields["expiresAt"] = _expiry(self.expires, spec, now)
        return Roster(self.name, fields, self._shares())

    def _shares(self) -> tuple[Share, ...]:
        for name in (*self.tutors, *self.tutor_groups):
            if not name.isprintable():
                raise click.UsageError(f"{name!r} is not the name of a user or a group.")
        access = Access.CONTROL if self.tutor_control else Access.VIEW
        shares = [Share(user=user, access=access) for user in sorted(set(self.tutors))]
        shares += [Share(group=group, access=access) for group in sorted(set(self.tutor_groups))]
        if self.tutor_control and not shares:
            raise click.UsageError("--tutor-control needs --tutor or --tutor-group.")
        if len(shares) > MAX_SHARES:
            raise click.UsageError(f"A desktop can have at most {MAX_SHARES} shares. Use --tutor-group.")
        return tuple(shares)


def _checked_spec(fields: dict[str, object], now: datetime) -> SessionSpec:
    def refusal(path: str) -> click.BadParameter:
        flag, expected = _FLAGS[path]
        return click.BadParameter(f"{fields[path]!r} is not {expected}", param_hint=flag)

    try:
        spec = SessionSpec.model_validate({"user": "-"} | nested(fields))
    except ValidationError as error:
        raise refusal(".".join(map(str, error.errors()[0]["loc"]))) from error
    if zone_of(spec) is None:
        raise refusal("timeZone")
    if spec.schedule and (len(spec.schedule.start.split()) != 5 or schedule_never_starts(spec, now)):
        raise refusal("schedule.start")
    for path in ("resources.memory", HOME_SIZE):
        if (size := value_at(spec.to_json(), path)) and amount(str(size)) < _MEBIBYTE:
            raise refusal(path)
    return spec


def _expiry(text: str, spec: SessionSpec, now: datetime) -> str:
    """A time without an offset is in the roster's time zone, so that it is the same on every machine."""
    try:
        time = datetime.fromisoformat(text) if re.match("2[0-8][0-9]{2}-[0-9]{2}-[0-9]{2}", text) else None
    except ValueError:
        time = None
    if time is None:
        advice = "such as 2027-07-01 or 2027-07-01T18:00"
        raise click.BadParameter(f"{text!r} is not a time {advice}", param_hint="--expires")
    time = (time if time.tzinfo else time.replace(tzinfo=zone_of(spec))).astimezone(UTC)
    if time <= now:
        raise click.BadParameter(f"{text!r} has passed", param_hint="--expires")
    return f"{time:%Y-%m-%dT%H:%M:%SZ}"
