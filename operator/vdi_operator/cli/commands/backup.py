"""`vdi backup` backs up a home now."""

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
@wait_option
@timeout_option
@output_option
@on_cluster
async def backup(
    cluster: "Cluster", name: str | None, selector: str | None, wait: bool, max_wait: timedelta
) -> None:
    """Back up a home now.

    The desktop may be running or stopped, and stays as it is.
    """
    await (await select(cluster, name, selector)).run(
        lambda session: _back_up(cluster, session, wait, max_wait)
    )


async def _back_up(cluster: "Cluster", session: "Session", wait: bool, max_wait: timedelta) -> Outcome:
    from vdi_operator.actions.backups import request_backup
    from vdi_operator.api.home_backup import HomeBackup
    from vdi_operator.api.meta import Json, Key
    from vdi_operator.api.resources import HOME_BACKUPS
    from vdi_operator.cli.backup_progress import require_backups, until_ended
    from vdi_operator.policy.formatting import format_size, format_time
    from vdi_operator.workload.child import name_of_children

    await require_backups(cluster, session)
    key, name = Key(session.meta.namespace, name_of_children(session)), session.meta.name
    earlier = await cluster.client.get(HOME_BACKUPS, key)
    request = await request_backup(cluster.client, session)
    if not wait:
        return Outcome(earlier or {}, f'The home of session "{name}" is to be backed up.')

    def is_answered(body: Json | None) -> bool:
        return body is not None and HomeBackup.read(body).status.observed_request == request

    body = await until_ended(cluster, HOME_BACKUPS, key, is_answered, max_wait)
    assert body
    status = HomeBackup.read(body).status
    if status.last_failure:
        raise Failure(f"{status.last_failure.message} The operator tries again by itself.")
    made = status.last_backup
    if made is None or (earlier and made == HomeBackup.read(earlier).status.last_backup):
        if status.reason in ("HomeMissing", "NotConfigured", "TemplateNotFound", "Erasing", "DataHeld"):
            raise Failure(f"No backup was made. {status.message}")
        return Outcome(body, f'The home of session "{name}" is empty, so no backup was made.')
    sentence = (
        f'Backed up the home of session "{name}" as of {format_time(made.time)} ({format_size(made.size)}).'
    )
    return Outcome(body, sentence, [made.warning] if made.warning else [])
