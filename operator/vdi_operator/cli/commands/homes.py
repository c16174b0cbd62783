"""`vdi homes` lists the PVCs that hold homes."""

from datetime import datetime
from typing import TYPE_CHECKING

import click

from vdi_operator.cli.command import all_namespaces_option, mine_option, on_cluster, output_option
from vdi_operator.cli.terminal import dump, note
from vdi_operator.policy.formatting import format_time

if TYPE_CHECKING:
    from vdi_operator.actions.homes import Home
    from vdi_operator.cli.cluster import Cluster
    from vdi_operator.workload.pvc import Pvc


@click.command()
@mine_option
@all_namespaces_option
@output_option
@on_cluster
async def homes(cluster: "Cluster", mine: bool) -> None:
    """List homes: whose, how big, and when last used."""
    found, pvcs = await _list_homes(cluster)
    last_used = {(pvc.meta.namespace, pvc.meta.name): pvc.last_used for pvc in pvcs}
    if mine:
        found = [home for home in found if home.user == await cluster.user()]
    found = await _mark_mounted(cluster, found)
    listed = [(home, last_used.get((home.namespace, home.name))) for home in found]
    if cluster.flags.output:
        items = [home.to_json() | ({"lastUsed": format_time(used)} if used else {}) for home, used in listed]
        dump({"items": items}, cluster.flags.output)
        return
    headings = ["NAME", "SESSION", "USER", "SIZE", "STATE", "IN-USE", "LAST-USED"]
    cluster.print_table("homes", headings, [_row(home, used) for home, used in listed])


def _row(home: "Home", last_used: datetime | None) -> list[str]:
    recorded = format_time(last_used) if last_used else "<unknown>"
    use = ["yes", "now"] if home.in_use else ["no", recorded]
    return [home.namespace, home.name, home.session, home.user, home.size or "<unknown>", home.state, *use]


async def _list_homes(cluster: "Cluster") -> "tuple[list[Home], list[Pvc]]":
    from vdi_operator.actions.homes import homes_from_pvcs, homes_from_sessions
    from vdi_operator.api.names import MANAGED_SELECTOR
    from vdi_operator.api.resources import PVCS, SESSIONS
    from vdi_operator.api.session import Session, read_session
    from vdi_operator.cli.cluster import unless_forbidden
    from vdi_operator.workload.pvc import Pvc

    sessions = [read_session(body) for body in await cluster.list_objects(SESSIONS)]
    bodies = await unless_forbidden(cluster.list_objects(PVCS, MANAGED_SELECTOR))
    if bodies is None:
        note(
            "You may not list persistentvolumeclaims, so the homes of deleted sessions are left out,"
            " no last use is known, and a size shows only where a session asks for one."
        )
        return homes_from_sessions(session for session in sessions if isinstance(session, Session)), []
    pvcs = [Pvc.read(body) for body in bodies]
    return homes_from_pvcs(pvcs, sessions), pvcs


async def _mark_mounted(cluster: "Cluster", found: "list[Home]") -> "list[Home]":
    """Marks a home as in use if a Pod mounts it. A Pod can outlast its session, and then no status shows it."""
    namespaces = {home.namespace for home in found if home.state in ("Retained", "Terminating")}
    mounted = {pvc for name in namespaces for pod in await cluster.list_pods(name) for pvc in pod.pvcs_in_use}
    return [
        home.model_copy(update={"in_use": True}) if (home.namespace, home.name) in mounted else home
        for home in found
    ]
