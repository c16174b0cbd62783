"""Reads a stream's page, which either begins after a name or ends at one.

Previous asks for the page that ends at the session just before the current one. Going back to where an earlier page
once began would repeat rows after deletions, and skip rows after creations.
"""

from typing import NamedTuple

from vdi_operator.api.meta import Key
from vdi_operator.gateway.listing.person_list import Page, PersonList


class Position(NamedTuple):
    after: Key | None
    until: Key | None
    limit: int


def read_page(listed: PersonList, position: Position) -> tuple[Page, Key | None]:
    """Returns the page, and the key of the last session before it, if there is one."""
    after, until, limit = position
    if until is None:
        earlier = listed.last_entries(after, 1) if after else []
        return listed.page(after, limit), earlier[0].key if earlier else None
    entries = listed.last_entries(until, limit + 1)
    page = Page(entries[-limit:], listed.page(until, 0).next_key if entries else None)
    return page, entries[0].key if len(entries) > limit else None
