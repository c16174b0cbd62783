"""`vdi extend` gives a session more time. `actions/extension.py` works out which limit moves, and how far."""

import re
from datetime import UTC, datetime, time, timedelta
from typing import TYPE_CHECKING

import click

from vdi_operator.cli.command import on_cluster, output_option, timeout_option, wait_option
from vdi_operator.cli.parameters import Duration, Time
from vdi_operator.cli.selection import Outcome, SelectingCommand, select, session_or_selector
from vdi_operator.cli.terminal import Failure
from vdi_operator.policy.formatting import format_time

if TYPE_CHECKING:
    from vdi_operator.actions.extension import Extension, LimitKind
    from vdi_operator.api.session import Session
    from vdi_operator.cli.cluster import Cluster

_ROUNDING = timedelta(seconds=1)


class _ExtendCommand(SelectingCommand):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # click would read "-2h" as two options, and give a confusing error.
        if negative := next((word for word in args if re.match(r"-[0-9]", word)), None):
            ctx.fail(f"{negative!r} is not a duration such as 90s, 1h30m or 30d. This only adds time.")
        return super().parse_args(ctx, args)


@click.command(cls=_ExtendCommand)
@session_or_selector
@click.argument("more", metavar="[DURATION]", type=Duration(), required=False)
@click.option("--until", type=Time(), help="In place of DURATION: 18:00, 2027-07-01 or 2027-07-01T18:00Z.")
@click.option("--run", is_flag=True, help="Move the end of its run.")
@click.option("--expiry", is_flag=True, help="Move its expiry.")
@click.option("--awake", is_flag=True, help="Keep it from being stopped as idle, as for a long job.")
@wait_option
@timeout_option
@output_option
@on_cluster
async def extend(
    cluster: "Cluster",
    name: str | None,
    selector: str | None,
    more: timedelta | None,
    until: datetime | time | None,
    run: bool,
    expiry: bool,
    awake: bool,
    wait: bool,
    max_wait: timedelta,
) -> None:
    """Give a session more time, such as 2h or 30d.

    Without --run, --expiry or --awake, it moves the stop that comes next. It never shortens anything.
    """
    from vdi_operator.actions import tickets
    from vdi_operator.actions.extension import LimitKind

    given = more or until
    if given is None or (more and until):
        raise click.UsageError("Give either a duration, such as 2h or 30d, or --until TIME.")
    selection = await select(cluster, name, selector)
    now = (await tickets.who_am_i(cluster.client)).now
    request = _next_occurrence(given, now) if isinstance(given, time) else given
    chosen = [
        limit
        for limit, flag in ((LimitKind.RUN, run), (LimitKind.EXPIRY, expiry), (LimitKind.IDLE, awake))
        if flag
    ]
    await selection.run(
        lambda session: _extend(cluster, session, chosen, request, now, max_wait if wait else None)
    )


async def _extend(
    cluster: "Cluster",
    session: "Session",
    chosen: "list[LimitKind]",
    request: timedelta | datetime,
    now: datetime,
    max_wait: timedelta | None,
) -> Outcome:
    from vdi_operator.actions import extension, sessions
    from vdi_operator.actions.extension import SessionLimits
    from vdi_operator.api.session import State
    from vdi_operator.cli.progress import until_observed
    from vdi_operator.policy.limits import infer_lifecycle

    template = await cluster.get_template(session.spec.template)
    limits = SessionLimits(session, template.spec.lifecycle if template else infer_lifecycle(session), now)
    limits, extensions, body = await extension.extend(cluster.client, limits, chosen, request)
    session, changes = limits.session, extension.changes_for(extensions)
    if changes and max_wait:
        body = await until_observed(cluster.client, body, max_wait)
        written = sessions.readable(body)
        # The operator has the last word: the template may be hidden from the caller, or may not be the one that
        # the desktop runs from. An extension that the operator does not grant is taken back.
        if reason := _why_not_granted(session, written, extensions):
            await extension.write(cluster.client, written, extension.fields_of(session, list(changes)))
            raise Failure(f'Session "{session.meta.name}" is left as it was. {reason}')
    summary = " ".join(one.message for one in extensions)
    advice = [*limits.warnings(extensions)]
    if session.spec.state is not State.RUNNING or sessions.readable(body).status.stopped_by:
        advice.append(
            f'It stays stopped until it is opened, or until "kubectl vdi resume {session.meta.name}".'
        )
    return Outcome(body, summary + ("" if changes else " Nothing changed."), advice)


def _next_occurrence(time_of_day: time, now: datetime) -> datetime:
    """The next time at which this machine's local clock shows `time_of_day`."""
    today = now.astimezone().date()
    times = (datetime.combine(today + timedelta(days), time_of_day).astimezone(UTC) for days in (0, 1))
    return next(candidate for candidate in times if candidate > now)


def _why_not_granted(before: "Session", after: "Session", extensions: "list[Extension]") -> str | None:
    from vdi_operator.actions.extension import LimitKind
    from vdi_operator.policy.problem import Reason

    status = after.status
    granted = {LimitKind.RUN: status.times_out_at, LimitKind.EXPIRY: status.expires_at}
    for one in extensions:
        if one.value and one.end and (end := granted.get(one.limit)) and one.end - end >= _ROUNDING:
            return f"Its template does not allow that long. The most is --until {format_time(end)}."
    reason_is_new = status.reason != before.status.reason
    return status.message if reason_is_new and status.reason == Reason.LIMIT_EXCEEDS_TEMPLATE else None
