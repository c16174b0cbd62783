"""`vdi share` lets others see or use a desktop."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import click

from vdi_operator.cli.command import on_cluster, output_option
from vdi_operator.cli.parameters import Duration
from vdi_operator.cli.selection import (
    REQUESTS_AT_ONCE,
    Outcome,
    SelectingCommand,
    Selection,
    select,
    session_or_selector,
)
from vdi_operator.cli.terminal import Failure, dump, note, table
from vdi_operator.policy.formatting import format_time

if TYPE_CHECKING:
    from vdi_operator.api.meta import Json
    from vdi_operator.api.session import Session, Share
    from vdi_operator.api.template import Template
    from vdi_operator.cli.cluster import Cluster


_HEADINGS = ["KIND", "NAME", "ACCESS", "ENDS"]


@click.command(cls=SelectingCommand)
@session_or_selector
@click.argument("guest", metavar="[USER]", required=False)
@click.option("--group", is_flag=True, help="USER is the name of a group.")
@click.option("--control", is_flag=True, help="Let them type and click, not only watch.")
@click.option("--for", "length", type=Duration(), help="End the share after this long, such as 2h.")
@click.option("--remove", is_flag=True, help="Take the share away, and close its connections.")
@output_option
@on_cluster
async def share(
    cluster: "Cluster",
    name: str | None,
    selector: str | None,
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
    selection = await select(cluster, name, selector)
    wanted = None
    if guest is not None:
        end = (await tickets.who_am_i(cluster.client)).now + length if length else None
        fields = {"group" if group else "user": guest, "access": Access.CONTROL if control else Access.VIEW}
        try:
            wanted = Share.model_validate(fields | {"expiresAt": end})
        except ValidationError as error:
            raise Failure(describe_error(error, "share")) from error
        if remove:
            _check_share_exists(selection, wanted)
    if selection.many:
        await _share_many(selection, wanted, remove)
        return
    session = sessions.readable(selection.sessions[0].body)
    if wanted:
        session = await _change(cluster, session, wanted, remove)
        if session.status.url and not remove:
            note(f"Guests sign in at {session.status.url}")
    if cluster.flags.output:
        dump({"items": [entry.to_json() for entry in session.spec.shared_with]}, cluster.flags.output)
    elif rows := await _rows(cluster, session):
        table(_HEADINGS, rows)
    else:
        note(f'Session "{session.meta.name}" is shared with nobody.')


async def _share_many(selection: Selection, wanted: "Share | None", remove: bool) -> None:
    """Says what changed for each session or, without `wanted`, prints one table of all their shares."""
    cluster = selection.cluster
    rows: list[list[str]] = []

    async def act(session: "Session") -> Outcome:
        name, sentence = session.meta.name, ""
        if wanted and remove:
            was_shared = any(_has_guest_of(entry.to_json(), wanted) for entry in session.spec.shared_with)
            session = await _change(cluster, session, wanted, remove)
            sentence = f'Session "{name}" {"is no longer" if was_shared else "was not"} shared with {_guest(wanted)}.'
        elif wanted:
            session = await _change(cluster, session, wanted, remove)
            until = f" until {format_time(wanted.expires_at)}" if wanted.expires_at else ""
            sentence = f'Session "{name}" gives {wanted.access} to {_guest(wanted)}{until}.'
        elif not cluster.flags.output:
            rows.extend([name, *row] for row in await _rows(cluster, session) or [["<none>", "", "", ""]])
        shares = [entry.to_json() for entry in session.spec.shared_with]
        return Outcome(session.meta.key._asdict() | {"sharedWith": shares}, sentence)

    try:
        await selection.run(act, at_once=REQUESTS_AT_ONCE)
    finally:
        if rows:
            table(["SESSION", *_HEADINGS], sorted(rows))


async def _change(cluster: "Cluster", session: "Session", share: "Share", remove: bool) -> "Session":
    from vdi_operator.actions import sessions

    if remove:
        return sessions.readable(await sessions.unshare(cluster.client, session, share))
    await _check_template_allows(cluster, session, share)
    return sessions.readable(await sessions.share(cluster.client, session, share))


def _guest(share: "Share") -> str:
    return f'user "{share.user}"' if share.user else f'group "{share.group}"'


def _has_guest_of(entry: "Json", share: "Share") -> bool:
    return (entry.get("user"), entry.get("group")) == (share.user, share.group)


def _check_share_exists(selection: Selection, share: "Share") -> None:
    """Without this check, removing a misspelt name would look as if access had been taken away."""
    entries = (entry for one in selection.sessions for entry in one.body["spec"].get("sharedWith", ()))
    if any(_has_guest_of(entry, share) for entry in entries):
        return
    if selection.many:
        raise Failure(f"No session that matches is shared with {_guest(share)}. Leave out USER to list them.")
    name = selection.sessions[0].meta.name
    raise Failure(f'Session "{name}" is not shared with {_guest(share)}. See "kubectl vdi share {name}".')


async def _check_template_allows(cluster: "Cluster", session: "Session", share: "Share") -> None:
    from vdi_operator.policy.access import connection_policy, share_fault

    template = await cluster.get_template(session.spec.template)
    if template and (fault := share_fault(share, connection_policy(template.spec), template.meta.name)):
        raise Failure(fault)


async def _rows(cluster: "Cluster", session: "Session") -> list[list[str]]:
    shares = session.spec.shared_with
    template = await cluster.get_template(session.spec.template) if shares else None
    return [
        ["User" if s.user else "Group", s.user or s.group or "", _format_access(s, template), _format_end(s)]
        for s in shares
    ]


def _format_access(share: "Share", template: "Template | None") -> str:
    """The access that the guest gets, which is less than the share asks for if the template allows less."""
    from vdi_operator.policy.access import allowed_access, connection_policy

    given = allowed_access(share.access, connection_policy(template.spec)) if template else share.access
    return share.access if given is share.access else f"{given or 'None'} (template forbids {share.access})"


def _format_end(share: "Share") -> str:
    if share.expires_at is None:
        return "never"
    return format_time(share.expires_at) + (" (ended)" if share.expires_at <= datetime.now(UTC) else "")
