"""Paces the retries in one namespace, so that 500 blocked objects cost the API server little more than one does.

Keys that have the same blocker, such as one quota, form a group with one backoff. When that has passed, one key
finds out for the whole group whether the blocker is still there. If it is gone, each key that gets through lets two
more try, or four in a large group, until all are through or they fail again. Keys that wait for a quota keep their
order of arrival. Any others take turns, because a webhook may give the same answer for different causes.

A rate limit covers a namespace that has many different blockers. Every other retry then goes to a group that has only
begun to fail, because most such failures soon pass.
"""

import asyncio
from bisect import bisect_left, insort
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import count, cycle, islice
from typing import NamedTuple

from vdi_operator.api.meta import Key

_FIRST_BACKOFF_SECONDS = 0.25
_LONGEST_BACKOFF_SECONDS = 8.0
# A large group takes seconds to get through, so it retries sooner, and each success wakes more of its keys.
_LARGE_GROUP = 100
_LARGE_GROUP_BACKOFF_SECONDS = 1.5
_LARGE_GROUP_WAKES = 4
# The rate limit is a token bucket.
_BURST = 10
_SECONDS_FOR_A_TOKEN = 1.5
# A message that differs each time would otherwise wake keys without end.
_CHANGES_THAT_WAKE = 2


@dataclass(frozen=True, slots=True)
class Blocker:
    """What keeps a reconcile from finishing."""

    name: str
    """The same for all keys that one change could set free."""
    requested: Mapping[str, Decimal] = field(default_factory=dict)
    """For a quota: how much the key asked for, of each resource that was short."""
    room: Mapping[str, Decimal] = field(default_factory=dict)
    """For a quota: how much of those was left."""


class _Waiting(NamedTuple):
    position: int
    key: Key
    blocker: Blocker


@dataclass(slots=True, eq=False)
class _Group:
    name: str
    room: Mapping[str, Decimal]
    size: int = 0
    """This also counts the keys that are being tried again."""
    waiting: list[_Waiting] = field(default_factory=list)
    """Sorted by position."""
    backoff: float = _FIRST_BACKOFF_SECONDS
    timer: asyncio.TimerHandle | None = None


class _Membership(NamedTuple):
    group: _Group
    changes: int
    """How often the key has gone from one blocker to another."""
    position: int


class Retries:
    """`retry` enqueues a key that will probably fail again, and `wake` one that may well succeed."""

    def __init__(self, retry: Callable[[Key], None], wake: Callable[[Key], None]) -> None:
        self._retry = retry
        self._wake = wake
        self._groups: dict[str, _Group] = {}
        self._members: dict[Key, _Membership] = {}
        self._due: OrderedDict[_Group, None] = OrderedDict()
        """The groups whose backoff has passed, and that wait for a token."""
        self._positions = count()
        self._tokens = _BURST
        self._favours_new = cycle([True, False])

    def __len__(self) -> int:
        return len(self._members)

    def withdraw(self, key: Key) -> None:
        """For a key that a worker has taken."""
        if member := self._members.get(key):
            waiting = member.group.waiting
            index = bisect_left(waiting, (member.position,))
            if index < len(waiting) and waiting[index].key == key:
                del waiting[index]

    def expect_room(self) -> None:
        """Starts the backoffs of quotas anew. A quota shows the room that a Pod has left only a moment later."""
        for group in self._groups.values():
            if group.room and group.backoff > 2 * _FIRST_BACKOFF_SECONDS:
                group.backoff = _FIRST_BACKOFF_SECONDS
                if group.timer:
                    group.timer.cancel()
                    self._back_off(group)

    def record(self, key: Key, blocker: Blocker | None) -> None:
        """Notes how a reconcile ended, and wakes the keys for which that is good news."""
        before, changes, position = self._members.pop(key, (None, 0, None))
        moved = before is not None and before.name != (blocker and blocker.name)
        if blocker:
            if position is None or not blocker.requested:
                position = next(self._positions)
            group = self._join(_Waiting(position, key, blocker))
            self._members[key] = _Membership(group, changes + moved, position)
        if before is None:
            return
        self._leave(before)
        if blocker is None:
            # Other groups count too, because one blocker may be worded differently for each key.
            others = (group for group in self._groups.values() if group.waiting)
            wakes = _LARGE_GROUP_WAKES if before.size >= _LARGE_GROUP else 2
            self._wake_some(wakes, before, *islice(others, 2))
        elif moved and changes < _CHANGES_THAT_WAKE:
            self._wake_some(2, before)

    def _join(self, entry: _Waiting) -> _Group:
        blocker = entry.blocker
        group = self._groups.setdefault(blocker.name, _Group(blocker.name, blocker.room))
        if group.room != blocker.room:
            group.room = blocker.room
            self._wake_those_that_fit(group)
        group.size += 1
        insort(group.waiting, entry)
        if group.timer is None and group not in self._due:
            self._back_off(group)
        return group

    def _leave(self, group: _Group) -> None:
        group.size -= 1
        if not group.size:
            del self._groups[group.name]
            self._due.pop(group, None)
            if group.timer:
                group.timer.cancel()

    def _back_off(self, group: _Group) -> None:
        longest = _LARGE_GROUP_BACKOFF_SECONDS if group.size >= _LARGE_GROUP else _LONGEST_BACKOFF_SECONDS
        seconds = min(group.backoff, longest)
        group.timer = asyncio.get_running_loop().call_later(seconds, self._end_backoff, group)
        group.backoff = 2 * seconds

    def _end_backoff(self, group: _Group) -> None:
        group.timer = None
        self._due[group] = None
        self._retry_due()

    def _retry_due(self) -> None:
        while self._due and self._tokens:
            del self._due[group := self._next_due()]
            if group.waiting:
                if self._tokens == _BURST:
                    asyncio.get_running_loop().call_later(_SECONDS_FOR_A_TOKEN, self._add_token)
                self._tokens -= 1
                self._retry(group.waiting.pop(0).key)
            if group.waiting:
                self._back_off(group)

    def _next_due(self) -> _Group:
        longest_due = next(iter(self._due))
        if not next(self._favours_new):
            return longest_due
        newest_first = (group for group in reversed(self._groups.values()) if group in self._due)
        return next(
            (group for group in newest_first if group.backoff <= _LONGEST_BACKOFF_SECONDS), longest_due
        )

    def _add_token(self) -> None:
        self._tokens += 1
        if self._tokens < _BURST:
            asyncio.get_running_loop().call_later(_SECONDS_FOR_A_TOKEN, self._add_token)
        self._retry_due()

    def _wake_some(self, wakes: int, *groups: _Group) -> None:
        for _ in range(wakes):
            if group := next((group for group in groups if group.waiting), None):
                self._wake(group.waiting.pop(0).key)

    def _wake_those_that_fit(self, group: _Group) -> None:
        """A key that asks for much has been refused, and there may be room for some that ask for less."""
        room, entries, group.waiting = dict(group.room), group.waiting, []
        for entry in entries:
            requested = entry.blocker.requested
            if all(amount <= room[resource] for resource, amount in requested.items()):
                room = {resource: left - requested[resource] for resource, left in room.items()}
                self._wake(entry.key)
            else:
                group.waiting.append(entry)
