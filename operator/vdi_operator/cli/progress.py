"""Waits for the operator to act on a write, and prints the session's status messages meanwhile.

Each `until_` function takes the session as it was written, and returns it as it is when the wait is over.
"""

import asyncio
import time
from collections.abc import Callable
from datetime import timedelta

from vdi_operator.actions import sessions
from vdi_operator.api.meta import Json, Meta
from vdi_operator.api.resources import SESSIONS
from vdi_operator.api.session import Session, State
from vdi_operator.api.status import STOPPED_PHASES, Phase, StartType
from vdi_operator.cli.cluster import Cluster
from vdi_operator.cli.selection import Outcome
from vdi_operator.cli.terminal import Failure, note, note_progress
from vdi_operator.kube.client import Client
from vdi_operator.policy.expiry import expiry_comes_from_template, is_reported_expired
from vdi_operator.policy.formatting import format_time
from vdi_operator.policy.problem import Reason
from vdi_operator.policy.record import awaits_operator, is_started_temporarily

_MAX_POLLS_A_SECOND = 50
_NO_ANSWER_SECONDS = 10
_NO_ANSWER = 'The operator has not answered. "kubectl vdi doctor" may say why.'


def is_running(session: Session) -> bool:
    """True if the desktop runs, and no stop, checkpoint or unobserved change is under way."""
    status = session.status
    staying = session.spec.state is State.RUNNING and status.reason != Reason.CHECKPOINTING
    return (
        status.phase is Phase.RUNNING and staying and not status.stopped_by and not awaits_operator(session)
    )


def runs_for_good(session: Session) -> bool:
    """False also while the desktop runs only for someone's `vdi cp -l`, which a wake keeps from stopping it."""
    return is_running(session) and not is_started_temporarily(session)


def fail_if_expired(session: Session) -> None:
    if is_reported_expired(session):
        name, at = session.meta.name, session.status.expires_at
        advice = (
            f'Its template\'s maxLifetime is over. For a new one, first run "kubectl vdi delete {name}".'
            if expiry_comes_from_template(session)
            else f'Give it more time, as with "kubectl vdi extend {name} 7d".'
        )
        raise Failure(
            f'Session "{name}" expired{f" at {format_time(at)}" if at else ""}, and cannot start. {advice}'
        )


async def ensure_running(
    cluster: Cluster, session: Session, max_wait: timedelta, *, start: bool = True
) -> Session:
    """Starts a stopped desktop and waits for it. A session that runs already is returned as it is."""
    fail_if_expired(session)
    if runs_for_good(session) or (is_running(session) and not start):
        return session
    if not start:
        name = session.meta.name
        raise Failure(f'Session "{name}" is not running. Start it with "kubectl vdi resume {name}".')
    written = await sessions.start(cluster.client, session)
    note(f'Starting session "{session.meta.name}".')
    return sessions.readable(await until_running(cluster.client, written, max_wait))


async def start_outcome(cluster: Cluster, written: Json, wait: bool, max_wait: timedelta) -> Outcome:
    """The result of a start or a restart, after waiting for the desktop if `wait` is set."""
    body = await until_running(cluster.client, written, max_wait) if wait else written
    return Outcome(body, f'Session "{Meta.read(body).name}" {"is running" if wait else "is to start"}.')


async def report_start(cluster: Cluster, written: Json, wait: bool, max_wait: timedelta) -> None:
    outcome = await start_outcome(cluster, written, wait, max_wait)
    cluster.report(outcome.data, outcome.sentence)


async def until_observed(client: Client, written: Json, max_wait: timedelta) -> Json:
    return await _poll(client, written, lambda _: True, max_wait)


