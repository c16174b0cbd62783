"""Keeps this replica's records in step with its connections, and deletes the records of dead replicas.

Only the connections that have begun or ended, or whose record has changed, are compared with their records. So a
connection costs two writes and a few lookups, however many others there are.
"""

import asyncio
import contextlib
import itertools
import logging
import math
import secrets
import time
from collections import OrderedDict
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from vdi_operator.api.leases import (
    CHANNEL_ANNOTATION,
    CONNECTION_ANNOTATION,
    SESSION_ANNOTATION,
    THUMBNAIL_ANNOTATION,
    Kind,
)
from vdi_operator.api.names import digest
from vdi_operator.api.resources import LEASES
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.presence.reader import Connected, PresenceReader
from vdi_operator.gateway.records import WRITE_TIMEOUT_SECONDS, Record, Records
from vdi_operator.kube.errors import KubeError
from vdi_operator.policy.access import Grant, Role

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1
_WRITES_AT_ONCE = 32
# An HTTP desktop's page makes many short requests, and its person is still there between them.
_SECONDS_BETWEEN_REQUESTS = 15


def cannot_be_shown() -> HttpError:
    return HttpError(
        503, "The cluster does not answer, so the desktop's owner cannot be told that you are here."
    )


@dataclass(slots=True)
class _Entry:
    session_uid: str
    connected: Connected
    shown: bool
    is_thumbnail: bool
    open: int = 0
    recorded: asyncio.Event = field(default_factory=asyncio.Event)


