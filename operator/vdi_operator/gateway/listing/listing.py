"""The sessions of one audience in their order, with running counts."""

import bisect
from collections import Counter
from collections.abc import Hashable, Iterable
from operator import attrgetter
from typing import TypeVar

from vdi_operator.api.meta import Key
from vdi_operator.gateway.listing.entries import Entry

H = TypeVar("H", bound=Hashable)

BY_KEY = attrgetter("key")


class Listing:
    __slots__ = ("__weakref__", "by_audiences", "by_roster", "by_status", "entries")

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        """`entries` must be in the order of their keys."""
        self.entries = list(entries)
        self.by_status = Counter(entry.status for entry in self.entries)
        self.by_roster = Counter(entry.roster for entry in self.entries)
        self.by_audiences = Counter((entry.audiences, entry.status) for entry in self.entries)
        """Tells how many of the sessions another audience has too, without a look at each."""

    def after(self, key: Key | None, count: int) -> list[Entry]:
        start = bisect.bisect_right(self.entries, key, key=BY_KEY) if key else 0
        return self.entries[start : start + count]

    def add(self, entry: Entry) -> None:
        bisect.insort(self.entries, entry, key=BY_KEY)
        self._count(entry, 1)

    def remove(self, entry: Entry) -> None:
        del self.entries[bisect.bisect_left(self.entries, entry.key, key=BY_KEY)]
        self._count(entry, -1)

    def _count(self, entry: Entry, step: int) -> None:
        _add(self.by_status, entry.status, step)
        _add(self.by_roster, entry.roster, step)
        _add(self.by_audiences, (entry.audiences, entry.status), step)


def _add(counter: Counter[H], name: H, step: int) -> None:
    counter[name] += step
    if not counter[name]:
        del counter[name]
