"""One timer for each thing that will change by the mere passing of time."""

import asyncio
import time
from collections.abc import Callable, Hashable
from datetime import datetime
from typing import Generic, TypeVar

H = TypeVar("H", bound=Hashable)


class Alarms(Generic[H]):
    def __init__(self, ring: Callable[[H], None]) -> None:
        self._ring = ring
        self._timers: dict[H, asyncio.TimerHandle] = {}

    def set(self, name: H, *times: datetime | None) -> None:
        """Replaces the alarm of this name with one at the earliest of the times. Without a time, it removes it."""
        if earlier := self._timers.pop(name, None):
            earlier.cancel()
        if due := min(filter(None, times), default=None):
            self._timers[name] = asyncio.get_running_loop().call_later(
                due.timestamp() - time.time(), self._go_off, name
            )

    def _go_off(self, name: H) -> None:
        del self._timers[name]
        self._ring(name)
