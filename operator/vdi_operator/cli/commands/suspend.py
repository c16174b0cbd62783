"""`vdi suspend` stops or hibernates a desktop."""

from datetime import timedelta
from typing import TYPE_CHECKING

import click

from vdi_operator.cli.command import on_cluster, output_option, timeout_option, wait_option
from vdi_operator.cli.selection import Outcome, select, session_or_selector
from vdi_operator.cli.terminal import Failure

if TYPE_CHECKING:
    from vdi_operator.api.session import Session
    from vdi_operator.cli.cluster import Cluster


@click.command()
@session_or_selector
@click.option(
    "--hibernate", is_flag=True, help="Keep its programs too, if its template allows (experimental)."
)
@click.option("-y", "--yes", is_flag=True, help="With -l, do not ask before emptying a home.")
@wait_option
@timeout_option
@output_option
@on_cluster
async def suspend(
    cluster: "Cluster",
    name: str | None,
    selector: str | None,
    hibernate: bool,
    yes: bool,
    wait: bool,
    max_wait: timedelta,
) -> None:
    """Stop a desktop until it is next opened."""
    from vdi_operator.cli.losses import confirm_stops

    selection = await select(cluster, name, selector)
    if selection.many and not yes:
        await confirm_stops(selection, hibernating=hibernate)
    act = _hibernate if hibernate else _suspend
    await selection.run(lambda session: act(cluster, session, wait, max_wait))


async def _suspend(cluster: "Cluster", session: "Session", wait: bool, max_wait: timedelta) -> Outcome:
    from vdi_operator.actions import sessions
    from vdi_operator.cli.progress import until_suspended

    body = await sessions.suspend(cluster.client, session)
    if wait:
        body = await until_suspended(cluster.client, body, max_wait)
    home = await cluster.scratch_home_warning(session) or (
        "Its home is kept." if session.spec.persistence.enabled else "Its temporary home is emptied."
    )
    return Outcome(body, f'Session "{session.meta.name}" {"is suspended" if wait else "is to stop"}. {home}')


async def _hibernate(cluster: "Cluster", session: "Session", wait: bool, max_wait: timedelta) -> Outcome:
    from vdi_operator.actions import sessions
    from vdi_operator.cli.progress import until_hibernated

    if session.status.start_time and not session.status.can_hibernate:
        raise Failure(
            f'Session "{session.meta.name}" cannot hibernate, and is left running. That needs a lasting home, no'
            " GPU, and a template that set hibernation.enabled when the desktop started."
        )
    body, outcome = await sessions.hibernate(cluster.client, session), "is to hibernate"
    if wait:
        body = await until_hibernated(cluster.client, body, max_wait)
        if checkpoint := sessions.readable(body).status.checkpoint:
            outcome = f"hibernates, in {checkpoint.size >> 20} MiB"
        else:
            outcome = "is suspended: it had no programs to keep"
    return Outcome(body, f'Session "{session.meta.name}" {outcome}.')
