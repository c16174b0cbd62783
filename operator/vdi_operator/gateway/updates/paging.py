"""Reads a stream's page, which either begins after a name or ends at one.

Previous asks for the page that ends at the session just before the current one. Going back to where an earlier page
once began would repeat rows after deletions, and skip rows after creations.
"""

import bisect
from typing import NamedTuple

from vdi_operator.api.meta import Key
from vdi_operator.gateway.listing.entries import Entry, Filter
from vdi_operator.gateway.listing.index import SessionIndex
from vdi_operator.gateway.listing.listing import BY_KEY
from vdi_operator.gateway.listing.person_list import Page, PersonList


class Position(NamedTuple):
    after: Key | None
    until: Key | None
    limit: int


def read_page(
    index: SessionIndex, listed: PersonList, wanted: Filter, position: Position
) -> tuple[Page, Key | None]:
    """Returns the page, and the key of the last session before it, if there is one."""
    after, until, limit = position
    if until is None:
        earlier = _last_entries(index, listed, wanted, after, 1) if after else []
        return listed.page(after, limit), earlier[0].key if earlier else None
    entries = _last_entries(index, listed, wanted, until, limit + 1)
    page = Page(entries[-limit:], listed.page(until, 0).next_key if entries else None)
    return page, entries[0].key if len(entries) > limit else None


def _last_entries(
    index: SessionIndex, listed: PersonList, wanted: Filter, until: Key, count: int
) -> list[Entry]:
    found: dict[Key, Entry] = {}
    for audience in listed.audiences:
        if listing := index.listing(audience, wanted):
            end = bisect.bisect_right(listing.entries, until, key=BY_KEY)
            start = max(0, end - count - len(listed.left_out))
            found |= {entry.key: entry for entry in listing.entries[start:end]}
    for entry in listed.left_out:
        found.pop(entry.key, None)
    found |= {entry.key: entry for entry in listed.singles if entry.key <= until and wanted.matches(entry)}
    return sorted(found.values(), key=BY_KEY)[-count:]
