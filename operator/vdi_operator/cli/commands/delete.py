"""`vdi delete` deletes a session."""

from typing import TYPE_CHECKING

import click

from vdi_operator.cli.command import on_cluster, output_option
from vdi_operator.cli.selection import (
    REQUESTS_AT_ONCE,
    Outcome,
    Selection,
    count_sessions,
    select,
    session_or_selector,
)
from vdi_operator.cli.terminal import confirm, table
from vdi_operator.policy.formatting import format_time

if TYPE_CHECKING:
    from vdi_operator.api.session import Session
    from vdi_operator.cli.cluster import Cluster


@click.command()
@session_or_selector
@click.option("-y", "--yes", is_flag=True, help="Do not ask, even if files are lost.")
@output_option
@on_cluster
async def delete(cluster: "Cluster", name: str | None, selector: str | None, yes: bool) -> None:
    """Delete a session, and say what becomes of its home.

    It asks first if files would be lost. With -l, it lists the sessions and always asks.
    """
    selection = await select(cluster, name, selector)
    if selection.many and not yes:
        await _confirm_many(selection)
    confirmed = yes or selection.many
    await selection.run(lambda session: _delete(cluster, session, confirmed), at_once=REQUESTS_AT_ONCE)


async def _confirm_many(selection: Selection) -> None:
    from vdi_operator.api.session import Session, read_session
    from vdi_operator.policy.homes import HomeFate, home_fate

    cluster, rows, losses, backed_up = selection.cluster, [], 0, 0
    for summary in selection.sessions:
        session, home = read_session(summary.body), "<unknown>"
        if isinstance(session, Session):
            home = fate = home_fate(session.spec, orphans=session.meta.orphans)
            runs = session.status.pod_name is not None
            if fate is HomeFate.KEPT and runs and await cluster.scratch_home_warning(session):
                home = "Kept, but HOME is scratch space"
            losses += home is not HomeFate.KEPT and (runs or fate is not HomeFate.TEMPORARY)
            if fate is HomeFate.DELETED and session.status.last_backup:
                home, backed_up = "Deleted, but its backups stay", backed_up + 1
        rows.append([summary.meta.name, summary.user, summary.phase, home])
    table(["NAME", "USER", "PHASE", "HOME"], rows, err=True)
    lost = "lost for good, unless a backup has them" if backed_up else "lost for good"
    loss = f"Files in {losses} of their homes are {lost}." if losses else "No files are lost."
    confirm(f"This deletes {count_sessions(len(rows))} from {cluster.scope}. {loss}")


async def _delete(cluster: "Cluster", session: "Session", yes: bool) -> Outcome:
    from vdi_operator.api.resources import SESSIONS
    from vdi_operator.cli.locking import fail_if_held
    from vdi_operator.policy.homes import HomeFate, home_fate

    await fail_if_held(cluster, session)
    meta, pvc = session.meta, session.status.claim_name
    fate = home_fate(session.spec, orphans=meta.orphans)
    backups = _what_backups_keep(session) if fate is HomeFate.DELETED else ""
    if not yes and (fate is HomeFate.DELETED or (fate is HomeFate.TEMPORARY and session.status.pod_name)):
        confirm(
            f'Deleting session "{meta.name}" of {session.spec.user} also deletes the files in its home.{backups}'
        )
    elif not yes and session.status.pod_name and (warning := await cluster.scratch_home_warning(session)):
        confirm(f'Deleting session "{meta.name}" of {session.spec.user} stops its desktop. {warning}')
    await cluster.client.delete(SESSIONS, meta)

    home = f'Its home "{pvc}"' if pvc else "Its home, if it has one yet,"
    outcome = {
        HomeFate.TEMPORARY: "Its home was temporary, and is gone.",
        HomeFate.DELETED: f"{home} is deleted too, unless an earlier session left it behind.{backups}",
        HomeFate.KEPT: f"{home} is kept, and returns to the next session of this name and user.",
    }[fate]
    result = meta.key._asdict() | {"home": fate.value, "claimName": pvc}
    return Outcome(result, f'Deleted session "{meta.name}". {outcome}')


def _what_backups_keep(session: "Session") -> str:
    if (last := session.status.last_backup) is None:
        return ""
    return (
        f' Its backups, the last of {format_time(last.time)}, stay until "kubectl vdi purge" erases them.'
        " A new session of this name and user can restore them."
    )
