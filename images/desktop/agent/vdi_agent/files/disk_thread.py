"""Runs one request's disk work off the event loop."""

import asyncio
import contextlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar

T = TypeVar("T")


class DiskThread:
    """Each request has a thread of its own, so a volume that hangs holds up no other request.

    Calls run in order. A cancelled request therefore closes its descriptors only after the call that uses them.
    """

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._stack = contextlib.ExitStack()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        closed = self.run(self._stack.close)
        self._thread.shutdown(wait=False)
        await asyncio.shield(closed)

    def run(self, function: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        return asyncio.wrap_future(self._thread.submit(function, *arguments))

    async def enter(self, manager: contextlib.AbstractContextManager[T]) -> T:
        """Enters the context manager in the thread, until the request ends."""
        return await self.run(self._stack.enter_context, manager)
