"""Records on a home's PVC when its desktop last stopped, so that this is still known once the session is gone.

A run ends when a session whose status showed a started desktop no longer shows that one, or is deleted. That costs
one write, and a start costs none. While a desktop runs, the annotation therefore still holds the end of the run
before, and readers must look at the session to see that the home is in use.

A deleted session leaves nothing to reconcile, so the ends of runs are taken from changes of the cache. A standby
collects them too, and writes after a takeover what the leader did not. A session that is deleted while no replica
is watching goes unrecorded, because the operator sets no finalizer.

So that such a home never looks older than it is, each home without a session also gets `unused-since`. That is its
session's last sign of use if the deletion was seen, and otherwise the time at which the home was found. The
annotation is removed when a session takes the home back. So is `last-template`, which a deletion that was seen
leaves in the same write, for the portal to offer the same template again.
"""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from vdi_operator.actions.homes import owner_of, pvc_name_of
from vdi_operator.api.meta import Json, Key
from vdi_operator.api.names import LAST_TEMPLATE, LAST_USED, UNUSED_SINCE, child_name
from vdi_operator.api.resources import PVCS
from vdi_operator.api.session import Session, UnreadableSession
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import ApiError
from vdi_operator.kube.queue import Result
from vdi_operator.policy.formatting import format_time
from vdi_operator.policy.homes import is_garbage
from vdi_operator.policy.last_use import last_sign_of_use
from vdi_operator.session.caches import Caches, is_watched
from vdi_operator.workload.pvc import Pvc

# A recorded time this close is left alone. Replicas see a run end at slightly different times, and a new leader
# would otherwise write again what the old one wrote.
_PRECISION = timedelta(minutes=1)

StoredSession = Session | UnreadableSession | None


class _EndOfRun(NamedTuple):
    pvc_uid: str
    time: datetime


def _started_pod_uid(session: StoredSession) -> str | None:
    """The UID of the session's Pod, from when it is first ready until it is gone or the session is deleted."""
    if session is None or session.meta.deleting or session.status.start_time is None:
        return None
    return session.status.pod_uid


def _is_deleted_with(pvc: Pvc, session_uid: str, session: StoredSession) -> bool:
    deletes_children = session is None or (session.meta.deleting is not None and not session.meta.orphans)
    return deletes_children and session_uid in pvc.meta.owners


def _is_unrecorded(pvc: Pvc, end: _EndOfRun) -> bool:
    if pvc.meta.uid != end.pvc_uid or pvc.meta.deleting:
        return False
    return pvc.last_used is None or end.time - pvc.last_used > _PRECISION


class LastUseRecorder:
    """Its keys are the names of PVCs."""

    def __init__(self, client: Client, caches: Caches, enqueue: Callable[[Key], None]) -> None:
        self._client = client
        self._pvcs = caches.pvcs
        self._sessions = caches.sessions
        self._enqueue = enqueue
        self._ends: dict[Key, _EndOfRun] = {}
        self._last_signs: dict[Key, datetime] = {}
        self._last_templates: dict[Key, str] = {}
        caches.sessions.track(self._note_end_of_run)
        caches.sessions.track(self._note_change_of_session)
        caches.pvcs.track(self._note_change_of_pvc)

    def enqueue_all(self) -> None:
        for pvc in self._pvcs:
            self._note_change_of_pvc(None, pvc)
        for key in self._ends:
            self._enqueue(key)

    def _note_change_of_session(self, old: StoredSession, new: StoredSession) -> None:
        if old and new and old.meta.uid == new.meta.uid:
            return
        if old and (pvc := self._pvcs.get(Key(old.meta.namespace, pvc_name_of(old)))):
            self._last_signs[pvc.meta.key] = (
                datetime.now(UTC) if old.status.pod_name else last_sign_of_use(old)
            )
            if isinstance(old, Session):
                self._last_templates[pvc.meta.key] = old.spec.template
            self._enqueue(pvc.meta.key)
        if new and (pvc := self._pvcs.get(Key(new.meta.namespace, pvc_name_of(new)))):
            self._forget(pvc.meta.key)
            self._note_change_of_pvc(None, pvc)

    def _note_change_of_pvc(self, old: Pvc | None, new: Pvc | None) -> None:
        if new and self._unused_since_change(new):
            self._enqueue(new.meta.key)
        elif old and not new:
            self._forget(old.meta.key)

    def _forget(self, key: Key) -> None:
        self._last_signs.pop(key, None)
        self._last_templates.pop(key, None)

    def _unused_since_change(self, pvc: Pvc) -> Json:
        """The annotations to merge into the PVC, if it needs a change."""
        owner, meta = owner_of(pvc), pvc.meta
        if owner is None or meta.deleting or meta.name != child_name(*owner):
            return {}
        session = self._sessions.get(Key(meta.namespace, owner.session))
        if session and pvc_name_of(session) == meta.name:
            # A session does not take back a home that has another owner, and that PVC is not ours to change.
            is_taken_back = UNUSED_SINCE in meta.annotations and meta.owners.keys() <= {session.meta.uid}
            return {UNUSED_SINCE: None, LAST_TEMPLATE: None} if is_taken_back else {}
        seen, recorded = self._last_signs.get(meta.key), pvc.unused_since
        if is_garbage(meta, None) or (recorded and (seen is None or seen.replace(microsecond=0) <= recorded)):
            return {}
        return {
            UNUSED_SINCE: format_time(seen or datetime.now(UTC)),
            LAST_TEMPLATE: self._last_templates.get(meta.key),
        }

    def _note_end_of_run(self, old: StoredSession, new: StoredSession) -> None:
        if old is None or _started_pod_uid(old) in (None, _started_pod_uid(new)):
            return
        pvc = self._pvcs.get(Key(old.meta.namespace, old.status.claim_name or ""))
        if pvc and not _is_deleted_with(pvc, old.meta.uid, new):
            self._ends[pvc.meta.key] = _EndOfRun(pvc.meta.uid, datetime.now(UTC))
            self._enqueue(pvc.meta.key)

    async def reconcile(self, key: Key) -> Result:
        end, pvc = self._ends.get(key), self._pvcs.get(key)
        changes = self._unused_since_change(pvc) if pvc else {}
        if end and pvc and _is_unrecorded(pvc, end):
            changes[LAST_USED] = format_time(end.time)
        if pvc and changes:
            try:
                written = await self._client.merge(PVCS, pvc.meta, {"metadata": {"annotations": changes}})
                if is_watched(written):
                    self._pvcs.put(written)
            except ApiError as error:
                if error.code != 404:
                    raise
        if self._ends.get(key) is end:  # Another run may have ended during the write.
            self._ends.pop(key, None)
        return Result()
