"""The per-user quota: the limit on how many desktops one user may run at once (`--max-running-per-user`).

A session counts against the quota while it has a Pod, a terminating one included. It also counts while its status
names a Pod, which covers a warm Pod that it has reserved and the gap between two Pods during a restart.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from weakref import WeakValueDictionary

from vdi_operator.api.meta import Key
from vdi_operator.api.names import SESSION_UID_LABEL
from vdi_operator.api.session import Session, State, UnreadableSession
from vdi_operator.kube.client import Client
from vdi_operator.kube.index import Index
from vdi_operator.session.caches import Caches
from vdi_operator.session.lookups import read_pod_live
from vdi_operator.workload.pod_state import Pod


class UserQuota:
    def __init__(self, client: Client, caches: Caches, limit: int, enqueue: Callable[[Key], None]) -> None:
        self.limit = limit
        self._client = client
        self._caches = caches
        self._enqueue = enqueue
        self._pods = Index(caches.pods, lambda pod: pod.user)
        self._sessions = Index(caches.sessions, _user_of)
        self._naming_a_pod = Index(
            caches.sessions, lambda one: _user_of(one) if _status_names_a_pod(one) else None
        )
        self._may_be_waiting = Index(caches.sessions, lambda one: _user_of(one) if _may_wait(one) else None)
        self._read_live: set[Key] = set()
        """Sessions whose Pod this leader has read live, and that it has not let start since."""
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        caches.pods.track(self._on_pod)
        caches.sessions.track(self._on_session)

    def is_used_up(self, session: Session) -> bool:
        """True if, according to the caches, the user's other sessions leave no room for this one."""
        user = session.spec.user
        counted = {pod.meta.labels.get(SESSION_UID_LABEL) for pod in self._pods[user]}
        counted |= {other.meta.uid for other in self._naming_a_pod[user]}
        return len(counted - {session.meta.uid}) >= self.limit

    def forget_live_reads(self) -> None:
        """Call this at a takeover, because the previous leader may have created any session's Pod."""
        self._read_live.clear()

    @contextlib.asynccontextmanager
    async def admit(self, session: Session) -> AsyncIterator[bool]:
        """Yields whether the session may start. No other session of its user can start until the block ends."""
        async with self._locks.setdefault(session.spec.user, asyncio.Lock()):
            if not self.is_used_up(session):
                await self._read_other_pods_live(session)
            if allowed := not self.is_used_up(session):
                self._read_live.discard(session.meta.key)
            yield allowed

    async def _read_other_pods_live(self, session: Session) -> None:
        """A lost reply, or the previous leader's last write, may have left a Pod that no watch has shown yet."""
        for other in self._sessions[session.spec.user]:
            key = other.meta.key
            if isinstance(other, Session) and key != session.meta.key and key not in self._read_live:
                await read_pod_live(self._client, self._caches, other)
                self._read_live.add(key)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old and (new is None or new.user != old.user):
            self._enqueue_oldest_first(old.user)

    def _on_session(
        self, old: Session | UnreadableSession | None, new: Session | UnreadableSession | None
    ) -> None:
        if old and not new:
            self._read_live.discard(old.meta.key)
        if old and _status_names_a_pod(old) and not (new and _status_names_a_pod(new)):
            self._enqueue_oldest_first(_user_of(old))

    def _enqueue_oldest_first(self, user: str | None) -> None:
        for session in sorted(self._may_be_waiting[user], key=lambda session: session.meta.created):
            self._enqueue(session.meta.key)


def _user_of(session: Session | UnreadableSession) -> str | None:
    return session.spec.user if isinstance(session, Session) else None


def _status_names_a_pod(session: Session | UnreadableSession) -> bool:
    # The status of a deleted session keeps its last Pod for as long as a finalizer keeps the session.
    return session.status.pod_uid is not None and not session.meta.deleting


def _may_wait(session: Session | UnreadableSession) -> bool:
    """A stopped session is enqueued by whatever starts it, and is planned again after it has reported a wait."""
    return (
        isinstance(session, Session) and session.spec.state is State.RUNNING and not session.status.stopped_by
    )
