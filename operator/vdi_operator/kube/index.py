"""Finds a cache's objects by something other than their name."""

from collections.abc import Callable, Collection, Hashable
from typing import Generic

from vdi_operator.api.meta import Key
from vdi_operator.kube.cache import Cache, T


class Index(Generic[T]):
    def __init__(self, cache: Cache[T], term_of: Callable[[T], Hashable | None]) -> None:
        """`term_of` gives the value under which an object is indexed, or None to leave it out."""
        self._term_of = term_of
        self._objects: dict[Hashable, dict[Key, T]] = {}
        cache.track(self._update)

    def __getitem__(self, term: Hashable) -> list[T]:
        return list(self._objects.get(term, {}).values())

    def view(self, term: Hashable) -> Collection[T]:
        """The same without a copy, for a caller that is done with it before the cache can change."""
        return self._objects.get(term, {}).values()

    def __contains__(self, term: Hashable) -> bool:
        return term in self._objects

    def __bool__(self) -> bool:
        return bool(self._objects)

    def _update(self, old: T | None, new: T | None) -> None:
        if old and (term := self._term_of(old)) is not None:
            del self._objects[term][old.meta.key]
            if not self._objects[term]:
                del self._objects[term]
        if new and (term := self._term_of(new)) is not None:
            self._objects.setdefault(term, {})[new.meta.key] = new
