"""Notes when each desktop began to wait for quota or for room on a node, which a Job may be holding.

A status does not say when its reason last changed, so this is kept in memory. After a restart of the operator each
wait counts as new, which only makes Jobs give way once more.
"""

from collections.abc import Callable
from datetime import UTC, datetime

from vdi_operator.api.meta import Key
from vdi_operator.api.session import Session, UnreadableSession
from vdi_operator.policy.problem import Reason


class Shortages:
    def __init__(self) -> None:
        self._of_room: dict[Key, datetime] = {}
        self._of_quota: dict[str, dict[Key, datetime]] = {}
        """By namespace, the oldest first."""
        self.on_new: Callable[[str], None] = lambda namespace: None

    def of_session(self, key: Key) -> datetime | None:
        return self._of_room.get(key) or self._of_quota.get(key.namespace, {}).get(key)

    def latest_in(self, namespace: str) -> datetime | None:
        """A quota is the namespace's, so every Job there takes from it."""
        return next(reversed(self._of_quota.get(namespace, {}).values()), None)

    def track(self, old: Session | UnreadableSession | None, new: Session | UnreadableSession | None) -> None:
        session, before, reason = new or old, old and old.status.reason, new and new.status.reason
        if session is None or before == reason:
            return
        key = session.meta.key
        self._of_room.pop(key, None)
        self._of_quota.get(key.namespace, {}).pop(key, None)
        if reason == Reason.UNSCHEDULABLE:
            self._of_room[key] = datetime.now(UTC)
        elif reason == Reason.QUOTA_EXCEEDED:
            self._of_quota.setdefault(key.namespace, {})[key] = datetime.now(UTC)
            self.on_new(key.namespace)
