"""Keeps a list of all VDIUserLocks in one Secret, which an admission policy takes as its parameter.

A policy that takes the locks themselves is evaluated once for each of them, and does not apply for up to 30 s after
an API server starts, while that looks for their CRD. The list has neither fault. It is in a Secret because the API
server always watches those. Its watch of ConfigMaps stops for good when the last policy that uses them is deleted,
so after an uninstall and an install it would enforce an outdated list.

A lock that is in the list gets a label. The chart checks writes against each lock without that label, so a lock
also applies while the operator is away, or if the list is full.

The list is two annotations, because CEL would see a Secret's data in base64. The policy searches them for a line:

    vdi-operator.dev/locked: "\\nada\\nbob\\n\\tCall the helpdesk.\\ncy\\n\\tAsk an administrator.\\n"
    vdi-operator.dev/held: "\\nbob\\n"

Names are case-folded, and hold no control characters. A line that starts with a tab is the message for the names
above it.
"""

import asyncio
import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from vdi_operator.api.lock import Lock, fold_case, strictest
from vdi_operator.api.meta import Json, Key, Meta
from vdi_operator.api.names import LOCK_LIST_SECRET, MANAGED_BY_LABEL, PRODUCT
from vdi_operator.api.resources import GROUP, LOCKS, SECRETS
from vdi_operator.kube.cache import Cache
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import ApiError, KubeError
from vdi_operator.kube.lease import Elector

log = logging.getLogger(__name__)

LOCKED_ANNOTATION = f"{GROUP}/locked"
HELD_ANNOTATION = f"{GROUP}/held"
MAX_BYTES = 120_000
"""Of each annotation. Together they may have 256 KiB, and CEL's cost limit allows a search of this much."""

_SECRET_LABELS = {MANAGED_BY_LABEL: PRODUCT, f"{GROUP}/lock-list": "true"}
_DEFAULT_MESSAGE = "Ask an administrator."
# Every API server must have seen the list before a label takes a lock out of the other policy.
_LABEL_DELAY_SECONDS = 1
_LABELS_AT_ONCE = 8
_LABELLING_SECONDS = 0.5
_MIN_INTERVAL_SECONDS = 0.1
_RETRY_SECONDS = 2
# The operator may not watch Secrets, so this is how soon it restores one that was deleted or changed.
_RESYNC_SECONDS = 30


class LockList(NamedTuple):
    annotations: dict[str, str]
    uids: set[str]
    """The locks whose users are listed as locked."""
    holds_left_out: int


def build_list(locks: Iterable[Lock]) -> LockList:
    """Lists as many users as fit, those who were locked first before the others."""
    by_user: dict[str, list[Lock]] = defaultdict(list)
    for lock in sorted(locks, key=lambda lock: (lock.meta.created, lock.meta.name)):
        by_user[fold_case(lock.spec.user)].append(lock)
    by_message: dict[str, list[str]] = defaultdict(list)
    held: list[str] = []
    uids: set[str] = set()
    locked_bytes = held_bytes = 1
    holds_left_out = 0
    for user, theirs in by_user.items():
        in_force = strictest(theirs)
        assert in_force
        line = f"{user}\n"
        message = f"\t{' '.join((in_force.spec.message or '').split()) or _DEFAULT_MESSAGE}\n"
        needed = len((line if message in by_message else line + message).encode())
        if locked_bytes + needed <= MAX_BYTES:
            locked_bytes += needed
            by_message[message].append(line)
            uids.update(lock.meta.uid for lock in theirs)
        if in_force.spec.hold:
            held_bytes += len(line.encode())
            if held_bytes <= MAX_BYTES:
                held.append(line)
            else:
                holds_left_out += 1
    locked = ("".join(lines) + message for message, lines in by_message.items())
    annotations = {LOCKED_ANNOTATION: "\n" + "".join(locked), HELD_ANNOTATION: "\n" + "".join(held)}
    return LockList(annotations, uids, holds_left_out)


