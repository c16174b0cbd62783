"""Lists of sessions and of homes."""

from typing import TYPE_CHECKING

import click

from vdi_operator.cli.command import all_namespaces_option, on_cluster, output_option
from vdi_operator.cli.terminal import age, dump, note, table

if TYPE_CHECKING:
    from vdi_operator.cli.cluster import Cluster

_mine_option = click.option("--mine", is_flag=True, help="Only your own.")


@click.command("list")
@_mine_option
@all_namespaces_option
@output_option
@on_cluster
async def list_sessions(cluster: "Cluster", mine: bool) -> None:
    """List sessions, and what holds any of them up."""
    from vdi_operator.api.resources import SESSIONS
    from vdi_operator.api.session import read_session

    bodies = await cluster.every(SESSIONS)
    if mine:
        bodies = [body for body in bodies if body["spec"]["user"] == await cluster.user()]
    if cluster.flags.output:
        dump({"apiVersion": "v1", "kind": "List", "items": bodies}, cluster.flags.output)
        return
    rows = []
    for body in bodies:
        session, spec = read_session(body), body["spec"]
        meta, status = session.meta, session.status
        remark = next(
            filter(None, map(status.condition, ("Stalled", "Reconciling", "RestartRequired"))), None
        )
        standing = [status.phase or "Pending", age(meta.created), remark.message if remark else ""]
        rows.append([*meta.key, spec["user"], spec["template"], *standing])
    _show(cluster, "sessions", ["NAME", "USER", "TEMPLATE", "PHASE", "AGE", "MESSAGE"], rows)


@click.command()
@_mine_option
@all_namespaces_option
@output_option
@on_cluster
async def homes(cluster: "Cluster", mine: bool) -> None:
    """List homes: whose, how big, and whether in use."""
    from vdi_operator.actions.homes import homes_in, homes_named_by
    from vdi_operator.api.names import MANAGED_SELECTOR
    from vdi_operator.api.resources import CLAIMS, SESSIONS
    from vdi_operator.api.session import Session, read_session
    from vdi_operator.cli.cluster import unless_forbidden
    from vdi_operator.workload.claim import Claim

    sessions = [
        read for read in map(read_session, await cluster.every(SESSIONS)) if isinstance(read, Session)
    ]
    claims = await unless_forbidden(cluster.every(CLAIMS, MANAGED_SELECTOR))
    if claims is None:
        note(
            "You may not list persistentvolumeclaims, so the homes of deleted sessions are left out,"
            " and a size shows only where a session asks for one."
        )
    found = homes_named_by(sessions) if claims is None else homes_in(map(Claim.read, claims), sessions)
    if mine:
        found = [home for home in found if home.user == await cluster.user()]
    if cluster.flags.output:
        dump({"items": [home.to_json() for home in found]}, cluster.flags.output)
        return
    rows = [[h.namespace, h.name, h.session, h.user, h.size or "<unknown>", h.state] for h in found]
    _show(cluster, "homes", ["NAME", "SESSION", "USER", "SIZE", "STATE"], rows)


def _show(cluster: "Cluster", what: str, headings: list[str], rows: list[list[str]]) -> None:
    """Each row starts with its namespace."""
    if not rows:
        note(f"No {what} in {cluster.scope}.")
    elif cluster.flags.all_namespaces:
        table(["NAMESPACE", *headings], rows)
    else:
        table(headings, [row[1:] for row in rows])
