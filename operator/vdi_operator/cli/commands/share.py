"""`vdi share` lets others see or use a desktop."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import click

from vdi_operator.cli.command import on_cluster, output_option
from vdi_operator.cli.completion import session_argument
from vdi_operator.cli.parameters import Duration
from vdi_operator.cli.terminal import Failure, dump, note, table
from vdi_operator.policy.formatting import format_time

if TYPE_CHECKING:
    from vdi_operator.api.session import Session, Share
    from vdi_operator.api.template import Template
    from vdi_operator.cli.cluster import Cluster


@click.command()
@session_argument
@click.argument("guest", metavar="[USER]", required=False)
@click.option("--group", is_flag=True, help="USER is the name of a group.")
@click.option("--control", is_flag=True, help="Let them type and click, not only watch.")
@click.option("--for", "length", type=Duration(), help="End the share after this long, such as 2h.")
@click.option("--remove", is_flag=True, help="Take the share away, and close its connections.")
@output_option
@on_cluster
async def share(
    cluster: "Cluster",
    name: str,
    guest: str | None,
    group: bool,
    control: bool,
    length: timedelta | None,
    remove: bool,
) -> None:
    """Share a desktop, take a share away, or list shares.

    Without USER, it lists. Sharing with someone again replaces their share.
    """
    from pydantic import ValidationError

    from vdi_operator.actions import sessions, tickets
    from vdi_operator.api.fields import describe_error
    from vdi_operator.api.session import Access, Share

    if guest is None and (group or control or length or remove):
        raise click.UsageError("Name the user or the group.")
    if remove and (control or length):
        raise click.UsageError("--remove takes neither --control nor --for.")
    session = await cluster.find_session(name)
    if guest is not None:
        end = (await tickets.who_am_i(cluster.client)).now + length if length else None
        fields = {"group" if group else "user": guest, "access": Access.CONTROL if control else Access.VIEW}
        try:
            wanted = Share.model_validate(fields | {"expiresAt": end})
        except ValidationError as error:
            raise Failure(describe_error(error, "share")) from error
        if remove:
            _check_share_exists(session, wanted)
            session = sessions.readable(await sessions.unshare(cluster.client, session, wanted))
        else:
            await _check_template_allows(cluster, session, wanted)
            session = sessions.readable(await sessions.share(cluster.client, session, wanted))
            if session.status.url:
                note(f"Guests sign in at {session.status.url}")
    await _print_shares(cluster, session)


def _check_share_exists(session: "Session", share: "Share") -> None:
    """Without this check, removing a misspelt name would look as if access had been taken away."""
    if not any((entry.user, entry.group) == (share.user, share.group) for entry in session.spec.shared_with):
        who = f'user "{share.user}"' if share.user else f'group "{share.group}"'
        name = session.meta.name
        raise Failure(f'Session "{name}" is not shared with {who}. See "kubectl vdi share {name}".')


async def _check_template_allows(cluster: "Cluster", session: "Session", share: "Share") -> None:
    from vdi_operator.policy.access import connection_policy, share_fault

    template = await cluster.get_template(session.spec.template)
    if template and (fault := share_fault(share, connection_policy(template.spec), template.meta.name)):
        raise Failure(fault)


async def _print_shares(cluster: "Cluster", session: "Session") -> None:
    shares, output = session.spec.shared_with, cluster.flags.output
    if output:
        dump({"items": [entry.to_json() for entry in shares]}, output)
    elif shares:
        template = await cluster.get_template(session.spec.template)
        rows = [
            [
                "User" if s.user else "Group",
                s.user or s.group or "",
                _format_access(s, template),
                _format_end(s),
            ]
            for s in shares
        ]
        table(["KIND", "NAME", "ACCESS", "ENDS"], rows)
    else:
        note(f'Session "{session.meta.name}" is shared with nobody.')


def _format_access(share: "Share", template: "Template | None") -> str:
    """The access that the guest gets, which is less than the share asks for if the template allows less."""
    from vdi_operator.policy.access import allowed_access, connection_policy

    given = allowed_access(share.access, connection_policy(template.spec)) if template else share.access
    return share.access if given is share.access else f"{given or 'None'} (template forbids {share.access})"


def _format_end(share: "Share") -> str:
    if share.expires_at is None:
        return "never"
    return format_time(share.expires_at) + (" (ended)" if share.expires_at <= datetime.now(UTC) else "")
