"""`vdi restart` replaces a desktop's Pod."""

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
@wait_option
@timeout_option
@output_option
@on_cluster
async def restart(
    cluster: "Cluster", name: str | None, selector: str | None, wait: bool, max_wait: timedelta
) -> None:
    """End a desktop's programs and start it anew."""
    from vdi_operator.actions import sessions
    from vdi_operator.cli.progress import fail_if_expired, start_outcome

    async def act(session: "Session") -> Outcome:
        fail_if_expired(session)
        return await start_outcome(cluster, await sessions.restart(cluster.client, session), wait, max_wait)

    await (await select(cluster, name, selector)).run(act)
