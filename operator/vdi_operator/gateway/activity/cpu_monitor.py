"""Reports desktops that use at least their template's `busyCpu`, so that the operator does not stop them as idle.

The agent never calls out, so each such desktop has a task here that polls its CPU counter. Every replica polls,
which needs no takeover when one dies. They still write only a few times in each idle period between them, because
each sees the others' reports on the session.

A desktop that may be busy and has no average is listed in the heartbeat, which holds its idle stop. That covers
the time after this replica starts, after a template is edited, and while a crashed agent comes back. So is a
desktop whose reading or report is late because it waits behind others.
"""

import asyncio
import logging
import math
import random
import time
from dataclasses import dataclass
from datetime import datetime

from vdi_operator.actions.activity import report_activity
from vdi_operator.api.activity import Activity, last_activity
from vdi_operator.api.fields import amount, length_of
from vdi_operator.api.names import ACTIVITY_ANNOTATION
from vdi_operator.api.session import Session
from vdi_operator.gateway.activity.cpu_usage import Average, BusyRule, Reading
from vdi_operator.gateway.activity.owed_reports import OwedReports, seconds_since, seconds_since_report
from vdi_operator.gateway.activity.reporter import idle_warning
from vdi_operator.gateway.activity.slots import ReadSlots, WriteSlots
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.lister import Lister
from vdi_operator.gateway.pacer import Pacer
from vdi_operator.gateway.streams.agent.client import Agents
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import KubeError

log = logging.getLogger(__name__)

_SYNCS_BETWEEN_PAUSES = 50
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
    """Until when the idle stop waits for an average. None while there is one, and until the first reading."""
    task: asyncio.Task[None] | None = None


class CpuMonitor:
    def __init__(self, client: Client, lister: Lister, agents: Agents) -> None:
        self._client = client
        self._lister = lister
        self._agents = agents
        self._desktops: dict[str, _Desktop] = {}
        self._pacer = Pacer()
        self._reads = ReadSlots()
        self._writes = WriteSlots()
        self._owed = OwedReports(lister)
        self._changed: set[str] = set()
        self._has_changes = asyncio.Event()
        lister.sessions.on_change(lambda session: self._note_change(session.meta.uid))
        self._templates_changed = False
        lister.templates.on_change(self._note_template)
        self.started = asyncio.Event()
        """Set once `unreported` covers the desktops that were already running."""

    def unreported(self) -> frozenset[str]:
        """Returns the UIDs of the sessions whose idle stop must wait for a reading or a report."""
        return self._owed.in_force()

    async def run(self) -> None:
        await self._lister.manager.synced.wait()
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._has_changes.clear()
                if self._templates_changed:
                    self._templates_changed = False
                    self._changed.update(session.meta.uid for session in self._lister.sessions)
                changed, self._changed = self._changed, set()
                async for some in self._pacer.batches(list(changed), _SYNCS_BETWEEN_PAUSES):
                    for uid in some:
                        self._sync(uid, tasks)
                self.started.set()
                await self._has_changes.wait()

    def _note_change(self, uid: str) -> None:
        self._changed.add(uid)
        self._has_changes.set()

    def _note_template(self, _: object) -> None:
        self._templates_changed = True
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
            self._owed.release(uid)
        if not (session and rule and started):
            return
        reported_at = time.monotonic() - seconds_since_report(session)
        desktop = self._desktops[uid] = _Desktop(rule, started, annotation, reported_at)
        # The first request makes the agent load its web server, which would slow a starting desktop down.
        delay = min(rule.period, _MAX_START_DELAY_SECONDS) - seconds_since(started)
        if delay <= 0:
            self._owed.add(uid)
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
            self._owed.release(uid)
            await asyncio.sleep(rule.period)
        while True:
            reading = await self._read(uid, desktop)
            cores = average.add(reading, time.monotonic()) if reading else None
            if cores is not None:
                desktop.may_be_busy, desktop.grace_ends = cores >= rule.cores, None
                is_reported = await self._report(uid, desktop)
                must_wait = desktop.report_failed = desktop.may_be_busy and not is_reported
            else:
                desktop.report_failed = False
                must_wait = desktop.may_be_busy and self._is_within_grace(desktop)
            # Only a reading ends a hold, and never the clock, so a backlog cannot use up a desktop's grace period.
            if must_wait:
                self._owed.add(uid)
            else:
                self._owed.release(uid)
            # The jitter spreads out the desktops that this replica found all at once.
            await asyncio.sleep((rule.retry if must_wait else rule.period) * random.uniform(0.8, 1))

    def _is_within_grace(self, desktop: _Desktop) -> bool:
        """Starts the grace period, unless it has begun. Stale caches are no fault of the agent's, and renew it."""
        if desktop.grace_ends is None or self._lister.is_stale():
            desktop.grace_ends = time.monotonic() + desktop.rule.grace
        return time.monotonic() < desktop.grace_ends

    async def _read(self, uid: str, desktop: _Desktop) -> Reading | None:
        if not desktop.unreadable:
            self._owed.add(uid, late_in=desktop.rule.tolerance)
        async with self._reads.reading():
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
        session = self._lister.session_with_uid(uid)
        if session is None or self._due_report(session, desktop) is None:
            return True
        try:
            async with self._writes.writing_to(session.meta.namespace):
                # Another replica or a person may have reported during the wait.
                session = self._lister.session_with_uid(uid) or session
                if (activity := self._due_report(session, desktop)) is None:
                    return True
                await report_activity(self._client, session, activity)
        except (KubeError, TimeoutError) as error:
            if not desktop.report_failed:
                cause = str(error) or "no answer"
                log.warning("Cannot report the CPU use of session %s: %s", session.meta.key, cause)
            return False
        desktop.reported_at = time.monotonic()
        return True

    def _due_report(self, session: Session, desktop: _Desktop) -> Activity | None:
        age = math.inf if idle_warning(session) else time.monotonic() - desktop.reported_at
        return desktop.rule.report(desktop.may_be_busy, last_activity(session.meta), age)
