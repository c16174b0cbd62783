"""Limits how many Jobs run at once, and decides whose turn it is.

Jobs that someone is waiting for and scheduled ones each have a queue, and the two take turns. So a person does not
wait behind the whole night's backups, and nobody can hold those up by asking again and again.
"""

from collections.abc import Callable, Iterator
from itertools import chain, islice, zip_longest

from vdi_operator.api.meta import Key


class Slots:
    def __init__(self, limit: int, running: Callable[[], int], enqueue: Callable[[Key], None]) -> None:
        self._limit = limit
        self._running = running
        self._enqueue = enqueue
        self._starting: set[Key] = set()
        self._waiting: dict[bool, dict[Key, None]] = {True: {}, False: {}}
        self._awaited_go_next = True

    def _whose_turn(self) -> Iterator[Key]:
        queues = self._waiting[self._awaited_go_next], self._waiting[not self._awaited_go_next]
        free = max(0, self._limit - self._running() - len(self._starting))
        return islice(filter(None, chain.from_iterable(zip_longest(*queues))), free)

    def reserve(self, key: Key, *, awaited: bool) -> bool:
        """Returns whether a Job may be created now. If not, the key is enqueued when its turn comes."""
        if key in self._starting:
            return True
        self._waiting[not awaited].pop(key, None)
        self._waiting[awaited].setdefault(key)
        if key not in self._whose_turn():
            self.wake()  # This key may have changed queues, and left its turn to another.
            return False
        del self._waiting[awaited][key]
        self._starting.add(key)
        self._awaited_go_next = not awaited
        self.wake()
        return True

    def release(self, key: Key) -> None:
        """For a key whose Job now counts as running, or that no longer needs a slot."""
        if key in self._starting or any(key in queue for queue in self._waiting.values()):
            self._starting.discard(key)
            for queue in self._waiting.values():
                queue.pop(key, None)
            self.wake()

    def wake(self) -> None:
        for key in self._whose_turn():
            self._enqueue(key)
