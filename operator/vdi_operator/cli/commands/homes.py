"""`vdi homes` lists the PVCs that hold homes."""

from datetime import timedelta
from typing import TYPE_CHECKING

import click

from vdi_operator.cli.command import all_namespaces_option, mine_option, on_cluster, output_option
from vdi_operator.cli.parameters import Duration
from vdi_operator.cli.terminal import Failure, dump, note
from vdi_operator.policy.formatting import format_duration, format_time

if TYPE_CHECKING:
    from vdi_operator.actions.homes import Home, HomeUse
    from vdi_operator.api.meta import Json, Key
    from vdi_operator.cli.cluster import Cluster


@click.command()
@mine_option
@click.option(
    "--unused-for", type=Duration(), help="List only those that nobody has used for this long, such as 365d."
)
@all_namespaces_option
@output_option
@on_cluster
async def homes(cluster: "Cluster", mine: bool, unused_for: timedelta | None) -> None:
    """List homes: whose, how big, and when last used."""
    from vdi_operator.api.meta import Key
    from vdi_operator.cli.unused_homes import cutoff_for, note_uncertain

    found, uses = await _list_homes(cluster, needs_pvcs=unused_for is not None)
    if mine:
        found = [home for home in found if home.user == await cluster.user()]
    listed = [(home, uses.get(Key(home.namespace, home.name))) for home in found]
    headings, plural = ["NAME", "SESSION", "USER", "SIZE", "STATE", "IN-USE", "LAST-USED"], "homes"
    if unused_for:
        cutoff = await cutoff_for(cluster, unused_for)
        note_uncertain([use for _, use in listed if use], cutoff)
        listed = [(home, use) for home, use in listed if use and use.is_unused_since(cutoff)]
        headings, plural = [*headings, "UNUSED-SINCE"], f"homes unused for {format_duration(unused_for)}"
    if cluster.flags.output:
        dump({"items": [_to_json(home, use) for home, use in listed]}, cluster.flags.output)
    else:
        cluster.print_table(plural, headings, [_row(home, use)[: 1 + len(headings)] for home, use in listed])


def _times(use: "HomeUse | None") -> dict[str, str]:
    times = {"lastUsed": use.pvc.last_used, "unusedSince": use.unused_since} if use else {}
    return {name: format_time(time) for name, time in times.items() if time}


def _to_json(home: "Home", use: "HomeUse | None") -> "Json":
    return home.to_json() | _times(use)


def _row(home: "Home", use: "HomeUse | None") -> list[str]:
    last_used, since = (_times(use).get(name, "<unknown>") for name in ("lastUsed", "unusedSince"))
    usage = ["yes", "now", since] if home.in_use else ["no", last_used, since]
    return [home.namespace, home.name, home.session, home.user, home.size or "<unknown>", home.state, *usage]


async def _list_homes(cluster: "Cluster", *, needs_pvcs: bool) -> "tuple[list[Home], dict[Key, HomeUse]]":
    from vdi_operator.actions.homes import homes_from_pvcs, homes_from_sessions
    from vdi_operator.api.names import MANAGED_SELECTOR
    from vdi_operator.api.resources import PVCS, SESSIONS
    from vdi_operator.api.session import Session, read_session
    from vdi_operator.cli.cluster import unless_forbidden
    from vdi_operator.cli.unused_homes import list_uses

    sessions = await cluster.list_objects(SESSIONS)
    pvcs = await unless_forbidden(cluster.list_objects(PVCS, MANAGED_SELECTOR))
    if pvcs is None and needs_pvcs:
        raise Failure(
            "--unused-for needs the verb list on persistentvolumeclaims, which record a home's last use."
        )
    if pvcs is None:
        note(
            "You may not list persistentvolumeclaims, so the homes of deleted sessions are left out,"
            " no last use is known, and a size shows only where a session asks for one."
        )
        return homes_from_sessions(one for one in map(read_session, sessions) if isinstance(one, Session)), {}
    uses = await list_uses(cluster, sessions, pvcs)
    found = homes_from_pvcs(
        (use.pvc for use in uses.values()), (use.session for use in uses.values() if use.session)
    )
    # A Pod can outlast its session, and then no status shows that the home is in use.
    mounted = {key for key, use in uses.items() if use.mounted}
    return [
        home.model_copy(update={"in_use": True})
        if home.state != "Unused" and (home.namespace, home.name) in mounted
        else home
        for home in found
    ], uses
