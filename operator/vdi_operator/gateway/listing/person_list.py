"""One person's list, which is the union of their audiences' listings and their own sessions."""

import bisect
import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from vdi_operator.api.meta import Key
from vdi_operator.gateway.auth.discovery import Oversight
from vdi_operator.gateway.auth.role_bindings import subjects_of
from vdi_operator.gateway.listing.entries import EVERYTHING, NO_FILTER, Entry, Filter
from vdi_operator.gateway.listing.index import SessionIndex
from vdi_operator.gateway.listing.listing import BY_KEY, Listing
from vdi_operator.policy.access import Person


class Page(NamedTuple):
    entries: list[Entry]
    next_key: Key | None
    """The key of the first session after the page, if there is one."""


def audiences_of(person: Person, oversight: Oversight) -> list[str]:
    if oversight.everywhere is not None:
        return [EVERYTHING]
    return [*subjects_of(person), *(f"namespace {namespace}" for namespace in oversight.namespaces)]


class PersonList:
    """It holds the listings that it has used, so the index keeps them up for as long as this object lives."""

    __slots__ = ("_held", "_index", "_wanted", "audiences", "left_out", "singles")

    def __init__(
        self,
        index: SessionIndex,
        wanted: Filter,
        audiences: list[str],
        singles: list[Entry],
        left_out: list[Entry],
    ) -> None:
        """The list also has `singles`, and lacks `left_out`, whatever their audiences."""
        self.audiences = audiences
        self.singles = singles
        self.left_out = left_out
        self._index = index
        self._wanted = wanted
        self._held: dict[Filter, dict[str, Listing]] = {}

    def page(self, after: Key | None, limit: int) -> Page:
        entries = self._merge(
            lambda listing: listing.after(after, limit + 1 + len(self.left_out)),
            [entry for entry in self.singles if after is None or entry.key > after],
        )
        return Page(entries[:limit], entries[limit].key if len(entries) > limit else None)

    def last_entries(self, until: Key, count: int) -> list[Entry]:
        """The last `count` entries up to and including `until`."""

        def tail(listing: Listing) -> list[Entry]:
            end = bisect.bisect_right(listing.entries, until, key=BY_KEY)
            return listing.entries[max(0, end - count - len(self.left_out)) : end]

        return self._merge(tail, [entry for entry in self.singles if entry.key <= until])[-count:]

    def total(self) -> int:
        return sum(self._count(self._wanted).values())

    def counts(self) -> dict[str, int]:
        """How many sessions have each status, before the words of the search are applied."""
        counts = self._count(dataclasses.replace(self._wanted, words=()))
        return {status: count for status, count in sorted(counts.items()) if count}

    def rosters(self) -> list[str]:
        """The rosters of the sessions, before any filter is applied."""
        names = {entry.roster for entry in self.singles}
        return sorted(
            filter(None, names.union(*(one.by_roster for one in self._listings(NO_FILTER).values())))
        )

    def _merge(self, part_of: Callable[[Listing], Iterable[Entry]], singles: list[Entry]) -> list[Entry]:
        listings = self._listings(self._wanted).values()
        found = {entry.key: entry for listing in listings for entry in part_of(listing)}
        for entry in self.left_out:
            found.pop(entry.key, None)
        found |= {entry.key: entry for entry in filter(self._wanted.matches, singles)}
        return sorted(found.values(), key=BY_KEY)

    def _listings(self, wanted: Filter) -> dict[str, Listing]:
        found = {name: one for name in self.audiences if (one := self._index.listing(name, wanted))}
        if wanted != NO_FILTER:
            self._held[wanted] = found
        return found

    def _count(self, wanted: Filter) -> Counter[str]:
        """Takes the largest listing's counts as they are, and adds what each further listing has besides."""
        listings, counts, counted = self._listings(wanted), Counter[str](), set[str]()
        # A user's listing comes last, because the others cannot tell what they have in common with it.
        for name in sorted(
            listings, key=lambda name: (name.startswith("user "), -len(listings[name].entries))
        ):
            if counted:
                for (audiences, status), count in listings[name].by_audiences.items():
                    if counted.isdisjoint(audiences):
                        counts[status] += count
            else:
                counts.update(listings[name].by_status)
            counted.add(name)
        for entries, belongs in ((self.singles, True), (self.left_out, False)):
            for entry in filter(wanted.matches, entries):
                counts[entry.status] += belongs - (not counted.isdisjoint((*entry.audiences, *entry.guests)))
        return counts
