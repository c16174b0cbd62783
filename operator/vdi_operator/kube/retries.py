"""Paces the retries in each namespace, so that 500 blocked objects cost the API server no more than a few do.

Keys that are blocked by the same thing, such as one quota, form a group. A namespace gets at most 40 retries a
minute, and its groups take turns, so one key finds out for its whole group whether the obstacle is still there.
When it is gone, each key that gets through lets two more try, until all are through or they fail again.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal

from vdi_operator.api.meta import Key

_LONGEST_PAUSE_SECONDS = 1.5
_PAUSE_FOR_EACH_KEY = _LONGEST_PAUSE_SECONDS / 24


@dataclass(frozen=True, slots=True)
class Obstacle:
    """What keeps a reconcile from finishing."""

    name: str = ""
    """The same for all keys that one change could set free."""
    requested: Mapping[str, Decimal] = field(default_factory=dict)
    """For a quota: how much the key asked for, of each resource that was short."""
    room: Mapping[str, Decimal] = field(default_factory=dict)
    """For a quota: how much of those was left."""


@dataclass(slots=True)
class _Group:
    room: Mapping[str, Decimal]
    blocked: OrderedDict[Key, Obstacle] = field(default_factory=OrderedDict)
    due: OrderedDict[Key, None] = field(default_factory=OrderedDict)
    """Those of the blocked keys whose backoff has passed."""


class Retries:
    """The blocked keys of one namespace. `retry` enqueues one that will probably fail, and `wake` one that may not."""

    def __init__(self, retry: Callable[[Key], None], wake: Callable[[Key], None]) -> None:
        self._retry = retry
        self._wake = wake
        self._groups: OrderedDict[str, _Group] = OrderedDict()
        self._obstacle_of: dict[Key, str] = {}
        """Also holds the keys that are being tried again, which are in no group meanwhile."""
        self._pausing = False

    def __len__(self) -> int:
        return len(self._obstacle_of)

    def record(self, key: Key, obstacle: Obstacle | None) -> None:
        """Notes how a reconcile ended, and wakes the keys for which that is good news."""
        self.withdraw(key)
        before = self._obstacle_of.pop(key, None)
        if before is not None and not (obstacle and obstacle.name == before):
            self._wake_two(before, or_others=obstacle is None)
        if obstacle is None:
            return
        group = self._groups.setdefault(obstacle.name, _Group(obstacle.room))
        if group.room != obstacle.room:
            group.room = obstacle.room
            self._wake_those_that_fit(group)
        self._obstacle_of[key] = obstacle.name
        self._groups.setdefault(obstacle.name, group).blocked[key] = obstacle

    def withdraw(self, key: Key) -> None:
        """For a key that is on its way to a worker."""
        name = self._obstacle_of.get(key)
        if name is not None and (group := self._groups.get(name)):
            group.blocked.pop(key, None)
            group.due.pop(key, None)
            if not group.blocked:
                del self._groups[name]

    def mark_due(self, key: Key) -> None:
        group = self._groups.get(self._obstacle_of[key])
        if group and key in group.blocked:
            group.due[key] = None
            if not self._pausing:
                self._retry_next()

    def _retry_next(self) -> None:
        name = next((name for name, group in self._groups.items() if group.due), None)
        self._pausing = name is not None
        if name is not None:
            key = next(iter(self._groups[name].due))
            self._groups.move_to_end(name)
            self.withdraw(key)
            self._retry(key)
            pause = min(len(self) * _PAUSE_FOR_EACH_KEY, _LONGEST_PAUSE_SECONDS)
            asyncio.get_running_loop().call_later(pause, self._retry_next)

    def _wake_two(self, name: str, *, or_others: bool) -> None:
        """Other groups count too, because one obstacle may have been worded differently for each key."""
        for _ in range(2):
            other = next(iter(self._groups.values()), None) if or_others else None
            if (group := self._groups.get(name, other)) is None:
                return
            key = next(iter(group.blocked))
            self.withdraw(key)
            self._wake(key)

    def _wake_those_that_fit(self, group: _Group) -> None:
        """A key that asks for much has been refused, and there may be room for some that ask for less."""
        room = dict(group.room)
        for key, obstacle in list(group.blocked.items()):
            if all(amount <= room[resource] for resource, amount in obstacle.requested.items()):
                room = {resource: left - obstacle.requested[resource] for resource, left in room.items()}
                self.withdraw(key)
                self._wake(key)
