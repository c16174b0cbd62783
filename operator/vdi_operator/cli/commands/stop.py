"""`vdi stop` stops a desktop, and leaves its schedule in force."""

from datetime import timedelta
from typing import TYPE_CHECKING

import click

from vdi_operator.cli.command import on_cluster, output_option, timeout_option, wait_option
from vdi_operator.cli.selection import Outcome, select, session_or_selector

if TYPE_CHECKING:
    from vdi_operator.api.session import Session
    from vdi_operator.cli.cluster import Cluster


@click.command()
@session_or_selector
@click.option("-y", "--yes", is_flag=True, help="With -l, do not ask before emptying a home.")
@wait_option
@timeout_option
@output_option
@on_cluster
async def stop(
    cluster: "Cluster", name: str | None, selector: str | None, yes: bool, wait: bool, max_wait: timedelta
) -> None:
    """Stop a desktop, and keep its schedule.

    It starts again when it is opened, or at its next scheduled start. A desktop that can hibernate does so.
    """
    from vdi_operator.cli.losses import confirm_stops

    selection = await select(cluster, name, selector)
    if selection.many and not yes:
        await confirm_stops(selection)
    await selection.run(lambda session: _stop(cluster, session, wait, max_wait))


async def _stop(cluster: "Cluster", session: "Session", wait: bool, max_wait: timedelta) -> Outcome:
    from vdi_operator.actions import sessions
    from vdi_operator.cli.progress import until_stopped

    body = await sessions.stop(cluster.client, session)
    if wait:
        body = await until_stopped(cluster.client, body, max_wait)
    session = sessions.readable(body)
    outcome = ("hibernates" if session.status.checkpoint else "is stopped") if wait else "is to stop"
    home = await cluster.scratch_home_warning(session) or (
        "Its home is kept." if session.spec.persistence.enabled else "Its temporary home is emptied."
    )
    return Outcome(body, f'Session "{session.meta.name}" {outcome}. {home} {_next_start(session)}'.rstrip())


def _next_start(session: "Session") -> str:
    from datetime import UTC, datetime

    from vdi_operator.api.session import State
    from vdi_operator.policy.formatting import format_time
    from vdi_operator.policy.schedule import next_scheduled_start

    if session.spec.schedule and session.spec.state is not State.RUNNING:
        return f"Its schedule stays off, because its state is {session.spec.state}."
    start = next_scheduled_start(session, datetime.now(UTC))
    return f"Its schedule starts it again at {format_time(start)}." if start else ""
