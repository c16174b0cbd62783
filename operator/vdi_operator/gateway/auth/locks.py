"""Tells who is locked, and remembers that a lock has ended their sign-ins.

While a VDIUserLock exists, its user is refused whatever they present. A lock may be the answer to a stolen cookie,
so deleting it must not bring that cookie back. Each replica therefore notes when it first saw a lock, and the first
to do so records that time in a Lease. The Lease stays for good, because the identity provider decides how long a
bearer token lasts, and the gateway may never have seen the token.
"""

import asyncio
import logging
import time

from vdi_operator.api.leases import LONGEST_SECONDS, Kind
from vdi_operator.api.lock import Lock, fold_case
from vdi_operator.api.names import LOCKED_BY_ANNOTATION, USER_ANNOTATION
from vdi_operator.api.resources import GROUP
from vdi_operator.gateway.audit import audit_without_request
from vdi_operator.gateway.errors import LOCKED, HttpError
from vdi_operator.gateway.lister import Lister
from vdi_operator.gateway.records import Record, Records
from vdi_operator.kube.errors import KubeError
from vdi_operator.kube.index import Index

log = logging.getLogger(__name__)

LOCKED_HEADING = "Access is locked"

_SEEN_ANNOTATION = f"{GROUP}/lock-seen"
_RETRY_SECONDS = 1


class Locks:
    def __init__(self, lister: Lister, records: Records) -> None:
        self._lister = lister
        self._records = records
        self._recorded = Index(records.cache, _user_of)
        self._unrecorded: dict[str, dict[str, float]] = {}
        """When each lock was first seen, by its case-folded user and then by its UID."""
        lister.locks.track(self._follow)

    def is_locked(self, user: str) -> bool:
        return self._lister.lock_of(user) is not None

    def refuse(self, user: str) -> None:
        """Raises 403, with the lock's message, if the user is locked."""
        if lock := self._lister.lock_of(user):
            raise locked_out(lock.spec.message)

    def has_ended(self, user: str, began: float) -> bool:
        """True if the user has been locked since the Unix time at which their sign-in began."""
        folded = fold_case(user)
        recorded = [float(record.meta.annotations[_SEEN_ANNOTATION]) for record in self._recorded[folded]]
        return any(began < seen for seen in (*recorded, *self._unrecorded.get(folded, {}).values()))

    async def flush(self) -> None:
        try:
            for user, sightings in list(self._unrecorded.items()):
                for uid, seen in list(sightings.items()):
                    if await self._record(user, uid, seen):
                        sightings.pop(uid, None)
                if not self._unrecorded.get(user):
                    self._unrecorded.pop(user, None)
        except KubeError as error:
            log.warning("Cannot record yet that a lock has ended its user's sign-ins: %s", error)

    async def _record(self, user: str, uid: str, seen: float) -> bool:
        """Returns True if the record is in the cache. Another replica's may still be on its way."""
        if self._records.get(Kind.LOCK, uid) is None:
            annotations = {USER_ANNOTATION: user, _SEEN_ANNOTATION: repr(seen)}
            # A gateway of an earlier release deletes a record when its duration is over.
            await self._records.create(Kind.LOCK, uid, seconds=LONGEST_SECONDS, annotations=annotations)
        return self._records.get(Kind.LOCK, uid) is not None

    async def run(self) -> None:
        await self._lister.manager.synced.wait()
        while True:
            await self.flush()
            await asyncio.sleep(_RETRY_SECONDS)

    def _follow(self, old: Lock | None, new: Lock | None) -> None:
        if old and new and old.meta.uid == new.meta.uid:
            if old.spec != new.spec:
                _audit("lock-changed", new)
            return
        if old:
            _audit("unlocked", old)
        if new is None:
            return
        if self._lister.manager.synced.is_set():
            _audit("locked", new, by=new.meta.annotations.get(LOCKED_BY_ANNOTATION))
        self._unrecorded.setdefault(fold_case(new.spec.user), {})[new.meta.uid] = time.time()


def locked_out(message: str | None = None) -> HttpError:
    text = (message or "").strip() or "Ask an administrator."
    return HttpError(403, f"You are locked out of your desktops. {text}", code=LOCKED)


def _audit(event: str, lock: Lock, by: str | None = None) -> None:
    """Covers the locks that are written with kubectl, which reach the gateway only through its watch."""
    audit_without_request(event, user=by, lockedUser=lock.spec.user, lock=lock.meta.name, hold=lock.spec.hold)


def _user_of(record: Record) -> str | None:
    return record.meta.annotations.get(USER_ANNOTATION) if record.kind == Kind.LOCK else None