async def until_running(client: Client, written: Json, max_wait: timedelta) -> Json:
    def is_done(session: Session) -> bool:
        name, status = session.meta.name, session.status
        fail_if_expired(session)
        if status.phase is Phase.FAILED:
            raise Failure(f'Session "{name}" cannot start ({status.reason}): {status.message}')
        if status.phase in (*STOPPED_PHASES, Phase.TERMINATING):
            raise Failure(f'Session "{name}" is stopped ({status.reason}): {status.message}')
        return status.phase is Phase.RUNNING

    body = await _poll(client, written, is_done, max_wait)
    start = sessions.readable(body).status.last_start
    if sessions.readable(written).status.checkpoint and start and start.type is StartType.COLD:
        note(f"Warning: {start.message}")
    return _print_warning(body)


async def until_hibernated(client: Client, written: Json, max_wait: timedelta) -> Json:
    def is_done(session: Session) -> bool:
        name, status = session.meta.name, session.status
        if session.spec.state is not State.HIBERNATED:
            raise Failure(f'Session "{name}" was started or suspended meanwhile.')
        if status.reason in (Reason.CANNOT_HIBERNATE, Reason.CHECKPOINT_FAILED):
            raise Failure(f'{status.message} "kubectl vdi resume {name}" withdraws the request.')
        return status.pod_name is None

    return _print_warning(await _poll(client, written, is_done, max_wait))


async def until_suspended(client: Client, written: Json, max_wait: timedelta) -> Json:
    def is_done(session: Session) -> bool:
        if session.spec.state is not State.SUSPENDED:
            raise Failure(f'Session "{session.meta.name}" was started again meanwhile.')
        return session.status.pod_name is None

    return _print_warning(await _poll(client, written, is_done, max_wait))


async def until_stopped(client: Client, written: Json, max_wait: timedelta) -> Json:
    """Waits for the stop annotation to take effect."""

    def is_done(session: Session) -> bool:
        name, status = session.meta.name, session.status
        if session.spec.state is State.RUNNING and not status.stopped_by:
            raise Failure(f'Session "{name}" was started again meanwhile.')
        if status.reason == Reason.CHECKPOINT_FAILED:
            raise Failure(
                f'{status.message} "kubectl vdi suspend {name}" stops it without its programs, and'
                f' "kubectl vdi resume {name}" withdraws the request.'
            )
        return status.pod_name is None

    return _print_warning(await _poll(client, written, is_done, max_wait))


async def _poll(client: Client, body: Json, is_done: Callable[[Session], bool], max_wait: timedelta) -> Json:
    first = session = sessions.readable(body)
    name, began, shown = first.meta.name, time.monotonic(), None
    while awaits_operator(session) or not is_done(session):
        waited = time.monotonic() - began
        answered = not awaits_operator(session) or session.status != first.status
        if not answered and waited > _NO_ANSWER_SECONDS:
            message: str | None = _NO_ANSWER
        else:
            # During a restart, the message of a Running session describes the old Pod, and would mislead.
            is_progress = (
                session.status.phase != Phase.RUNNING or session.status.reason == Reason.CHECKPOINTING
            )
            message = session.status.message if answered and is_progress else None
        if message and message != shown:
            note_progress(f"{waited:4.0f}s  {message}")
            shown = message
        if waited >= max_wait.total_seconds():
            cause = session.status.message if answered else _NO_ANSWER
            raise Failure(f'Gave up waiting for session "{name}", though the request stands. {cause}')
        # With -l, each session waits in a task of its own, and together they must not flood the API server.
        await asyncio.sleep(max(min(0.1 + waited / 20, 1), len(asyncio.all_tasks()) / _MAX_POLLS_A_SECOND))
        live = await client.get(SESSIONS, first.meta.key)
        if live is None or Meta.read(live).uid != first.meta.uid:
            raise Failure(f'Session "{name}" was deleted meanwhile.')
        body, session = live, sessions.readable(live)
    return body


def _print_warning(body: Json) -> Json:
    status = sessions.readable(body).status
    if condition := status.condition("Stalled") or status.condition("RestartRequired"):
        note(f"Warning: {condition.message}")
    return body
