"""Reports desktops that use at least their template's `busyCpu`, so that the operator does not stop them as idle.

The agent never calls out, so each such desktop has a task here that polls its CPU counter. Every replica polls,
which needs no takeover when one dies. They still write only a few times in each idle period between them, because
each sees the others' reports on the session.

A desktop that may be busy and has no average is listed in the heartbeat, which holds its idle stop. That covers
the time after this replica starts, after a template is edited, and while a crashed agent comes back.
"""

import asyncio
import logging
import math
import random
import time
from dataclasses import dataclass
from datetime import UTC, datetime

from vdi_operator.actions.activity import report_activity
from vdi_operator.api.activity import last_activity
from vdi_operator.api.fields import amount, length_of
from vdi_operator.api.names import ACTIVITY_ANNOTATION
from vdi_operator.api.session import Session
from vdi_operator.gateway.activity.cpu_usage import Average, BusyRule, Reading
from vdi_operator.gateway.activity.reporter import idle_warning
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.lister import Lister
from vdi_operator.gateway.streams.agent.client import Agents
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import KubeError

log = logging.getLogger(__name__)

_MAX_CONCURRENT_READS = 256
_MAX_CONCURRENT_WRITES = 16
_WRITE_TIMEOUT_SECONDS = 3
_MAX_START_DELAY_SECONDS = 60
_REFUSALS = {"no-cgroup": (502, "The desktop agent cannot read its container's cgroup in /sys/fs/cgroup.")}


@dataclass(slots=True)
class _Desktop:
    """One run of a desktop under one rule. Times in seconds come from the monotonic clock."""

    rule: BusyRule
    started: datetime
    annotation: str | None
    reported_at: float
    """When the activity annotation last changed, whoever wrote it."""
    may_be_busy: bool = True
    unreadable: bool = False
    report_failed: bool = False
    grace_ends: float | None = None
    """Until when the idle stop waits for an average. None while there is one."""
    task: asyncio.Task[None] | None = None

    @property
    def holds_idle_stop(self) -> bool:
        return self.report_failed or (self.grace_ends is not None and time.monotonic() < self.grace_ends)


