"""A work queue of keys.

As in client-go's work queue, a key that is added twice waits only once, and no two workers ever hold the same key.
A key that is added while a worker holds it is queued when that worker is done. The queue also keeps the timers that
bring a key back, after a backoff or at a deadline. `turns.py` decides the order, and `retries.py` paces the retries.
"""

import asyncio
import time
from collections.abc import Callable, Hashable
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

from vdi_operator.api.meta import Key
from vdi_operator.kube.retries import Obstacle, Retries
from vdi_operator.kube.turns import LIMITS, Limits, Turns

FIRST_BACKOFF_SECONDS = 0.25
LONGEST_BACKOFF_SECONDS = 8.0

_UNNAMED_OBSTACLE = Obstacle()


class Result(NamedTuple):
    """How a reconcile ended: whether to retry it after a backoff, and by when to reconcile again in any case."""

    retry: bool = False
    deadline: datetime | None = None
    obstacle: Obstacle = _UNNAMED_OBSTACLE
    """What calls for the retry."""


class _Background(Enum):
    """The flows of work that nobody has just asked for. Each gets no more turns than one user does."""

    RETRIES = auto()
    SWEEPS = auto()


class WorkQueue:
    def __init__(self, user_of: Callable[[Key], str] = str, limits: Limits = LIMITS) -> None:
        """`user_of` says whose a key is. By default, each key counts as another user's."""
        self._user_of = user_of
        self._turns = Turns(limits)
        self._changed = asyncio.Event()
        self._pending: dict[Key, Hashable] = {}
        """The flow of each key that waits for a worker, or for its worker to be done."""
        self._started: dict[Key, float] = {}
        self._timers: dict[Key, list[asyncio.TimerHandle]] = {}
        self._backoffs: dict[Key, float] = {}
        self._retries: dict[str, Retries] = {}

    def __len__(self) -> int:
        return len(self._pending)

    def longest_running_seconds(self) -> float:
        return time.monotonic() - min(self._started.values()) if self._started else 0.0

    def add(self, key: Key) -> None:
        if isinstance(flow := self._pending.get(key), _Background):
            del self._pending[key]
            if key not in self._started:
                self._turns.remove(key, flow)
        if key not in self._pending:
            self._add(key, self._user_of(key))

    def add_in_background(self, key: Key) -> None:
        """For a sweep over many keys, as after an edit of a template. It must not delay what a person waits for."""
        self._add(key, _Background.SWEEPS)

    async def take(self) -> Key:
        while (key := self._turns.start_next()) is None:
            self._changed.clear()
            await self._changed.wait()
        del self._pending[key]
        self._started[key] = time.monotonic()
        for timer in self._timers.pop(key, ()):
            timer.cancel()
        if retries := self._retries.get(key.namespace):
            retries.withdraw(key)
        return key

    def done(
        self,
        key: Key,
        *,
        retry: bool = False,
        again_in: float | None = None,
        obstacle: Obstacle = _UNNAMED_OBSTACLE,
    ) -> None:
        """Gives a key back. It returns after its backoff if `retry`, or in `again_in` seconds if sooner."""
        del self._started[key]
        self._turns.finish(key)
        self._changed.set()
        if key in self._pending:
            self._turns.push(key, self._pending[key])
        if again_in is not None:
            self._call_later(again_in, self.add, key)
        backoff = self._backoffs.pop(key, FIRST_BACKOFF_SECONDS)
        if retry:
            self._backoffs[key] = min(backoff * 2, LONGEST_BACKOFF_SECONDS)
            retries = self._retries.setdefault(key.namespace, Retries(self._add_retry, self.add))
            retries.record(key, obstacle)
            self._call_later(backoff, retries.mark_due, key)
        elif key.namespace in self._retries:
            self._retries[key.namespace].record(key, None)
            if not self._retries[key.namespace]:
                del self._retries[key.namespace]

    def _add_retry(self, key: Key) -> None:
        self._add(key, _Background.RETRIES)

    def _add(self, key: Key, flow: Hashable) -> None:
        if key not in self._pending:
            self._pending[key] = flow
            if key not in self._started:
                self._turns.push(key, flow)
                self._changed.set()

    def _call_later(self, seconds: float, callback: Callable[[Key], None], key: Key) -> None:
        self._timers.setdefault(key, []).append(asyncio.get_running_loop().call_later(seconds, callback, key))
