"""Runs a job on a desktop whether it runs or not, and leaves the desktop in the state that it was found in.

A stopped desktop is stopped again after the job, after a failure and after Ctrl-C, unless it has become wanted:
someone has opened it or has control of it, or its schedule has started it. When in doubt it is left running and
reported, because a stop could lose somebody's work.
"""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from vdi_operator.actions import sessions
from vdi_operator.actions.temporary_start import TemporaryStart
from vdi_operator.api.meta import Json, Meta
from vdi_operator.api.names import WAKE_ANNOTATION
from vdi_operator.api.session import Access, Session, State
from vdi_operator.api.status import STOPPED_PHASES, Phase
from vdi_operator.cli.cluster import Cluster
from vdi_operator.cli.command import GatewayFlags
from vdi_operator.cli.gateway_client import Gateway, connect_to_gateway, until_gateway_sees_it_run
from vdi_operator.cli.progress import fail_if_expired, until_observed, until_running, until_stopped
from vdi_operator.cli.terminal import Failure, note, without_progress
from vdi_operator.kube.errors import ApiError, KubeError
from vdi_operator.policy.access import Role
from vdi_operator.policy.problem import Reason

T = TypeVar("T")

_PRESENCE_SECONDS = 1
_RENEW_SECONDS = 5
_SECONDS_UNTIL_DEAD = 4 * _RENEW_SECONDS
_VERBS = {State.RUNNING: "stop", State.SUSPENDED: "suspend", State.HIBERNATED: "suspend --hibernate"}


async def while_running(
    cluster: Cluster,
    session: Session,
    flags: GatewayFlags,
    job: Callable[[Gateway], Awaitable[T]],
    check_before_start: Callable[[Session], Awaitable[None]],
) -> T:
    """`check_before_start` raises if the job could not succeed on this desktop, which is stopped."""
    with without_progress():
        return await _Visit(cluster, session, flags).run(job, check_before_start)


