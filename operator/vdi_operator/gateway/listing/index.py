"""Keeps a listing for each audience in step with the caches and the clock.

A session's audiences are its namespace, the users and groups whose shares are in force, and those who oversee
everything. All members of an audience use its one listing, so a change is applied once, however many they are. A
filter gets a listing of its own, which takes one pass to make and is then kept up in the same way while it is in use.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime
from weakref import WeakValueDictionary

from vdi_operator.api.lock import Lock
from vdi_operator.api.meta import Key
from vdi_operator.api.session import Session
from vdi_operator.gateway.alarms import Alarms
from vdi_operator.gateway.lister import Lister
from vdi_operator.gateway.listing.entries import NO_FILTER, Entry, Filter, entry_of, shares_in_force
from vdi_operator.gateway.listing.listing import Listing
from vdi_operator.gateway.pacer import Pacer
from vdi_operator.workload.pod_state import Pod

# These outlive their requests, so that the next page of the same list needs no new pass.
_RECENT_FILTERED_LISTINGS = 64

Listener = Callable[[Entry | None, Entry | None, bool], None]


class SessionIndex:
    def __init__(self, lister: Lister, pacer: Pacer) -> None:
        self.caught_up = asyncio.Event()
        """Clear while a change that concerns many sessions is still being applied."""
        self._lister = lister
        self._pacer = pacer
        self._entries: dict[Key, Entry] = {}
        self._listings: dict[str, Listing] = {}
        self._filtered: dict[str, WeakValueDictionary[Filter, Listing]] = {}
        self._recent: deque[Listing] = deque(maxlen=_RECENT_FILTERED_LISTINGS)
        self._listeners: list[Listener] = []
        self._outdated: set[Key] = set()
        self._has_outdated = asyncio.Event()
        self._share_ends = Alarms[Key](self._update_later)
        self.caught_up.set()
        lister.sessions.on_change(lambda session: self._update(session.meta.key))
        lister.pods.on_change(self._follow_pod)
        lister.locks.on_change(self._follow_lock)
        lister.templates.on_change(lambda one: self._update_later(*lister.keys_using(one.meta.name)))

    def on_change(self, listener: Listener) -> None:
        """Calls `listener` with the old entry, the new one, and whether this is one of many changes at once.

        The entries are the same object if something else about the session has changed.
        """
        self._listeners.append(listener)

    def entry(self, key: Key) -> Entry:
        return self._entries[key]

    def listing(self, audience: str, wanted: Filter) -> Listing | None:
        """Returns None if the audience has no sessions at all."""
        whole = self._listings.get(audience)
        if whole is None or wanted == NO_FILTER:
            return whole
        if audience not in self._filtered:
            self._filtered[audience] = WeakValueDictionary()
        if (listing := self._filtered[audience].get(wanted)) is None:
            listing = self._filtered[audience][wanted] = Listing(filter(wanted.matches, whole.entries))
            self._recent.append(listing)
        return listing

    async def run(self) -> None:
        while True:
            await self._has_outdated.wait()
            while self._outdated:
                self._update(self._outdated.pop(), in_bulk=True)
                await self._pacer.pause()
            self._has_outdated.clear()
            self.caught_up.set()

    def _follow_pod(self, pod: Pod) -> None:
        """A running desktop's sharing follows the template of its Pod."""
        for session in filter(None, map(self._lister.session_with_uid, pod.meta.owners)):
            if session.spec.shared_with:
                self._update(session.meta.key)

    def _follow_lock(self, lock: Lock) -> None:
        for session in self._lister.sessions_locked_by(lock):
            self._update(session.meta.key)

    def _update_later(self, *keys: Key) -> None:
        self._outdated.update(keys)
        self.caught_up.clear()
        self._has_outdated.set()

    def _update(self, key: Key, *, in_bulk: bool = False) -> None:
        old, new = self._entries.get(key), self._read(key, self._lister.session(key))
        if old == new:
            new = old
        else:
            self._replace(old, new)
        if old or new:
            for listener in self._listeners:
                listener(old, new, in_bulk)

    def _read(self, key: Key, session: Session | None) -> Entry | None:
        shares = shares_in_force(self._lister, session, datetime.now(UTC)) if session else []
        self._share_ends.set(key, *(share.expires_at for share in shares))
        return entry_of(self._lister, session, shares) if session else None

    def _replace(self, old: Entry | None, new: Entry | None) -> None:
        if old:
            del self._entries[old.key]
            for listing in self._listings_with(old):
                listing.remove(old)
        if new:
            self._entries[new.key] = new
            for audience in (*new.audiences, *new.guests):
                if audience not in self._listings:
                    self._listings[audience] = Listing()
            for listing in self._listings_with(new):
                listing.add(new)
        for audience in (*old.audiences, *old.guests) if old else ():
            if not self._listings[audience].entries:
                del self._listings[audience]
                self._filtered.pop(audience, None)

    def _listings_with(self, entry: Entry) -> list[Listing]:
        audiences = entry.audiences.union(entry.guests)
        return [self._listings[audience] for audience in audiences] + [
            listing
            for audience in self._filtered.keys() & audiences
            for wanted, listing in self._filtered[audience].items()
            if wanted.matches(entry)
        ]
