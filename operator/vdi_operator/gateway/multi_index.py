"""An index of a cache under which one object can have several terms, such as a RoleBinding's subjects."""

from collections.abc import Callable, Iterable
from typing import Generic

from vdi_operator.api.meta import Key
from vdi_operator.kube.cache import Cache, T


class MultiIndex(Generic[T]):
    def __init__(self, cache: Cache[T], terms_of: Callable[[T], Iterable[str]]) -> None:
        self._terms_of = terms_of
        self._objects: dict[str, dict[Key, T]] = {}
        cache.track(self._update)

    def __getitem__(self, term: str) -> list[T]:
        return list(self._objects.get(term, {}).values())

    def __contains__(self, term: str) -> bool:
        return term in self._objects

    def terms(self) -> list[str]:
        return list(self._objects)

    def _update(self, old: T | None, new: T | None) -> None:
        if old:
            for term in set(self._terms_of(old)):
                del self._objects[term][old.meta.key]
                if not self._objects[term]:
                    del self._objects[term]
        if new:
            for term in self._terms_of(new):
                self._objects.setdefault(term, {})[new.meta.key] = new
