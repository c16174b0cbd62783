"""The last known state of one kind of object.

Watches, sweeps and the replies to our own writes all feed it, in any order. So a newer resourceVersion always
wins, and a deletion names a UID and is remembered for a while.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, Protocol, TypeVar

from vdi_operator.api.meta import Key, Meta, Resource

_REMEMBERED_DELETIONS = 4096


class Stored(Protocol):
    @property
    def meta(self) -> Meta: ...


T = TypeVar("T", bound=Stored)


class Cache(Generic[T]):
    def __init__(
        self, resource: Resource, read: Callable[[Mapping[str, Any]], T], selector: str = "", fields: str = ""
    ) -> None:
        self.resource = resource
        self.read = read
        self.selector = selector
        self.fields = fields
        self._objects: dict[Key, T] = {}
        # The version at which each was last seen: an object that only left the selector may return.
        self._gone: OrderedDict[str, int] = OrderedDict()
        self._listeners: list[Callable[[T], None]] = []
        self._trackers: list[Callable[[T | None, T | None], None]] = []

    def on_change(self, listener: Callable[[T], None]) -> None:
        """Calls `listener` with the old and with the new state of each object that changes."""
        self._listeners.append(listener)

    def track(self, tracker: Callable[[T | None, T | None], None]) -> None:
        """Calls `tracker` with both states at every change, also those that are made without `notify`."""
        self._trackers.append(tracker)

    def get(self, key: Key) -> T | None:
        return self._objects.get(key)

    def __iter__(self) -> Iterator[T]:
        return iter(self._objects.values())

    def __len__(self) -> int:
        return len(self._objects)

    def _has_seen(self, key: Key, uid: str, version: int) -> bool:
        known = self._objects.get(key)
        return (known is not None and known.meta.version >= version) or self._gone.get(uid, 0) >= version

    def put(self, body: Mapping[str, Any], *, notify: bool = True) -> None:
        metadata = body["metadata"]
        key = Key(metadata.get("namespace", ""), metadata["name"])
        if self._has_seen(key, metadata["uid"], int(metadata["resourceVersion"])):
            return
        old, new = self._objects.get(key), self.read(body)
        self._objects[key] = new
        for tracker in self._trackers:
            tracker(old, new)
        if notify:
            self._notify(old, new)

    def evict(self, key: Key, uid: str, version: int, *, notify: bool = True) -> None:
        self._gone[uid] = max(version, self._gone.get(uid, 0))
        if len(self._gone) > _REMEMBERED_DELETIONS:
            self._gone.popitem(last=False)
        old = self._objects.get(key)
        if old is not None and old.meta.uid == uid and old.meta.version <= version:
            del self._objects[key]
            for tracker in self._trackers:
                tracker(old, None)
            if notify:
                self._notify(old)

    def _notify(self, *states: T | None) -> None:
        for state in states:
            if state is not None:
                for listener in self._listeners:
                    listener(state)