class _Visit:
    def __init__(self, cluster: Cluster, session: Session, flags: GatewayFlags) -> None:
        self._cluster = cluster
        self._client = cluster.client
        self._session = session
        self._flags = flags
        self._start: TemporaryStart | None = None
        self._user_in_control: str | None = None
        self._lost_programs: str | None = None

    async def run(
        self, job: Callable[[Gateway], Awaitable[T]], check_before_start: Callable[[Session], Awaitable[None]]
    ) -> T:
        async with connect_to_gateway(self._cluster, self._session, self._flags) as gateway:
            try:
                body = await self._start_if_stopped(gateway, check_before_start)
                renewing = asyncio.create_task(self._keep_renewing())
                try:
                    result = await self._run_job(gateway, body, job)
                finally:
                    renewing.cancel()
            except BaseException as error:
                try:
                    await self._leave_as_found(gateway, wait=isinstance(error, Exception))
                except Failure as failure:
                    if isinstance(error, Failure | KubeError):
                        raise Failure(f"{error} {failure}") from error
                    note(str(failure))
                raise
            await self._leave_as_found(gateway, wait=True)
            if self._lost_programs:
                raise Failure(
                    f"The work is done, but its hibernated programs are lost. {self._lost_programs}"
                )
            return result

    async def _run_job(self, gateway: Gateway, body: Json, job: Callable[[Gateway], Awaitable[T]]) -> T:
        if self._start or sessions.readable(body).status.phase is not Phase.RUNNING:
            running = sessions.readable(await until_running(self._client, body, self._flags.max_wait))
            self._lost_programs = self._start.why_programs_were_lost(running) if self._start else None
            await until_gateway_sees_it_run(gateway)
        watching = asyncio.create_task(self._watch_presence(gateway))
        try:
            return await job(gateway)
        finally:
            watching.cancel()

    async def _keep_renewing(self) -> None:
        while self._start:
            await asyncio.sleep(_RENEW_SECONDS)
            with contextlib.suppress(KubeError):
                await self._start.renew(self._client, self._session)

    @sessions.retry_on_conflict
    async def _start_if_stopped(self, gateway: Gateway, check: Callable[[Session], Awaitable[None]]) -> Json:
        self._start = None
        _fail_if_unusable(await self._read())
        # This signs in. A gateway that cannot be reached then fails the job before anything is started.
        await gateway.json("GET", "")
        body = await self._settled()
        session = sessions.readable(body)
        if session.status.phase in STOPPED_PHASES:
            _fail_if_unusable(session)
            await check(session)
            self._start = TemporaryStart.of(session)
        else:
            self._start = TemporaryStart.joining(session)
        return await _to_its_end(self._start.begin(self._client, session)) if self._start else body

    async def _settled(self) -> Json:
        """Reads the session, once a stop that is under way has ended."""
        body = await sessions.fetch_body(self._client, self._session.meta.key, self._session.meta.uid)
        body = await until_observed(self._client, body, self._flags.max_wait)
        status = sessions.readable(body).status
        if status.reason == Reason.CHECKPOINTING or (status.phase in STOPPED_PHASES and status.pod_name):
            return await until_stopped(self._client, body, self._flags.max_wait)
        return body

    async def _read(self) -> Session:
        return await sessions.fetch(self._client, self._session.meta.key, self._session.meta.uid)

    async def _watch_presence(self, gateway: Gateway) -> None:
        """Someone may connect during a long job, and leave unsaved work behind before it ends."""
        while self._start and not self._user_in_control:
            await asyncio.sleep(_PRESENCE_SECONDS)
            with contextlib.suppress(Failure, KubeError):
                await self._read_presence(gateway)

    async def _read_presence(self, gateway: Gateway) -> None:
        for one in (await gateway.json("GET", ""))["connected"]:
            # The gateway lists the caller for the job's own requests, unless the caller is the owner.
            if one["access"] == Access.CONTROL and (one["role"] == Role.OWNER or not one["you"]):
                self._user_in_control = one["user"]

    async def _leave_as_found(self, gateway: Gateway, *, wait: bool) -> None:
        if (start := self._start) is None:
            return
        written = await _to_its_end(self._put_back(start, gateway))
        if not (written and wait):
            return
        # Waiting keeps the number of desktops that run for the job within its limit.
        try:
            await until_stopped(self._client, written, self._flags.max_wait)
        except Failure as error:
            live = await self._read()
            was_woken = (
                WAKE_ANNOTATION in live.meta.annotations
                or live.meta.generation > Meta.read(written).generation
                or live.status.last_schedule_time != sessions.readable(written).status.last_schedule_time
            )
            if not was_woken or live.spec.state is not State.RUNNING or live.status.stopped_by:
                raise Failure(f"It was started for this, and has not stopped again. {error}") from error
            note("It is left running, because it was started again meanwhile.")

    async def _put_back(self, start: TemporaryStart, gateway: Gateway) -> Json | None:
        try:
            dead_jobs = await self._dead_jobs(start)
            # Asking the gateway may take a new ticket, which changes the session. So that comes before the
            # read that the stop's precondition rests on.
            live = await self._read()
            if start.is_in_force(live) and live.status.start_time and not self._user_in_control:
                await self._read_presence_for_certain(gateway)
            return await self._stop_unless_wanted(start, dead_jobs)
        except (Failure, KubeError) as error:
            if isinstance(error, ApiError) and error.code == 404:
                return None
            command = f"kubectl vdi {_VERBS[start.before.state]} {self._session.meta.name}"
            raise Failure(f'It is left running, and "{command}" stops it. The cause: {error}') from error

    async def _dead_jobs(self, start: TemporaryStart) -> dict[str, str]:
        """Watches other jobs' annotations until one changes, and returns them if none does. No clocks are compared."""
        live = await self._read()
        if self._user_in_control or not start.is_in_force(live) or not (others := start.other_jobs(live)):
            return {}
        await start.leave(
            self._client, live
        )  # Two jobs that end together must not each leave it to the other.
        deadline = time.monotonic() + _SECONDS_UNTIL_DEAD
        while others and time.monotonic() < deadline:
            await asyncio.sleep(_PRESENCE_SECONDS)
            latest = start.other_jobs(await self._read())
            if latest.items() - others.items():
                return {}
            others = latest
        return others

    @sessions.retry_on_conflict
    async def _stop_unless_wanted(self, start: TemporaryStart, dead_jobs: dict[str, str]) -> Json | None:
        _, now = await sessions.own_user_and_time(self._client)
        live = await self._read()
        runs = live.spec.state is State.RUNNING and live.status.phase not in STOPPED_PHASES
        if not start.is_in_force(live):
            was_opened = runs and WAKE_ANNOTATION in live.meta.annotations
            cause, for_good = "someone opened it meanwhile" if was_opened else None, False
        elif start.schedule_has_started_it(live, now):
            cause, for_good = "its scheduled start has come", True
        elif self._user_in_control and runs:
            cause, for_good = f"{self._user_in_control} connected meanwhile", True
        elif start.other_jobs(live).items() - dead_jobs.items():
            cause, for_good = "another command is using it, and stops it afterwards", False
        else:
            return await start.end(self._client, live, now)
        if for_good or start.job in live.meta.annotations:
            await start.leave(self._client, live, for_good=for_good)
        if cause:
            note(f"It is left running, because {cause}.")
        return None

    async def _read_presence_for_certain(self, gateway: Gateway) -> None:
        try:
            await self._read_presence(gateway)
        except Failure:
            # Ctrl-C also reaches the kubectl that forwards the gateway's port.
            async with connect_to_gateway(self._cluster, self._session, self._flags) as another:
                await self._read_presence(another)


def _fail_if_unusable(session: Session) -> None:
    if session.status.reason == Reason.LOCKED:
        raise Failure(session.status.message or "Its user is locked.")
    if session.meta.deleting:
        raise Failure("It is being deleted.")
    fail_if_expired(session)


async def _to_its_end(work: Coroutine[Any, Any, T]) -> T:
    """Puts a cancellation off until `work` has ended. A second Ctrl-C cancels every task, and so ends it too."""
    task, cancellation = asyncio.create_task(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancellation = error
    if task.cancelled():
        note('It may be left running. See "kubectl vdi list".')
    elif cancellation:
        if fault := task.exception():
            note(str(fault))
        raise cancellation
    return task.result()
