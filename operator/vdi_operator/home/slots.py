"""Limits how many Jobs run at once. Those that find no free slot get one in the order in which they asked."""

import contextlib
from collections.abc import Callable, Iterator
from itertools import islice

from vdi_operator.api.meta import Key


class Slots:
    def __init__(self, limit: int, running: Callable[[], int], enqueue: Callable[[Key], None]) -> None:
        self._limit = limit
        self._running = running
        self._enqueue = enqueue
        self._starting = 0
        self._waiting: dict[Key, None] = {}

    def _free(self) -> int:
        return max(0, self._limit - self._running() - self._starting)

    @contextlib.contextmanager
    def reserve(self, key: Key, *, urgent: bool) -> Iterator[bool]:
        """Yields whether a Job may be created in this block. If not, the key is enqueued when its turn comes."""
        if urgent and key not in self._waiting:
            self._waiting = {key: None} | self._waiting
        self._waiting.setdefault(key)
        if key not in islice(self._waiting, self._free()):
            yield False
            return
        del self._waiting[key]
        self._starting += 1
        try:
            yield True
        finally:
            self._starting -= 1
            self.wake()

    def leave(self, key: Key) -> None:
        """For a key that no longer needs a slot."""
        if key in self._waiting:
            del self._waiting[key]
            self.wake()

    def wake(self) -> None:
        for key in islice(self._waiting, self._free()):
            self._enqueue(key)
