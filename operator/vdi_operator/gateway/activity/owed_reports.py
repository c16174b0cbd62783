"""The desktops whose idle stop must wait, because this replica owes the operator a report on them."""

import time
from datetime import UTC, datetime

from vdi_operator.api.session import Session
from vdi_operator.gateway.lister import Lister

# This allows for the clocks of the gateway and the operator to differ.
_MARGIN_SECONDS = 30
_LONGEST_DELAY_SECONDS = 60


class OwedReports:
    """Leaves a desktop out for up to a minute, while nothing could happen to it yet.

    The operator rewrites a session's status when a hold begins and when it ends. Without the delay, a passing
    backlog, or a gateway's start, would cause two more writes for each desktop in it.
    """

    def __init__(self, lister: Lister) -> None:
        self._lister = lister
        self._times: dict[str, tuple[float, float]] = {}
        """By session UID: when the report is late, and when the hold comes into force, on the monotonic clock."""
        self._templates_changed = False
        lister.templates.on_change(self._note_template)

    def __contains__(self, uid: str) -> bool:
        return uid in self._times

    def add(self, uid: str, *, late_in: float = 0) -> None:
        """Holds the desktop's idle stop, unless it is released within `late_in` seconds."""
        late_at = time.monotonic() + late_in
        if uid not in self._times or late_at < self._times[uid][0]:
            self._set(uid, late_at)

    def release(self, uid: str) -> None:
        self._times.pop(uid, None)

    def in_force(self) -> frozenset[str]:
        if self._templates_changed:  # An idle timeout may be shorter now.
            self._templates_changed = False
            for uid, (late_at, _) in self._times.items():
                self._set(uid, late_at)
        now = time.monotonic()
        return frozenset([uid for uid, (_, begins) in self._times.items() if begins <= now])

    def _set(self, uid: str, late_at: float) -> None:
        session = self._lister.session_with_uid(uid)
        safe_until = time.monotonic() + (self._safe_seconds(session) if session else 0)
        self._times[uid] = late_at, max(late_at, min(safe_until, late_at + _LONGEST_DELAY_SECONDS))

    def _safe_seconds(self, session: Session) -> float:
        """No idle warning begins, and no rollout takes a desktop for quiet, in the first half of its timeout."""
        timeout = self._lister.idle_seconds(session)
        return timeout / 2 - _MARGIN_SECONDS - seconds_since_report(session) if timeout else 0

    def _note_template(self, _: object) -> None:
        self._templates_changed = True


def seconds_since_report(session: Session) -> float:
    """The time since the last use that the operator has recorded. It is infinite for a desktop that has not started."""
    status = session.status
    if status.start_time is None:
        return float("inf")
    return seconds_since(
        max(filter(None, [status.start_time, status.last_activity_time, status.last_busy_time]))
    )


def seconds_since(moment: datetime) -> float:
    return max(0, (datetime.now(UTC) - moment).total_seconds())
