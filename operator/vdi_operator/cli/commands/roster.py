"""`vdi roster apply` makes a session for each person on a class list."""

import re
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from vdi_operator.cli.command import Flags, cluster_options, output_option, run_on_cluster
from vdi_operator.cli.parameters import ObjectName, UserName
from vdi_operator.cli.terminal import Failure, dump, note

if TYPE_CHECKING:
    from vdi_operator.cli.cluster import Cluster
    from vdi_operator.cli.roster.roster import Roster


@click.group()
@cluster_options
@output_option
@click.pass_context
def roster(ctx: click.Context, /, **flags: Any) -> None:
    """Run a class from its list."""
    ctx.default_map = {"apply": {name: value for name, value in flags.items() if value}}


@roster.command()
@click.argument("file", type=click.File("rb"))
@click.option(
    "--name", required=True, type=ObjectName(), help="The roster's name, which labels its sessions."
)
@click.option("--template", required=True, type=ObjectName(), help="The template of the desktops.")
@click.option("--schedule", metavar="CRON", help='When the desktops start, such as "45 8 * * 1-5".')
@click.option("--keep-for", metavar="DURATION", help="No idle stop for this long after that (default: 1h).")
@click.option(
    "--time-zone", metavar="ZONE", help="For the desktops, --schedule and --expires (default: UTC)."
)
@click.option("--cpu", metavar="CORES", help="The CPU limit, such as 2 or 500m.")
@click.option("--memory", metavar="SIZE", help="The memory limit, such as 4Gi.")
@click.option("--gpu", type=click.IntRange(0), metavar="COUNT", help="The number of GPUs.")
@click.option("--home-size", metavar="SIZE", help="The least size of a home, such as 20Gi.")
@click.option("--run-time", metavar="DURATION", help="How long a desktop may run at a time, such as 4h.")
@click.option("--expires", metavar="TIME", help="When the sessions expire, such as 2027-07-01.")
@click.option("--tutor", "tutors", type=UserName(), multiple=True, help="Share every desktop with this user.")
@click.option("--tutor-group", "tutor_groups", type=UserName(), multiple=True, help="And with this group.")
@click.option("--tutor-control", is_flag=True, help="Let tutors type and click, not only watch.")
@click.option("--column", metavar="HEADING", help="The column of user names, if it is not plain which.")
@click.option("--encoding", metavar="NAME", default="utf-8", help="FILE's encoding, if it is not UTF-8.")
@click.option("--user-prefix", metavar="TEXT", default="", help="Put this before each user name in FILE.")
@click.option("--lower-case/--keep-case", default=None, help="What to do with capitals in user names.")
@click.option(
    "--prune", is_flag=True, help="Remove the sessions of those who have left, and keep their homes."
)
@click.option("-y", "--yes", is_flag=True, help="Do not ask before changing or removing sessions.")
@click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
@output_option
@cluster_options
@click.pass_context
def apply(ctx: click.Context, /, prune: bool, yes: bool, dry_run: bool, **values: Any) -> None:
    """Make a session for each person in FILE, a CSV class list. "-" is standard input.

    No desktop starts until it is opened or its schedule starts it. Run it again, with all its flags, when the list
    or a flag changes: it shows what differs, and asks before it changes or removes a session.

    With -o, it prints the manifests and changes nothing.
    """
    flags = Flags.of(ctx)
    if flags.output and prune:
        raise click.UsageError("-o only prints manifests, so it cannot --prune. Your GitOps tool does that.")
    wanted, users = _read(**{name: value for name, value in values.items() if name not in Flags._fields})
    if flags.output:
        items = [wanted.manifest_for(user, flags.namespace) for user in users.values()]
        dump({"apiVersion": "v1", "kind": "List", "items": items}, flags.output)
        return

    async def run(cluster: "Cluster") -> None:
        from vdi_operator.cli.roster.apply import apply_roster

        await apply_roster(cluster, wanted, users, prune=prune, yes=yes, dry_run=dry_run)

    run_on_cluster(flags, run)


def _read(
    file: BinaryIO,
    column: str | None,
    encoding: str,
    user_prefix: str,
    lower_case: bool | None,
    **values: Any,
) -> "tuple[Roster, dict[str, str]]":
    """Returns the roster, and its users by the names of their sessions."""
    from dataclasses import replace
    from datetime import UTC, datetime

    from vdi_operator.cli.roster.class_list import MAX_BYTES, read_class_list
    from vdi_operator.cli.roster.columns import BadList
    from vdi_operator.cli.roster.flags import RosterFlags
    from vdi_operator.cli.roster.letter_case import should_lower_case

    if not re.fullmatch(r"[!-~]{0,128}", user_prefix):
        raise click.BadParameter(f"{user_prefix!r} is not a prefix such as oidc:", param_hint="--user-prefix")
    flags, now = RosterFlags(**values), datetime.now(UTC)
    wanted = flags.to_roster(now)
    try:
        people = read_class_list(file.read(MAX_BYTES + 1), encoding=encoding, column=column)
        if should_lower_case(people, flags.tutors) if lower_case is None else lower_case:
            people = [person._replace(user=person.user.lower()) for person in people]
            wanted = replace(flags, tutors=[tutor.lower() for tutor in flags.tutors]).to_roster(now)
        return wanted, wanted.users_by_session(p._replace(user=user_prefix + p.user) for p in people)
    except BadList as error:
        for fault in error.args:
            note(fault)
        raise Failure("The class list cannot be used, so nothing was changed.") from error
