"""`vdi purge` off-boards a user, or clears out unused homes. It asks and prints, and `cli/purge.py` removes."""

from collections import Counter
from datetime import timedelta
from typing import TYPE_CHECKING

import click

from vdi_operator.cli.command import all_namespaces_option, on_cluster, output_option, timeout_option
from vdi_operator.cli.parameters import Duration, UserName
from vdi_operator.cli.terminal import Failure, confirm, dump, note, say, table
from vdi_operator.policy.formatting import format_duration, format_time

if TYPE_CHECKING:
    from vdi_operator.actions.user_resources import Inventory, UserResource
    from vdi_operator.cli.cluster import Cluster
    from vdi_operator.cli.purge import Purge, Result
    from vdi_operator.cli.purge_targets import Target


def _require_a_target(ctx: click.Context, _: click.Parameter, user: str | None) -> str | None:
    if not (user or ctx.params.get("unused_for") or ctx.resilient_parsing):
        raise click.UsageError("Give --user NAME, --unused-for DURATION, or both.")
    return user


@click.command()
@click.option(
    "--user", type=UserName(), callback=_require_a_target, help="The person's exact Kubernetes user name."
)
@click.option(
    "--unused-for",
    type=Duration(),
    is_eager=True,
    help="Remove only homes that nobody has used for this long, such as 365d, and their stopped sessions.",
)
@click.option("--dry-run", is_flag=True, help="Only list what would go, and check your permissions.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask for confirmation.")
@all_namespaces_option
@timeout_option
@output_option
@on_cluster
async def purge(
    cluster: "Cluster",
    user: str | None,
    unused_for: timedelta | None,
    dry_run: bool,
    yes: bool,
    max_wait: timedelta,
) -> None:
    """Remove a person's sessions, homes, backups and shares, or unused homes.

    It lists them and asks first. The files in the homes are lost. It removes nothing of a person whose data is
    under a hold. Run it again to finish an interrupted run.
    """
    from vdi_operator.cli.purge import Purge, Result
    from vdi_operator.cli.purge_targets import Person, UnusedHomes
    from vdi_operator.cli.unused_homes import cutoff_for

    everywhere, output = cluster.flags.all_namespaces, cluster.flags.output
    scope = "all namespaces" if everywhere else cluster.scope
    target: Target = (
        UnusedHomes(cluster, user, await cutoff_for(cluster, unused_for))
        if unused_for
        else Person(cluster, str(user))
    )
    length = format_duration(unused_for) if unused_for else None
    whose = ", ".join(filter(None, [user and f'of "{user}"', length and f"unused for {length}"]))
    job = Purge(cluster, target)
    await job.check_may_list()
    inventory = await job.list_resources()
    note(f"Searched {scope}" + ("." if everywhere else " only. -A searches all."))
    found, held = await _pick(job, target, inventory)
    near, near_error = _near_matches(user, inventory, cluster.scope) if user else ([], None)
    if found and not (output and (yes or dry_run)):
        _print_table(target, found, err=bool(output))
    await job.dry_run(found)

    result = Result(found, {}, set())
    if found and not dry_run:
        if not yes:
            has_files = any(resource.kind != "Share" for resource in found)
            loss = " The files in their homes are lost for good." if has_files else ""
            confirm(f"This removes {_count_by_kind(found)} {whose} from {scope}.{loss}")
        result = await job.remove(found, max_wait)
    for resource in result.seen:
        if resource.id in result.kept:
            note(f"Kept {resource}, which has come into use since it was listed.")

    causes = [*result.remaining.values()]
    if await job.may_miss_backups():
        causes.append("Templates here make backups, and you may not list vdihomebackups to erase them.")
    for pod in [] if dry_run else await job.orphaned_pods():
        causes.append(
            f"Pod {pod} has outlived its session. Check that the operator and the Pod's node are running."
        )

    if output:
        items = [_to_json(resource, _state(resource, result, dry_run), result) for resource in result.seen]
        items += [_to_json(resource, "Held", result) for resource in held]
        searched = {"namespace": None if everywhere else cluster.namespace, "allNamespaces": bool(everywhere)}
        asked = {"user": user, "unusedFor": length, **searched, "dryRun": dry_run}
        dump(asked | {"items": items, "nearMatches": near}, output)
    elif not (causes or near_error):
        say(
            _summary([one for one in result.seen if one.id not in result.kept], target, whose, scope, dry_run)
        )
    if causes:
        raise Failure(f"Not everything {whose} is gone. {' '.join(causes)} Run this again to finish.")
    if near_error:
        raise Failure(near_error)