class LockListWriter:
    def __init__(self, client: Client, elector: Elector, namespace: str, locks: Cache[Lock]) -> None:
        self._client = client
        self._elector = elector
        self._key = Key(namespace, LOCK_LIST_SECRET)
        # Each release has a list of its own, and so a label of its own.
        self._label = f"{namespace}.{GROUP}/listed"
        self._locks = locks
        self._listed_since: dict[str, float] = {}
        """By the lock's UID."""
        self._changed = asyncio.Event()
        locks.track(self._on_change)

    async def run(self) -> None:
        while True:
            await self._elector.wait_until_leading()
            self._changed.clear()
            try:
                await self._write_list()
                pause = _RESYNC_SECONDS if await self._label_listed_locks() else _LABEL_DELAY_SECONDS
            except KubeError as error:
                log.warning("Cannot list the locks in Secret %s yet: %s", self._key, error)
                pause = _RETRY_SECONDS
            await asyncio.sleep(_MIN_INTERVAL_SECONDS)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._changed.wait()

    def _on_change(self, old: Lock | None, new: Lock | None) -> None:
        is_same = old and new and (old.meta.uid, old.spec) == (new.meta.uid, new.spec)
        if not (is_same and new and self._has_label(new) and new.meta.uid in self._listed_since):
            self._changed.set()

    def _has_label(self, lock: Lock) -> bool:
        return self._label in lock.meta.labels

    async def _write_list(self) -> None:
        wanted = build_list(self._locks)
        # A lock that no longer fits loses its label first, so that one policy or the other always enforces it.
        for lock in [one for one in self._locks if self._has_label(one) and one.meta.uid not in wanted.uids]:
            await self._set_label(lock, None)
        if await self._store(wanted) and wanted.holds_left_out:
            log.warning(
                "Secret %s is full, so %d holds do not apply to kubectl just after an API server starts."
                " Lift the holds that are no longer needed.",
                self._key,
                wanted.holds_left_out,
            )
        now = time.monotonic()
        self._listed_since = {uid: self._listed_since.get(uid, now) for uid in wanted.uids}

    async def _store(self, wanted: LockList) -> bool:
        """Returns True if the Secret was written. Without locks there is none, so that no policy is evaluated."""
        secret = await self._client.get(SECRETS, self._key)
        if not wanted.uids:
            if secret:
                await self._client.delete(SECRETS, Meta.read(secret))
            return False
        metadata = secret["metadata"] if secret else self._key._asdict()
        updated = metadata | {
            "labels": metadata.get("labels", {}) | _SECRET_LABELS,
            "annotations": metadata.get("annotations", {}) | wanted.annotations,
        }
        if secret is None:
            await self._create(updated)
        elif updated != metadata:
            await self._client.replace(SECRETS, secret | {"metadata": updated})
        return updated != metadata

    async def _create(self, metadata: Json) -> None:
        try:
            await self._client.create(SECRETS, {"metadata": metadata})
        except ApiError:
            # Without the list, a lock that still has its label would be enforced by neither policy.
            self._listed_since = {}
            for lock in [one for one in self._locks if self._has_label(one)]:
                await self._set_label(lock, None)
            raise

    async def _label_listed_locks(self) -> bool:
        """Returns True if none is left without its label."""
        unlabelled = [
            lock for lock in self._locks if lock.meta.uid in self._listed_since and not self._has_label(lock)
        ]
        began = time.monotonic()
        due = [one for one in unlabelled if began - self._listed_since[one.meta.uid] >= _LABEL_DELAY_SECONDS]
        for start in range(0, len(due), _LABELS_AT_ONCE):
            # A new hold, or an unlock, must not wait for a thousand labels.
            if self._changed.is_set() and time.monotonic() - began > _LABELLING_SECONDS:
                return False
            await asyncio.gather(
                *(self._set_label(one, "true") for one in due[start : start + _LABELS_AT_ONCE])
            )
        return len(due) == len(unlabelled)

    async def _set_label(self, lock: Lock, value: str | None) -> None:
        try:
            patch = {"metadata": {"labels": {self._label: value}}}
            self._locks.put(await self._client.merge(LOCKS, lock.meta, patch))
        except ApiError as error:
            if error.code != 404:
                raise
