"""`vdi unlock` deletes every lock on a person."""

from datetime import timedelta
from typing import TYPE_CHECKING

import click

from vdi_operator.cli.command import on_cluster, output_option, timeout_option, wait_option
from vdi_operator.cli.parameters import UserName
from vdi_operator.cli.terminal import Failure, confirm

if TYPE_CHECKING:
    from vdi_operator.cli.cluster import Cluster


@click.command()
@click.argument("user", type=UserName(), metavar="USER")
@click.option("-y", "--yes", is_flag=True, help="Do not ask, even if expired sessions are then deleted.")
@wait_option
@timeout_option
@output_option
@on_cluster
async def unlock(cluster: "Cluster", user: str, yes: bool, wait: bool, max_wait: timedelta) -> None:
    """Give a locked person their access back.

    It deletes every lock that matches USER, in any letter case. The desktops that were running start again.
    """
    from vdi_operator.actions import locks
    from vdi_operator.api.resources import SESSIONS
    from vdi_operator.cli import locking
    from vdi_operator.policy.user_names import UserNames, quote_names

    with locking.naming_the_role():
        all_locks = await locks.list_locks(cluster.client)
    found = [one for one in all_locks if one.matches(user)]
    if not found:
        near = UserNames(one.spec.user for one in all_locks).near(user)
        hint = f"Did you mean {quote_names(near)}?" if near else '"kubectl get vdiuserlocks" lists who is.'
        raise Failure(f'"{user}" is not locked. {hint}')
    sessions = locking.sessions_of(await locking.list_everywhere(cluster, SESSIONS) or (), user)
    is_held = any(one.spec.hold for one in found)
    if is_held and not yes and (warning := await locking.overdue_warning(cluster, sessions)):
        confirm(warning)
    with locking.naming_the_role():
        await locks.unlock(cluster.client, found)
    if wait:
        # Otherwise a "vdi resume" that follows could still find the session Locked, and fail.
        try:
            await locking.wait_for_each(
                cluster, sessions, lambda one: not locking.is_reported_locked(one), max_wait
            )
        except Failure as error:
            raise Failure(
                f'"{user}" is unlocked, but a session does not show that yet. {error.message}'
            ) from error
    lifted = f" {locking.HOLD_LIFTED}" if is_held else ""
    cluster.report(
        {"user": user, "locks": [one.meta.name for one in found]}, f'"{user}" is unlocked.{lifted}'
    )
