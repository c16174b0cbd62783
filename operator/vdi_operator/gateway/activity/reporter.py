"""Reports the use of desktops to the operator, with only a few writes in each idle period.

Input only sets a flag, so it costs the stream almost nothing. A background loop turns the flag into a write
of the session's activity annotation, and retries until the write succeeds, so no input is lost. Sessions
whose report is overdue are listed in the heartbeat, and the operator does not stop those as idle.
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
_WRITE_TIMEOUT_SECONDS = 3
_FLUSH_SECONDS = 5
_LATE_SECONDS = 0.5
_MAX_BACKOFF_SECONDS = 10
_MAX_CONCURRENT_WRITES = 16


@dataclass(slots=True)
class _Usage:
    """What is known about the use of one desktop. Times come from the monotonic clock."""

    unsent: bool = False
    open_requests: int = 0
    due_since: float | None = None
    """When the report that has not succeeded yet became due."""
    reported_at: float = -math.inf
    answered_warning: datetime | None = None
    """The stop time of the last idle warning that a report answered, so each warning costs one write."""


class ActivityReporter:
    def __init__(self, client: Client, lister: Lister) -> None:
        self._client = client
        self._lister = lister
        self._usage: defaultdict[str, _Usage] = defaultdict(_Usage)
        self._writes = asyncio.Semaphore(_MAX_CONCURRENT_WRITES)

    def record_input(self, uid: str) -> None:
        self._usage[uid].unsent = True

    @contextlib.contextmanager
    def in_use(self, uid: str) -> Iterator[None]:
        """Counts the desktop as in use while the block runs, such as during an HTTP request."""
        usage = self._usage[uid]
        usage.open_requests += 1
        try:
            yield
        finally:
            usage.open_requests -= 1
            usage.unsent = True

    def unreported(self) -> frozenset[str]:
        """Returns the UIDs of the sessions whose report is overdue.

        A write that has only just been sent is left out, or every ordinary report would change the heartbeat.
        """
        late = time.monotonic() - _LATE_SECONDS
        return frozenset(
            uid
            for uid, usage in self._usage.items()
            if usage.due_since is not None and usage.due_since <= late
        )

    async def run(self) -> None:
        async with asyncio.TaskGroup() as reports:
            while True:
                await asyncio.sleep(_TICK_SECONDS)
                for uid, usage in list(self._usage.items()):
                    if usage.due_since is None and self._is_due(uid, usage):
                        usage.due_since = time.monotonic()
                        reports.create_task(self._report(uid, usage))

    async def flush(self) -> bool:
        """Sends the pending reports at shutdown, after `run` has ended. Returns True if all succeeded."""
        waiting = [
            self._report(uid, usage)
            for uid, usage in self._usage.items()
            if usage.unsent or usage.open_requests or usage.due_since is not None
        ]
        try:
            async with asyncio.timeout(_FLUSH_SECONDS):
                await asyncio.gather(*waiting)
        except TimeoutError:
            return False
        return True

    def _is_due(self, uid: str, usage: _Usage) -> bool:
        """True if a report should be sent now. Also drops the record of a desktop that is not in use."""
        if watched := self._session_and_timeout(uid):
            session, timeout = watched
            if stop_is_pending(session) and not stop_awaits_retry(session):
                usage.unsent = False  # Input from before a stop must not cancel it.
            used = usage.unsent or usage.open_requests > 0
            if time.monotonic() - usage.reported_at < timeout / _REPORTS_PER_TIMEOUT:
                return used and idle_warning(session) not in (None, usage.answered_warning)
            if used:
                return True
        if not usage.open_requests:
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
                async with self._writes, asyncio.timeout(_WRITE_TIMEOUT_SECONDS):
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
        usage.due_since = None


def idle_warning(session: Session) -> datetime | None:
    warning = session.status.condition("StoppingSoon")
    return session.status.stops_at if warning and warning.reason == Reason.IDLE else None
