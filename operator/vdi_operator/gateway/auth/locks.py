"""Tells who is locked, and remembers that a lock has ended their sign-ins.

While a VDIUserLock exists, its user is refused whatever they present. A lock may be the answer to a stolen cookie,
so deleting it must not bring that cookie back. Each replica therefore notes when it first saw a lock, and the first
to do so records that time in a Lease, until every sign-in that began earlier has expired.
"""

import asyncio
import logging
import time
from datetime import UTC, datetime
from typing import NamedTuple

from vdi_operator.api.leases import Kind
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
# The provider decides how long a bearer token lasts. A day is above the defaults of the common ones.
_TOKEN_SECONDS = 86400
_CLOCK_SKEW_SECONDS = 300


class _Sighting(NamedTuple):
    folded_user: str
    time: float


class Locks:
    def __init__(self, lister: Lister, records: Records, sign_in_seconds: int) -> None:
        self._lister = lister
        self._records = records
        self._remembered_seconds = max(sign_in_seconds, _TOKEN_SECONDS) + _CLOCK_SKEW_SECONDS
        self._recorded = Index(records.cache, _user_of)
        self._unrecorded: dict[str, _Sighting] = {}
        """By the lock's UID."""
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
        unrecorded = [seen.time for seen in self._unrecorded.values() if seen.folded_user == folded]
        return any(began < seen for seen in recorded + unrecorded)

    async def flush(self) -> None:
        for uid, seen in list(self._unrecorded.items()):
            if self._records.get(Kind.LOCK, uid) is None:
                annotations = {USER_ANNOTATION: seen.folded_user, _SEEN_ANNOTATION: repr(seen.time)}
                try:
                    await self._records.create(
                        Kind.LOCK, uid, seconds=self._remembered_seconds, annotations=annotations
                    )
                except KubeError as error:
                    log.warning("Cannot record yet that a lock has ended its user's sign-ins: %s", error)
                    return
            if self._records.get(Kind.LOCK, uid):
                self._unrecorded.pop(uid, None)

    async def run(self) -> None:
        """`SignOuts` deletes the records once they have expired, together with its own."""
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
        # An older lock has outlasted every sign-in that it ended.
        if (datetime.now(UTC) - new.meta.created).total_seconds() < self._remembered_seconds:
            self._unrecorded[new.meta.uid] = _Sighting(fold_case(new.spec.user), time.time())


def locked_out(message: str | None = None) -> HttpError:
    text = (message or "").strip() or "Ask an administrator."
    return HttpError(403, f"You are locked out of your desktops. {text}", code=LOCKED)


def _audit(event: str, lock: Lock, by: str | None = None) -> None:
    """Covers the locks that are written with kubectl, which reach the gateway only through its watch."""
    audit_without_request(event, user=by, lockedUser=lock.spec.user, lock=lock.meta.name, hold=lock.spec.hold)


def _user_of(record: Record) -> str | None:
    return record.meta.annotations.get(USER_ANNOTATION) if record.kind == Kind.LOCK else None
