"""Decides whose turn it is in a work queue, so that no namespace or user can hold up the others.

Namespaces take turns, and so do the flows within a namespace. A flow is one user's keys, or one kind of background
work. Turns alone are not enough, because a write can hang for half a minute behind a webhook. So each flow and each
namespace may have only so many keys in progress, and some room is kept for the namespaces that have none.
"""

import math
from collections import Counter, OrderedDict
from collections.abc import Hashable
from typing import NamedTuple

from vdi_operator.api.meta import Key


class Limits(NamedTuple):
    """How many keys may be in progress at once."""

    in_flow: float
    in_namespace: float
    shared: float
    """Beyond this many in all, only a namespace that has none may start one."""
    in_all: float


LIMITS = Limits(in_flow=6, in_namespace=16, shared=64, in_all=128)
NO_LIMITS = Limits(math.inf, math.inf, math.inf, math.inf)


class Turns:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._waiting: OrderedDict[str, OrderedDict[Hashable, OrderedDict[Key, None]]] = OrderedDict()
        self._flow_in_progress: dict[Key, Hashable] = {}
        self._counts: dict[str, Counter[Hashable]] = {}
        """For each namespace that has keys in progress, how many each of its flows has."""

    def push(self, key: Key, flow: Hashable) -> None:
        self._waiting.setdefault(key.namespace, OrderedDict()).setdefault(flow, OrderedDict())[key] = None

    def remove(self, key: Key, flow: Hashable) -> None:
        flows = self._waiting[key.namespace]
        del flows[flow][key]
        if not flows[flow]:
            del flows[flow]
        if not flows:
            del self._waiting[key.namespace]

    def start_next(self) -> Key | None:
        """Returns the key whose turn it is, or None if all that wait are held back by a limit."""
        if (turn := self._whose_turn()) is None:
            return None
        key, flow = turn
        self._waiting.move_to_end(key.namespace)
        self._waiting[key.namespace].move_to_end(flow)
        self.remove(key, flow)
        self._flow_in_progress[key] = flow
        self._counts.setdefault(key.namespace, Counter())[flow] += 1
        return key

    def finish(self, key: Key) -> None:
        counts, flow = self._counts[key.namespace], self._flow_in_progress.pop(key)
        counts[flow] -= 1
        if not counts[flow]:
            del counts[flow]
        if not counts:
            del self._counts[key.namespace]

    def _whose_turn(self) -> tuple[Key, Hashable] | None:
        """Only what has keys in progress is ever skipped, so a long queue does not make this slow."""
        limits, in_all = self._limits, len(self._flow_in_progress)
        if in_all >= limits.in_all:
            return None
        for namespace, flows in self._waiting.items():
            counts = self._counts.get(namespace)
            if counts and (in_all >= limits.shared or counts.total() >= limits.in_namespace):
                continue
            for flow, keys in flows.items():
                if not counts or counts[flow] < limits.in_flow:
                    return next(iter(keys)), flow
        return None
