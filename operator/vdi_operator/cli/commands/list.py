"""`vdi list` lists sessions."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import click

from vdi_operator.cli.command import all_namespaces_option, mine_option, on_cluster, output_option
from vdi_operator.cli.selection import matching_sessions, selector_option
from vdi_operator.cli.terminal import age, dump, short_duration

if TYPE_CHECKING:
    from vdi_operator.api.session import Session, UnreadableSession
    from vdi_operator.api.status import SessionStatus
    from vdi_operator.cli.cluster import Cluster

_SHOW_EXPIRY_WITHIN = timedelta(days=14)


@click.command("list")
@mine_option
@selector_option
@all_namespaces_option
@output_option
@on_cluster
async def list_sessions(cluster: "Cluster", mine: bool, selector: str | None) -> None:
    """List sessions, with what holds one up or will stop it."""
    from vdi_operator.api.session import read_session
    from vdi_operator.api.status import Phase

    sessions = await (matching_sessions(cluster, selector) if selector else cluster.list_sessions())
    if mine:
        sessions = [session for session in sessions if session.user == await cluster.user()]
    if cluster.flags.output:
        items = [session.body for session in sessions]
        dump({"apiVersion": "v1", "kind": "List", "items": items}, cluster.flags.output)
        return
    rows = []
    for session in sessions:
        meta, parsed = session.meta, read_session(session.body)
        phase = parsed.status.phase or Phase.PENDING
        rows.append([*meta.key, session.user, session.template, phase, age(meta.created), message_of(parsed)])
    cluster.print_table("sessions", ["NAME", "USER", "TEMPLATE", "PHASE", "AGE", "MESSAGE"], rows)


def message_of(session: "Session | UnreadableSession") -> str:
    """The MESSAGE column."""
    from vdi_operator.api.session import Session, State
    from vdi_operator.policy.problem import Reason
    from vdi_operator.restic.errors import Fault

    status = session.status
    sentences = [_most_urgent(status)]
    # "vdi resume" would not start a desktop that is locked or has expired, and their messages say so.
    if (
        isinstance(session, Session)
        and session.spec.schedule
        and session.spec.state is not State.RUNNING
        and status.reason not in (Reason.LOCKED, Reason.EXPIRED)
    ):
        sentences.append(
            f'Its schedule is off until it is opened or you run "kubectl vdi resume {session.meta.name}".'
        )
    if failed := status.condition("BackupFailed"):
        subject = "Removing its old backups" if failed.reason == Fault.RETENTION_FAILED else "Its backup"
        sentences.append(f"{subject} failed ({failed.reason}).")
    elif status.condition("BackupOverdue"):
        sentences.append("Its backup is overdue.")
    return " ".join(filter(None, sentences))


def _most_urgent(status: "SessionStatus") -> str:
    from vdi_operator.api.status import STOPPED_PHASES
    from vdi_operator.policy.problem import Reason

    now = datetime.now(UTC)
    if (warning := status.condition("StoppingSoon")) and status.stops_at:
        return f"Stops in {short_duration(status.stops_at - now)} ({warning.reason})."
    if condition := status.condition("Stalled") or status.condition("Reconciling"):
        return condition.message
    if status.phase in STOPPED_PHASES and status.reason != Reason.REQUESTED:
        return status.message or ""
    sentences = [restart.message] if (restart := status.condition("RestartRequired")) else []
    if status.reason == Reason.BUSY:
        sentences.append("Busy, so not idle.")
    if status.times_out_at and (status.expires_at is None or status.times_out_at < status.expires_at):
        sentences.append(f"Its run ends in {short_duration(status.times_out_at - now)}.")
    if status.expires_at and status.expires_at - now < _SHOW_EXPIRY_WITHIN:
        sentences.append(f"Expires in {short_duration(status.expires_at - now)}.")
    return " ".join(sentences)