class PresenceWriter:
    def __init__(self, records: Records, reader: PresenceReader, watch_seconds: int) -> None:
        self.is_failing = False
        self._records = records
        self._reader = reader
        self._id = secrets.token_hex(8)
        self._entries: dict[str, _Entry] = {}
        self._listed_until: OrderedDict[str, float] = OrderedDict()
        """For the entries that are between two requests. The one that ends first is the first."""
        # The keys to compare with their records. Only other people's connections wait for theirs, so they go first.
        self._awaited: OrderedDict[str, None] = OrderedDict()
        self._unawaited: OrderedDict[str, None] = OrderedDict()
        self._lease_uid: str | None = None
        self._changed = asyncio.Event()
        self._renewed_at = self._reconciled_at = -math.inf
        self._renew_seconds = watch_seconds / 2
        # A replica gives up on its writes after the same time as on its watches.
        self._lapse_seconds = 2 * watch_seconds + 5
        self._unchanged_since: dict[tuple[str, int], float] = {}
        records.cache.on_change(self._note_record)

    def has_lapsed(self) -> bool:
        """True if writes have failed for so long that this replica's connections may not be listed."""
        last_success = min(self._renewed_at, self._reconciled_at)
        return self.is_failing and time.monotonic() - last_success > self._lapse_seconds

    @contextlib.asynccontextmanager
    async def connected(
        self,
        session_uid: str,
        user: str,
        grant: Grant,
        *,
        many_requests: bool,
        shown: bool = True,
        is_thumbnail: bool = False,
    ) -> AsyncIterator[None]:
        """Lists a connection while the block runs. With `many_requests`, all of a person's count as one.

        Without `shown`, it is recorded, and left out of the list that people see.
        """
        key = (
            digest(f"{self._id} {session_uid} {user} {grant} {shown}")
            if many_requests
            else secrets.token_hex(8)
        )
        if (entry := self._entries.get(key)) is None:
            connected = Connected(id=key, user=user, role=grant.role, access=grant.access)
            entry = self._entries[key] = _Entry(session_uid, connected, shown, is_thumbnail)
            self._enqueue(key)
        entry.open += 1
        self._listed_until.pop(key, None)
        try:
            if grant.role is not Role.OWNER:
                await _wait_until_recorded(entry)
            yield
        finally:
            entry.open -= 1
            if not many_requests:
                self._forget(key)
            elif not entry.open:
                self._listed_until[key] = time.monotonic() + _SECONDS_BETWEEN_REQUESTS

    async def run(self) -> None:
        while True:
            self._changed.clear()
            try:
                more_to_write = await self._reconcile()
            except KubeError as error:
                if not self.is_failing:
                    log.warning("Cannot record who is connected: %s", error)
                self.is_failing = True
                # The same outage may have kept the other replicas from renewing.
                self._unchanged_since.clear()
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            self.is_failing, self._reconciled_at = False, time.monotonic()
            if not more_to_write:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min(_RETRY_SECONDS, self._renew_seconds)):
                        await self._changed.wait()

    async def remove(self) -> None:
        """Ends the listing of all this replica's connections."""
        if own := self._records.get(Kind.REPLICA, self._id):
            with contextlib.suppress(KubeError):  # Another replica deletes the Lease once it has expired.
                await self._records.delete(own)

    def _enqueue(self, key: str) -> None:
        entry = self._entries.get(key)
        is_awaited = entry is not None and entry.connected.role is not Role.OWNER
        (self._awaited if is_awaited else self._unawaited)[key] = None
        self._changed.set()

    def _forget(self, key: str) -> None:
        del self._entries[key]
        self._enqueue(key)

    def _note_record(self, record: Record) -> None:
        """Someone may delete one of our records, and a write that timed out may take effect after all."""
        if self._lease_uid in record.meta.owners:
            self._enqueue(record.id.partition("-")[0])

    async def _reconcile(self) -> bool:
        """Makes one batch of writes. Returns True if there may be more."""
        now = time.monotonic()
        while self._listed_until and next(iter(self._listed_until.values())) <= now:
            self._forget(self._listed_until.popitem(last=False)[0])
        if not (self._entries or self.is_failing or self._reader.replicas()):
            self._awaited.clear()
            self._unawaited.clear()
            return False
        if (own := await self._own_lease()) is None:
            return False
        if own.meta.uid != self._lease_uid:
            self._lease_uid = own.meta.uid
            for key in self._entries:
                self._enqueue(key)
        batch = dict.fromkeys(
            itertools.islice(itertools.chain(self._awaited, self._unawaited), _WRITES_AT_ONCE)
        )
        for key in batch:
            self._awaited.pop(key, None)
            self._unawaited.pop(key, None)
        results = await asyncio.gather(*(self._write(key, own) for key in batch), return_exceptions=True)
        if failure := next(filter(None, results), None):
            raise failure
        return bool(self._awaited or self._unawaited)

    async def _own_lease(self) -> Record | None:
        own, now = self._records.get(Kind.REPLICA, self._id), time.monotonic()
        if own and not self.is_failing and now - self._renewed_at < self._renew_seconds:
            return own
        if own:
            await self._records.renew(own)
        else:
            await self._records.create(Kind.REPLICA, self._id, seconds=self._lapse_seconds + 5)
        self._renewed_at = now
        await self._delete_dead_replicas(now)
        return self._records.get(Kind.REPLICA, self._id)

    async def _write(self, key: str, own: Record) -> None:
        """Creates or deletes one connection's record, if it is missing or left over."""
        # Names differ from those under an earlier Lease of ours, which the garbage collector is deleting.
        record_id = f"{key}-{own.meta.uid[:8]}"
        entry, record = self._entries.get(key), self._records.get(Kind.CONNECTION, record_id)
        try:
            if entry and record:
                entry.recorded.set()
            elif entry:
                await self._record(record_id, entry, own)
            elif record:
                await self._records.delete(record)
        except KubeError:
            self._enqueue(key)
            raise

    async def _record(self, record_id: str, entry: _Entry, own: Record) -> None:
        owner = {
            "apiVersion": LEASES.api_version,
            "kind": LEASES.kind,
            "name": own.meta.name,
            "uid": own.meta.uid,
        }
        annotations = {
            SESSION_ANNOTATION if entry.shown else CHANNEL_ANNOTATION: entry.session_uid,
            CONNECTION_ANNOTATION: entry.connected.model_dump_json(),
        }
        if entry.is_thumbnail:
            annotations[THUMBNAIL_ANNOTATION] = "true"
        await self._records.create(
            Kind.CONNECTION, record_id, annotations=annotations, ownerReferences=[owner]
        )
        entry.recorded.set()

    async def _delete_dead_replicas(self, now: float) -> None:
        """Measures on this process's clock how long each Lease has stayed the same, so skew cannot matter."""
        replicas = {(record.meta.uid, record.meta.version): record for record in self._reader.replicas()}
        self._unchanged_since = {state: self._unchanged_since.get(state, now) for state in replicas}
        for state, record in replicas.items():
            if now - self._unchanged_since[state] > record.seconds:
                await self._records.delete(record)


async def _wait_until_recorded(entry: _Entry) -> None:
    try:
        async with asyncio.timeout(2 * WRITE_TIMEOUT_SECONDS):
            await entry.recorded.wait()
    except TimeoutError as error:
        raise cannot_be_shown() from error
