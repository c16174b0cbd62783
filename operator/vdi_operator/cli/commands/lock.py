"""`vdi lock` locks a person out."""

from datetime import timedelta
from typing import TYPE_CHECKING

import click

from vdi_operator.cli.command import on_cluster, output_option, timeout_option, wait_option
from vdi_operator.cli.parameters import UserName
from vdi_operator.cli.terminal import Failure, confirm, note

if TYPE_CHECKING:
    from vdi_operator.api.meta import Json
    from vdi_operator.api.session import Session
    from vdi_operator.cli.cluster import Cluster


@click.command()
@click.argument("user", type=UserName(), metavar="USER")
@click.option(
    "--hold/--no-hold", default=None, help="Keep their sessions, homes and backups from being deleted."
)
@click.option("--message", metavar="TEXT", help="What they are shown, such as whom to contact.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask, even if files are lost or USER looks mistaken.")
@wait_option
@timeout_option
@output_option
@on_cluster
async def lock(
    cluster: "Cluster",
    user: str,
    hold: bool | None,
    message: str | None,
    yes: bool,
    wait: bool,
    max_wait: timedelta,
) -> None:
    """End a person's access, and stop their desktops.

    It applies in every namespace, until "vdi unlock". Letter case in USER does not matter. If they are locked
    already, it changes only what you name.
    """
    from vdi_operator.actions import locks
    from vdi_operator.api.lock import Lock, fold_case, strictest
    from vdi_operator.api.resources import SESSIONS
    from vdi_operator.cli import locking

    caller = await cluster.user()
    if fold_case(caller) == fold_case(user):
        raise Failure(
            "You cannot lock yourself, because you could not unlock yourself again. Ask a colleague."
        )
    with locking.naming_the_role():
        before = strictest(await locks.locks_on(cluster.client, user))
    everyones = await locking.list_everywhere(cluster, SESSIONS)
    sessions = locking.sessions_of(everyones or (), user)
    if not (sessions or before):
        await _question_the_name(cluster, user, everyones, yes)
    if everyones is None:
        note("You may not list sessions in all namespaces, so this cannot say which desktops stop.")
    elif not sessions:
        note(f'No session belongs to "{user}". Check that this is their Kubernetes name, with any prefix.')
    await _warn_of_losses(cluster, sessions, hold, yes)

    with locking.naming_the_role():
        written = await locks.lock(cluster.client, user, by=caller, message=message, hold=hold)
    in_force = strictest(map(Lock.read, written))
    assert in_force
    stopping = [session for session in sessions if _has_yet_to_stop(session)]
    if wait:
        if stopping:
            note("The lock is in place. Waiting for their desktops to stop.")
        try:
            await locking.wait_for_each(cluster, sessions, _is_stopped, max_wait)
        except Failure as error:
            raise Failure(
                f'"{user}" is locked, but a desktop may still be running. {error.message}'
            ) from error
    sentences = [locking.describe_change(user, before.spec if before else None, in_force.spec)]
    if stopping:
        sentences.append(f"{'Stopped' if wait else 'To stop'}: {locking.names_of(stopping)}.")
    body = next(body for body in written if body["metadata"]["uid"] == in_force.meta.uid)
    cluster.report(body, " ".join(sentences))


async def _question_the_name(
    cluster: "Cluster", user: str, everyones: "list[Json] | None", yes: bool
) -> None:
    """A lock on a mistaken name succeeds, and leaves the person who was meant with all their access."""
    from vdi_operator.actions.summaries import SessionSummary
    from vdi_operator.api.meta import Meta
    from vdi_operator.api.names import MANAGED_SELECTOR, USER_ANNOTATION
    from vdi_operator.api.resources import PVCS
    from vdi_operator.cli import locking
    from vdi_operator.cli.cluster import unless_forbidden

    if everyones is None:
        sessions = await unless_forbidden(cluster.list_sessions()) or []
    else:
        sessions = [SessionSummary.read(body) for body in everyones]
    homes = map(Meta.read, await locking.list_everywhere(cluster, PVCS, MANAGED_SELECTOR) or ())
    owners = [home.annotations[USER_ANNOTATION] for home in homes if USER_ANNOTATION in home.annotations]
    if warning := locking.mistaken_name_warning(user, sessions, owners):
        (note if yes else confirm)(f'{warning} A lock on "{user}" does not lock them out.')


async def _warn_of_losses(
    cluster: "Cluster", sessions: "list[Session]", hold: bool | None, yes: bool
) -> None:
    """Asks only where the flags show that the data matters. Otherwise a question would delay an urgent lock."""
    from vdi_operator.cli import locking

    if losing := [session for session in sessions if await locking.loses_files_at_a_stop(cluster, session)]:
        warning = (
            "These desktops keep files in a temporary home or on scratch space, and lose them when they stop,"
            f" even with a hold: {locking.names_of(losing)}."
        )
        if hold and not yes:
            confirm(warning)
        else:
            note(warning)
    if hold is False and not yes and (overdue := await locking.overdue_warning(cluster, sessions)):
        confirm(overdue)


def _has_yet_to_stop(session: "Session") -> bool:
    """False for a desktop that was stopped already, whether by an earlier lock or for another reason."""
    from vdi_operator.api.status import Phase

    is_at_rest = session.status.phase in (Phase.SUSPENDED, Phase.HIBERNATED) and not session.status.pod_name
    return not (is_at_rest or _is_stopped(session))


def _is_stopped(session: "Session") -> bool:
    from vdi_operator.cli.locking import is_reported_locked

    return is_reported_locked(session) and session.status.pod_name is None