class CpuMonitor:
    def __init__(self, client: Client, lister: Lister, agents: Agents) -> None:
        self._client = client
        self._lister = lister
        self._agents = agents
        self._desktops: dict[str, _Desktop] = {}
        self._reads = asyncio.Semaphore(_MAX_CONCURRENT_READS)
        self._writes = asyncio.Semaphore(_MAX_CONCURRENT_WRITES)
        self._changed: set[str] = set()
        self._has_changes = asyncio.Event()
        lister.sessions.on_change(lambda session: self._note_change(session.meta.uid))
        lister.templates.on_change(lambda _: self._note_change(*(one.meta.uid for one in lister.sessions)))
        self.started = asyncio.Event()
        """Set once `unreported` covers the desktops that were already running."""

    def unreported(self) -> frozenset[str]:
        """Returns the UIDs of the sessions whose idle stop must wait for a reading or a report."""
        return frozenset(uid for uid, desktop in self._desktops.items() if desktop.holds_idle_stop)

    async def run(self) -> None:
        await self._lister.manager.synced.wait()
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._has_changes.clear()
                while self._changed:
                    self._sync(self._changed.pop(), tasks)
                self.started.set()
                await self._has_changes.wait()

    def _note_change(self, *uids: str) -> None:
        self._changed.update(uids)
        self._has_changes.set()

    def _sync(self, uid: str, tasks: asyncio.TaskGroup) -> None:
        """Starts, replaces or ends the task that polls this session's desktop."""
        session, known = self._lister.session_with_uid(uid), self._desktops.get(uid)
        rule, started = (self._rule_for(session), session.status.start_time) if session else (None, None)
        annotation = session.meta.annotations.get(ACTIVITY_ANNOTATION) if session else None
        if known and (known.rule, known.started) == (rule, started):
            if annotation and annotation != known.annotation:
                known.annotation, known.reported_at = annotation, time.monotonic()
            return
        if known and known.task:
            known.task.cancel()
            del self._desktops[uid]
        if not (session and rule and started):
            return
        status, now = session.status, time.monotonic()
        reported = max(filter(None, [started, status.last_activity_time, status.last_busy_time]))
        desktop = self._desktops[uid] = _Desktop(rule, started, annotation, now - _seconds_since(reported))
        # The first request makes the agent load its web server, which would slow a starting desktop down.
        delay = min(rule.period, _MAX_START_DELAY_SECONDS) - _seconds_since(started)
        if delay <= 0:
            desktop.grace_ends = now + rule.grace
        desktop.task = tasks.create_task(self._poll(uid, desktop, max(0, delay)))

    def _rule_for(self, session: Session) -> BusyRule | None:
        template = self._lister.template_in_force(session)
        lifecycle = template.spec.lifecycle if template else None
        if not (lifecycle and lifecycle.busy_cpu and lifecycle.idle_timeout):
            return None
        return BusyRule(float(amount(lifecycle.busy_cpu)), length_of(lifecycle.idle_timeout).total_seconds())

    async def _poll(self, uid: str, desktop: _Desktop, delay: float) -> None:
        rule, average = desktop.rule, Average()
        await asyncio.sleep(delay)
        # The baseline of a desktop that has only just started needs no hold, because its stop is far off.
        if delay and (reading := await self._read(uid, desktop)):
            average.add(reading, time.monotonic())
            await asyncio.sleep(rule.period)
        while True:
            reading = await self._read(uid, desktop)
            cores = average.add(reading, time.monotonic()) if reading else None
            if cores is not None:
                desktop.may_be_busy = cores >= rule.cores
                is_reported = await self._report(uid, desktop)
                desktop.report_failed, desktop.grace_ends = desktop.may_be_busy and not is_reported, None
            elif desktop.may_be_busy:
                self._hold_for_agent(desktop)
            pause = rule.retry if desktop.holds_idle_stop else rule.period
            # The jitter spreads out the desktops that this replica found all at once.
            await asyncio.sleep(pause * random.uniform(0.8, 1))

    def _hold_for_agent(self, desktop: _Desktop) -> None:
        """Starts the grace period, unless it has begun. Stale caches are no fault of the agent's, and renew it."""
        desktop.report_failed = False
        if desktop.grace_ends is None or self._lister.is_stale():
            desktop.grace_ends = time.monotonic() + desktop.rule.grace

    async def _read(self, uid: str, desktop: _Desktop) -> Reading | None:
        async with self._reads:
            session = self._lister.session_with_uid(uid)
            if session is None:
                return None
            try:
                agent = await self._agents.of(session)
                reading = await agent.ask("GET", "/cpu", Reading, _REFUSALS, max_bytes=1024)
            except (HttpError, KubeError) as error:
                # A desktop that is being stopped does not answer either, which is no news.
                if not desktop.unreadable and session.status.condition("Reconciling") is None:
                    log.warning("Cannot read the CPU use of session %s: %s", session.meta.key, error)
                desktop.unreadable = True
                return None
        desktop.unreadable = False
        return reading

    async def _report(self, uid: str, desktop: _Desktop) -> bool:
        """Sends a report if one is due. Returns False if that failed."""
        async with self._writes:
            session = self._lister.session_with_uid(uid)
            if session is None:
                return True
            age = math.inf if idle_warning(session) else time.monotonic() - desktop.reported_at
            activity = desktop.rule.report(desktop.may_be_busy, last_activity(session.meta), age)
            if activity is None:
                return True
            try:
                async with asyncio.timeout(_WRITE_TIMEOUT_SECONDS):
                    await report_activity(self._client, session, activity)
            except (KubeError, TimeoutError) as error:
                if not desktop.report_failed:
                    cause = str(error) or "no answer"
                    log.warning("Cannot report the CPU use of session %s: %s", session.meta.key, cause)
                return False
        desktop.reported_at = time.monotonic()
        return True


def _seconds_since(moment: datetime) -> float:
    return max(0, (datetime.now(UTC) - moment).total_seconds())