async def _pick(
    job: "Purge", target: "Target", inventory: "Inventory"
) -> "tuple[list[UserResource], list[UserResource]]":
    """Returns what is to go and what a hold protects, and says what else is left out."""
    from vdi_operator.cli.purge_targets import UnusedHomes
    from vdi_operator.cli.unused_homes import note_uncertain

    await job.holds.refresh()
    if not job.holds.are_visible:
        note("You may not list vdiuserlocks, so only the admission policy protects data under a hold.")
    if target.user and (hold := job.holds.on(target.user)):
        raise Failure(f"Nothing was removed. {hold} Purge again once that is lifted.")
    picked = await target.pick(inventory)
    held = [resource for resource in picked if job.holds.on(resource.user)]
    for user in sorted({resource.user for resource in held}):
        note(f"{job.holds.on(user)} It is left alone.")
    for user, pvc in inventory.copied_pvcs:
        if user == target.user:
            note(
                f"Claim {pvc.key} is marked as their home, but the operator did not make it. It is left alone."
            )
    if isinstance(target, UnusedHomes):
        homes = [one for one in inventory.resources if one.kind == "Home" and target.user in (None, one.user)]
        note_uncertain([target.uses[home.meta.key] for home in homes], target.cutoff)
    return [resource for resource in picked if not job.holds.on(resource.user)], held


def _near_matches(user: str, inventory: "Inventory", scope: str) -> tuple[list[str], str | None]:
    """Returns the similar names that have resources, and the error to end with if `user` itself has none."""
    from vdi_operator.policy.user_names import UserNames, quote_names

    users = {resource.user for resource in inventory.resources}
    if not (near := UserNames(users).near(user)):
        return [], None
    advice = "Kubernetes takes each spelling for a different person. If it is the same one, purge that name"
    if user in users:
        note(f"There are also resources of {quote_names(near)}, which are left alone. {advice} too.")
        return near, None
    return (
        near,
        f'Nothing in {scope} belongs to "{user}", but there are resources of {quote_names(near)}. {advice}.',
    )


def _print_table(target: "Target", found: "list[UserResource]", *, err: bool) -> None:
    from vdi_operator.cli.purge_targets import UnusedHomes

    headings = ["KIND", "NAMESPACE", "NAME", "DETAIL"]
    rows = [[resource.kind, *resource.meta.key, resource.detail] for resource in found]
    if isinstance(target, UnusedHomes):
        headings[3:3] = ["USER", "UNUSED-SINCE"]
        for row, resource in zip(rows, found, strict=True):
            since = target.unused_since(resource)
            row[3:3] = [resource.user, format_time(since) if since else ""]
    table(headings, rows, err=err)


def _summary(gone: "list[UserResource]", target: "Target", whose: str, scope: str, dry_run: bool) -> str:
    from vdi_operator.cli.purge_targets import Person

    if gone and dry_run:
        return f"Would remove {_count_by_kind(gone)} {whose} from {scope}. Nothing was changed."
    if gone:
        return f"Removed {_count_by_kind(gone)} {whose} from {scope}."
    if isinstance(target, Person):
        return (
            f'Nothing in {target.cluster.scope} belongs to "{target.user}". User names are matched exactly.'
        )
    return f"No home {whose} is left to remove from {scope}."


def _count_by_kind(resources: "list[UserResource]") -> str:
    """Returns a phrase such as "1 session, 2 homes and 1 share"."""
    counts = Counter(resource.kind.lower() for resource in resources)
    *most, last = (
        f"all backups of {count} home{'s' * (count > 1)}"
        if kind == "backup"
        else f"{count} {kind}{'s' * (count > 1)}"
        for kind, count in counts.items()
    )
    return f"{', '.join(most)} and {last}" if most else last


def _state(resource: "UserResource", result: "Result", dry_run: bool) -> str:
    if dry_run:
        return "Found"
    return (
        "Remaining"
        if resource.id in result.remaining
        else "Kept"
        if resource.id in result.kept
        else "Removed"
    )


def _to_json(resource: "UserResource", state: str, result: "Result") -> dict[str, str]:
    item = {
        "kind": resource.kind,
        **resource.meta.key._asdict(),
        "user": resource.user,
        "detail": resource.detail,
    }
    cause = result.remaining.get(resource.id)
    return item | {"state": state} | ({"cause": cause} if cause else {})
