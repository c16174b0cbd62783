"""`vdi list` lists sessions."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import click

from vdi_operator.cli.command import all_namespaces_option, mine_option, on_cluster, output_option
from vdi_operator.cli.selection import matching_sessions, selector_option
from vdi_operator.cli.terminal import age, dump, short_duration

if TYPE_CHECKING:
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
        meta, status = session.meta, read_session(session.body).status
        phase = status.phase or Phase.PENDING
        rows.append([*meta.key, session.user, session.template, phase, age(meta.created), _message(status)])
    cluster.print_table("sessions", ["NAME", "USER", "TEMPLATE", "PHASE", "AGE", "MESSAGE"], rows)


def _message(status: "SessionStatus") -> str:
    """The MESSAGE column, which shows the most urgent thing that the status has to say."""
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
