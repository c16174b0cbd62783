"""The last known state of one kind of object.

Watch events, lists and the replies to our own requests all feed a cache, and they arrive in any order. Three rules
keep a late arrival from undoing a newer one:

- Of two states of an object, the one with the higher resourceVersion wins.
- A deletion names a UID and is remembered for a while, so a late reply cannot bring the object back.
- A list proves what existed at its resourceVersion, so an older state of an object that it lacked is ignored.
"""

from collections import OrderedDict
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any, Generic, Protocol, TypeVar

from vdi_operator.api.meta import Key, Meta, Resource
from vdi_operator.kube.trim import trimmed

_REMEMBERED_DELETIONS = 4096


class Stored(Protocol):
    @property
    def meta(self) -> Meta: ...


T = TypeVar("T", bound=Stored)


class Cache(Generic[T]):
    """`read` parses an object. `selector` and `fields` are the label and field selectors of its informers."""

    def __init__(
        self, resource: Resource, read: Callable[[Mapping[str, Any]], T], selector: str = "", fields: str = ""
    ) -> None:
        self.resource = resource
        self.read = read
        self.selector = selector
        self.fields = fields
        self.newest_version = 0
        """The highest resourceVersion of any object that was stored."""
        self._objects: dict[Key, T] = {}
        # The last version of each evicted UID. An object that only left the selector may return with a newer one.
        self._gone: OrderedDict[str, int] = OrderedDict()
        # The version of the last complete list of each namespace. "" stands for the whole cluster.
        self._listed_at: dict[str, int] = {}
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

    def is_news(self, metadata: Mapping[str, Any]) -> bool:
        """False if the cache has already heard of this state of the object, or of a later one."""
        key = Key(metadata.get("namespace", ""), metadata["name"])
        known = self._objects.get(key)
        listed_at = self._listed_at.get(key.namespace) or self._listed_at.get("", 0)
        heard_of = max(known.meta.version if known else 0, self._gone.get(metadata["uid"], 0), listed_at)
        return int(metadata["resourceVersion"]) > heard_of

    def put(self, body: Mapping[str, Any], *, notify: bool = True) -> None:
        if not self.is_news(body["metadata"]):
            return
        new = self.read(trimmed(self.resource, body))
        old = self._objects.get(new.meta.key)
        self._objects[new.meta.key] = new
        self.newest_version = max(self.newest_version, new.meta.version)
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

    def oldest_listable_versions(self) -> dict[str, int]:
        """For each known UID, the lowest version that a list which begins now can show."""
        deleted = {uid: version + 1 for uid, version in self._gone.items()}
        return deleted | {stored.meta.uid: stored.meta.version for stored in self}

    def begin_list(self, namespace: str) -> None:
        """Call this before the objects of a list are put, since they may be older than the previous list."""
        self._listed_at.pop(namespace, None)

    def end_list(self, namespace: str, uids: Container[str], version: int) -> None:
        """Evicts what the list of `namespace` at `version` lacked, but keeps what was created after it."""
        for stored in list(self):
            meta = stored.meta
            if meta.uid not in uids and namespace in ("", meta.namespace) and meta.version <= version:
                self.evict(meta.key, meta.uid, meta.version)
        self._listed_at[namespace] = version

    def _notify(self, *states: T | None) -> None:
        for state in states:
            if state is not None:
                for listener in self._listeners:
                    listener(state)
