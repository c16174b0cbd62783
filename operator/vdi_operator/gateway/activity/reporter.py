"""Reports the use of desktops to the operator, with only a few writes in each idle period.

Input only sets a flag, so it costs the stream almost nothing. A background loop turns the flag into a write
of the session's activity annotation, and retries until the write succeeds, so no input is lost. Sessions
whose report is overdue are listed in the heartbeat, and the operator does not stop those as idle.

The loop looks only at the desktops that have something new: a first input, a change to the session or to a
template, or the end of the wait between two reports. Further input in the meantime costs nothing.
"""

import asyncio
import contextlib
import logging
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from vdi_operator.actions.activity import report_activity
from vdi_operator.api.session import Session
from vdi_operator.gateway.activity.owed_reports import OwedReports
from vdi_operator.gateway.activity.slots import WriteSlots
from vdi_operator.gateway.lister import Lister
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import KubeError
from vdi_operator.policy.problem import Reason
from vdi_operator.policy.stop_request import stop_awaits_retry, stop_is_pending

log = logging.getLogger(__name__)

_REPORTS_PER_TIMEOUT = 4
_TICK_SECONDS = 0.2
# In place of the idle timeout while input would cancel a stop, so that it is reported within a second.
_FAILED_STOP_SECONDS = 4
# How long input is ignored on a desktop that cannot be stopped as idle, unless its session or a template changes.
_IGNORE_SECONDS = 5
_FLUSH_SECONDS = 5
_LATE_SECONDS = 0.5
_MAX_BACKOFF_SECONDS = 10


@dataclass(slots=True)
class _Usage:
    """What is known about the use of one desktop. Times come from the monotonic clock."""

    unsent: bool = False
    open_requests: int = 0
    is_reporting: bool = False
    is_ignored: bool = False
    next_look: asyncio.TimerHandle | None = None
    reported_at: float = -math.inf
    answered_warning: datetime | None = None
    """The stop time of the last idle warning that a report answered, so each warning costs one write."""


class ActivityReporter:
    def __init__(self, client: Client, lister: Lister) -> None:
        self._client = client
        self._lister = lister
        self._usage: defaultdict[str, _Usage] = defaultdict(_Usage)
        self._to_look_at: set[str] = set()
        self._writes = WriteSlots()
        self._owed = OwedReports(lister)
        lister.sessions.on_change(lambda session: self._note_change(session.meta.uid))
        lister.templates.on_change(lambda _: self._note_change(*self._usage))

    def record_input(self, uid: str) -> None:
        usage = self._usage[uid]
        if not usage.unsent:
            usage.unsent = True
            self._to_look_at.add(uid)

    @contextlib.contextmanager
    def in_use(self, uid: str) -> Iterator[None]:
        """Counts the desktop as in use while the block runs, such as during an HTTP request."""
        usage = self._usage[uid]
        usage.open_requests += 1
        self.record_input(uid)
        try:
            yield
        finally:
            usage.open_requests -= 1
            self.record_input(uid)

    def unreported(self) -> frozenset[str]:
        """Returns the UIDs of the sessions whose report is overdue."""
        return self._owed.in_force()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as reports:
            while True:
                await asyncio.sleep(_TICK_SECONDS)
                while self._to_look_at:
                    uid = self._to_look_at.pop()
                    usage = self._usage.get(uid)
                    if usage and not usage.is_reporting and self._is_due(uid, usage):
                        usage.is_reporting = True
                        # Without the wait, every ordinary report would change the heartbeat.
                        self._owed.add(uid, late_in=_LATE_SECONDS)
                        reports.create_task(self._report(uid, usage))

    async def flush(self) -> bool:
        """Sends the pending reports at shutdown, after `run` has ended. Returns True if all succeeded."""
        waiting = [
            self._report(uid, usage)
            for uid, usage in self._usage.items()
            if usage.unsent or usage.open_requests or usage.is_reporting
        ]
        try:
            async with asyncio.timeout(_FLUSH_SECONDS):
                await asyncio.gather(*waiting)
        except TimeoutError:
            return False
        return True

    def _note_change(self, *uids: str) -> None:
        for uid in uids:
            if usage := self._usage.get(uid):
                # Input that was ignored may be from before a stop, which it must not cancel.
                usage.unsent &= not usage.is_ignored
                usage.is_ignored = False
                self._to_look_at.add(uid)

    def _is_due(self, uid: str, usage: _Usage) -> bool:
        """True if a report should be sent now. Otherwise it sets the next look, or drops an unused desktop's record."""
        if usage.next_look:
            usage.next_look.cancel()
        watched = self._session_and_timeout(uid)
        if watched is None:
            wait = _IGNORE_SECONDS if usage.open_requests or (usage.unsent and not usage.is_ignored) else 0.0
        else:
            session, timeout = watched
            if stop_is_pending(session) and not stop_awaits_retry(session):
                usage.unsent = False  # Input from before a stop must not cancel it.
            wait = usage.reported_at + timeout / _REPORTS_PER_TIMEOUT - time.monotonic()
            is_warned = idle_warning(session) not in (None, usage.answered_warning)
            if (usage.unsent or usage.open_requests) and (wait <= 0 or is_warned):
                usage.is_ignored = False
                return True
        usage.is_ignored = watched is None
        if wait > 0:
            usage.next_look = asyncio.get_running_loop().call_later(wait, self._to_look_at.add, uid)
        else:
            del self._usage[uid]
        return False

    def _session_and_timeout(self, uid: str) -> tuple[Session, float] | None:
        """Returns the session and its idle timeout, if it has a desktop that could be stopped as idle."""
        session = self._lister.session_with_uid(uid)
        if session and stop_awaits_retry(session):
            return session, _FAILED_STOP_SECONDS
        timeout = session and self._lister.idle_seconds(session)
        return (session, timeout) if session and timeout else None

    async def _report(self, uid: str, usage: _Usage) -> None:
        failures = 0
        while watched := self._session_and_timeout(uid):
            session = watched[0]
            try:
                async with self._writes.writing_to(session.meta.namespace):
                    usage.unsent = False
                    await report_activity(self._client, session)
            except (KubeError, TimeoutError) as error:
                if not failures:
                    cause = str(error) or "no answer"
                    log.warning("Cannot report the use of session %s: %s", session.meta.key, cause)
                failures += 1
                await asyncio.sleep(min(failures / 2, _MAX_BACKOFF_SECONDS))
            else:
                usage.reported_at, usage.answered_warning = time.monotonic(), idle_warning(session)
                break
        usage.is_reporting = False
        self._owed.release(uid)
        self._to_look_at.add(uid)


def idle_warning(session: Session) -> datetime | None:
    warning = session.status.condition("StoppingSoon")
    return session.status.stops_at if warning and warning.reason == Reason.IDLE else None
