"""Spreads a long piece of work out, so that it does not hold up the desktops' traffic on the same event loop."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from typing import TypeVar

T = TypeVar("T")

# A turn of the event loop costs about as much as a short step, so several steps share one.
_SLICE_SECONDS = 0.0005


class Pacer:
    """Tasks that share a pacer share its slices, in their order of arrival."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._slice_began = time.perf_counter()

    async def pause(self) -> None:
        """Call this before each short step. It lets other tasks run if the slice of time is used up."""
        if time.perf_counter() - self._slice_began > _SLICE_SECONDS:
            async with self._turn:
                await asyncio.sleep(0)
                self._slice_began = time.perf_counter()

    async def batches(self, items: Sequence[T], size: int) -> AsyncIterator[Sequence[T]]:
        """Pauses between batches, for steps that are too short to be worth a turn of the event loop each."""
        for start in range(0, len(items), size):
            if start:
                await self.pause()
            yield items[start : start + size]
