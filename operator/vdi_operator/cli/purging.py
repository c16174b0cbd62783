"""Off-boarding."""

from datetime import timedelta
from typing import TYPE_CHECKING

import click

from vdi_operator.cli.command import all_namespaces_option, on_cluster, output_option, timeout_option
from vdi_operator.cli.parameters import UserName
from vdi_operator.cli.terminal import Failure, confirm, dump, note, say, table

if TYPE_CHECKING:
    from vdi_operator.actions.holdings import Holding, Identity
    from vdi_operator.cli.cluster import Cluster


@click.command()
@click.option("--user", required=True, type=UserName(), help="Their exact Kubernetes user name.")
@click.option("--dry-run", is_flag=True, help="Only list it, and check your rights.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@all_namespaces_option
@timeout_option
@output_option
@on_cluster
async def purge(cluster: "Cluster", user: str, dry_run: bool, yes: bool, patience: timedelta) -> None:
    """Remove a person's sessions, homes and shares.

    It lists them and asks first. The files in the homes are lost. Run it again to finish an interrupted run.
    """
    from vdi_operator.cli.removal import Removal

    everywhere, output = cluster.flags.all_namespaces, cluster.flags.output
    scope = "all namespaces" if everywhere else cluster.scope
    removal = Removal(cluster, user)
    found, copies = await removal.survey()
    note(f"Searched {scope}" + ("." if everywhere else " only. -A searches all."))
    for copy in copies:
        note(f"Claim {copy.key} is marked as their home, but the operator did not make it. It is left alone.")
    if found and not (output and (yes or dry_run)):
        rows = [[holding.kind, *holding.meta.key, holding.detail] for holding in found]
        table(["KIND", "NAMESPACE", "NAME", "DETAIL"], rows, err=bool(output))
    await removal.rehearse(found)

    left: dict[Identity, str] = {}
    if found and not dry_run:
        if not yes:
            loss = " The files in their homes are lost for good." if _has_files(found) else ""
            confirm(f'This removes {_counted(found)} of "{user}" from {scope}.{loss}')
        found, left = await removal.carry_out(found, patience)

    if output:
        items = [_item(holding, dry_run, left.get(holding.identity)) for holding in found]
        searched = {"namespace": None if everywhere else cluster.namespace, "allNamespaces": bool(everywhere)}
        dump({"user": user, **searched, "dryRun": dry_run, "items": items}, output)
    elif not found:
        say(f'Nothing is held for "{user}" in {cluster.scope}. User names are matched exactly.')
    elif dry_run:
        say(f'Would remove {_counted(found)} of "{user}" from {scope}. Nothing was changed.')
    elif not left:
        say(f'Removed {_counted(found)} of "{user}" from {scope}.')
    if left:
        causes = " ".join(left.values())
        raise Failure(f'Not everything of "{user}" is gone. {causes} Run this again to finish.')


def _has_files(holdings: "list[Holding]") -> bool:
    return any(holding.kind != "Share" for holding in holdings)


def _counted(holdings: "list[Holding]") -> str:
    kinds = [holding.kind.lower() for holding in holdings]
    *most, last = (
        f"{kinds.count(kind)} {kind}{'s' * (kinds.count(kind) > 1)}" for kind in dict.fromkeys(kinds)
    )
    return f"{', '.join(most)} and {last}" if most else last


def _item(holding: "Holding", dry_run: bool, cause: str | None) -> dict[str, str]:
    state = "Found" if dry_run else "Remaining" if cause else "Removed"
    item = {"kind": holding.kind, **holding.meta.key._asdict(), "detail": holding.detail, "state": state}
    return item | ({"cause": cause} if cause else {})
