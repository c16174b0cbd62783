"""`vdi delete` deletes a session."""

from typing import TYPE_CHECKING

import click

from vdi_operator.cli.command import on_cluster, output_option
from vdi_operator.cli.completion import session_argument
from vdi_operator.cli.terminal import confirm

if TYPE_CHECKING:
    from vdi_operator.cli.cluster import Cluster


@click.command()
@session_argument
@click.option("-y", "--yes", is_flag=True, help="Do not ask, even if files are lost.")
@output_option
@on_cluster
async def delete(cluster: "Cluster", name: str, yes: bool) -> None:
    """Delete a session, and say what becomes of its home.

    It asks first if files would be lost.
    """
    from vdi_operator.api.resources import SESSIONS
    from vdi_operator.policy.homes import HomeFate, home_fate

    session = await cluster.find_session(name)
    meta, pvc = session.meta, session.status.claim_name
    fate = home_fate(session.spec, orphans=meta.orphans)
    if not yes and (fate is HomeFate.DELETED or (fate is HomeFate.TEMPORARY and session.status.pod_name)):
        confirm(f'Deleting session "{meta.name}" of {session.spec.user} also deletes the files in its home.')
    elif not yes and session.status.pod_name and (warning := await cluster.scratch_home_warning(session)):
        confirm(f'Deleting session "{meta.name}" of {session.spec.user} stops its desktop. {warning}')
    await cluster.client.delete(SESSIONS, meta)

    home = f'Its home "{pvc}"' if pvc else "Its home, if it has one yet,"
    outcome = {
        HomeFate.TEMPORARY: "Its home was temporary, and is gone.",
        HomeFate.DELETED: f"{home} is deleted too, unless an earlier session left it behind.",
        HomeFate.KEPT: f"{home} is kept, and returns to the next session of this name and user.",
    }[fate]
    result = meta.key._asdict() | {"home": fate.value, "claimName": pvc}
    cluster.report(result, f'Deleted session "{meta.name}". {outcome}')
