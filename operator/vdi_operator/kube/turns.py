"""Decides whose turn it is in a work queue, so that no namespace or user can hold up the others.

Keys wait in a tree. Namespaces take turns, the lanes of a namespace take turns, and so do the users in a lane. Turns
alone are not enough, because a write can hang for seconds behind a webhook. So each branch may have only so many
keys in progress, and some room is kept for the namespaces that have none.
"""

from collections import OrderedDict
from collections.abc import Hashable
from enum import IntEnum
from typing import NamedTuple

from vdi_operator.api.meta import Key


class Lane(IntEnum):
    CHANGES = 0
    """Something has happened to this very key, or its deadline has come. Someone may be waiting."""
    RETRIES = 1
    RESYNCS = 2
    """The key is one of many, as after a restart or an edit of a template."""


class Place(NamedTuple):
    """The path from the root of the tree to a key."""

    namespace: str
    lane: Lane
    user: str
    key: Key


# The most keys that may be in progress. Retries and resyncs are the background lanes.
_MOST_FOR_USER = 6
_MOST_FOR_USER_IN_BACKGROUND = 3
_MOST_IN_BACKGROUND_LANE = 6
_MOST_IN_NAMESPACE = 16
_MOST_SHARED = 64
"""Beyond this many keys in progress, only a namespace that has none may start one."""
_MOST_IN_ALL = 128

_Branch = tuple[Hashable, ...]
"""The beginning of a `Place`."""


class Turns:
    def __init__(self, *, limited: bool) -> None:
        self._limited = limited
        self._waiting: dict[_Branch, OrderedDict[Hashable, None]] = {}
        """For each branch that has keys waiting, its children in the order of their turns."""
        self._in_progress: dict[_Branch, int] = {}

    def push(self, place: Place) -> None:
        for depth, child in enumerate(place):
            self._waiting.setdefault(place[:depth], OrderedDict())[child] = None

    def remove(self, place: Place) -> None:
        for depth in reversed(range(len(place))):
            children = self._waiting[place[:depth]]
            del children[place[depth]]
            if children:
                return
            del self._waiting[place[:depth]]

    def start_next(self) -> Place | None:
        """Returns the place whose turn it is, or None if all that wait are held back by a limit."""
        if not self._waiting or (place := self._first_below(())) is None:
            return None
        for depth, child in enumerate(place):
            branch = place[:depth]
            self._waiting[branch].move_to_end(child)
            self._in_progress[branch] = self._in_progress.get(branch, 0) + 1
        self.remove(place)
        return place

    def finish(self, place: Place) -> None:
        for depth in range(len(place)):
            if left := self._in_progress.pop(place[:depth]) - 1:
                self._in_progress[place[:depth]] = left

    def _first_below(self, branch: _Branch) -> Place | None:
        """Only a branch with keys in progress is ever skipped, so a long queue does not make this slow."""
        if len(branch) == len(Place._fields):
            return Place._make(branch)
        if self._limited and self._in_progress.get(branch, 0) >= self._limit_of(branch):
            return None
        for child in self._waiting[branch]:
            if place := self._first_below((*branch, child)):
                return place
        return None

    def _limit_of(self, branch: _Branch) -> int:
        match branch:
            case ():
                return _MOST_IN_ALL
            case (_,):
                return _MOST_IN_NAMESPACE if self._in_progress.get((), 0) < _MOST_SHARED else 1
            case (_, lane):
                return _MOST_IN_NAMESPACE if lane is Lane.CHANGES else _MOST_IN_BACKGROUND_LANE
            case _:
                return _MOST_FOR_USER if branch[1] is Lane.CHANGES else _MOST_FOR_USER_IN_BACKGROUND
