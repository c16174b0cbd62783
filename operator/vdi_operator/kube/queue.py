"""A work queue of keys.

As in client-go's work queue, a key that is added twice waits only once, and no two workers ever hold the same key.
A key that is added while a worker holds it is queued when that worker is done. The queue also brings a key back at
its deadline. `turns.py` decides the order, and `retries.py` when a key that has failed is tried again.
"""

import asyncio
import time
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import NamedTuple

from vdi_operator.api.meta import Key
from vdi_operator.kube.retries import Blocker, Retries
from vdi_operator.kube.turns import Lane, Place, Turns

# With fewer keys than this waiting, sending one to the back of the queue would gain the others little.
_BACKLOG = 16


class Result(NamedTuple):
    """How a reconcile ended: whether to retry it after a backoff, and by when to reconcile again in any case."""

    retry: bool = False
    deadline: datetime | None = None
    blocker: Blocker | None = None
    """What calls for the retry, if other keys may have the same trouble."""


class WorkQueue:
    def __init__(self, user_of: Callable[[Key], str] = str, *, limited: bool = True) -> None:
        """`user_of` says whose a key is. By default, each key counts as another user's."""
        self._user_of = user_of
        self._turns = Turns(limited=limited)
        self._changed = asyncio.Event()
        self._pending: dict[Key, Place] = {}
        """The keys that wait for a worker, or for their worker to be done."""
        self._started: dict[Key, tuple[float, Place]] = {}
        self._deadlines: dict[Key, asyncio.TimerHandle] = {}
        self._retries: dict[str, Retries] = {}

    def __len__(self) -> int:
        return len(self._pending)

    def has_backlog(self) -> bool:
        return len(self._pending) >= _BACKLOG

    def longest_running_seconds(self) -> float:
        now = time.monotonic()
        return now - min((since for since, _ in self._started.values()), default=now)

    def add(self, key: Key, lane: Lane = Lane.CHANGES) -> None:
        """A key that already waits moves only to a more urgent lane."""
        earlier = self._pending.get(key)
        if earlier and earlier.lane <= lane:
            return
        place = self._pending[key] = Place(key.namespace, lane, self._user_of(key), key)
        if key not in self._started:
            if earlier:
                self._turns.remove(earlier)
            self._turns.push(place)
            self._changed.set()

    def resync(self, key: Key) -> None:
        """Adds one of many keys, in a way that delays nothing that a person waits for."""
        self.add(key, Lane.RESYNCS)

    def expect_room(self, namespace: str) -> None:
        """Says that a quota there may be about to have room, which those who wait should get before a newcomer."""
        if retries := self._retries.get(namespace):
            retries.expect_room()

    async def take(self) -> Key:
        while (place := self._turns.start_next()) is None:
            self._changed.clear()
            await self._changed.wait()
        key = place.key
        del self._pending[key]
        self._started[key] = time.monotonic(), place
        if timer := self._deadlines.pop(key, None):
            timer.cancel()
        if retries := self._retries.get(key.namespace):
            retries.withdraw(key)
        return key

    def done(
        self, key: Key, *, retry: bool = False, again_in: float | None = None, blocker: Blocker | None = None
    ) -> None:
        """Gives a key back. It returns after a backoff if `retry`, or in `again_in` seconds if that is sooner."""
        self._turns.finish(self._started.pop(key)[1])
        self._changed.set()
        if key in self._pending:
            self._turns.push(self._pending[key])
        elif again_in is not None:
            self._deadlines[key] = asyncio.get_running_loop().call_later(again_in, self.add, key)
        if retry and key.namespace not in self._retries:
            self._retries[key.namespace] = Retries(partial(self.add, lane=Lane.RETRIES), self.add)
        if (retries := self._retries.get(key.namespace)) is not None:
            retries.record(key, (blocker or Blocker(key.name)) if retry else None)
            if not retries:
                del self._retries[key.namespace]
