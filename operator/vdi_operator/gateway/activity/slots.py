"""Limits how many calls run at once, in such a way that calls which hang do not hold up the others."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from weakref import WeakValueDictionary

WRITE_TIMEOUT_SECONDS = 3
_WRITES_PER_NAMESPACE = 8
_WRITES = 24
_WRITES_TO_SLOW_NAMESPACES = 8
_READS = 32
_READ_SLOT_SECONDS = 0.2


class WriteSlots:
    """For writes to sessions, which a namespace's admission webhook can make hang.

    A hanging write keeps one of the client's connections, so their number must stay bounded. One namespace gets
    only some of the slots, and those whose last write timed out share separate ones.
    """

    def __init__(self) -> None:
        self._by_namespace: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()
        self._usual = asyncio.Semaphore(_WRITES)
        self._slow = asyncio.Semaphore(_WRITES_TO_SLOW_NAMESPACES)
        self._slow_namespaces: set[str] = set()

    @contextlib.asynccontextmanager
    async def writing_to(self, namespace: str) -> AsyncIterator[None]:
        """Waits for a slot, and raises `TimeoutError` if the block then takes too long."""
        async with self._by_namespace.setdefault(namespace, asyncio.Semaphore(_WRITES_PER_NAMESPACE)):
            slots = await self._acquire(namespace)
            try:
                async with asyncio.timeout(WRITE_TIMEOUT_SECONDS):
                    yield
            except TimeoutError:
                self._slow_namespaces.add(namespace)
                raise
            else:
                self._slow_namespaces.discard(namespace)
            finally:
                slots.release()

    async def _acquire(self, namespace: str) -> asyncio.Semaphore:
        if namespace not in self._slow_namespaces:
            await self._usual.acquire()
            if namespace not in self._slow_namespaces:  # It may have turned out slow during the wait.
                return self._usual
            self._usual.release()
        await self._slow.acquire()
        return self._slow


class ReadSlots:
    """For calls to desktops, any of which may hang. A slow call gives its slot up, and goes on without one.

    The slots are few, so that reading every desktop after a start does not delay people's keys and screens.
    """

    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(_READS)

    @contextlib.asynccontextmanager
    async def reading(self) -> AsyncIterator[None]:
        await self._slots.acquire()
        with contextlib.ExitStack() as slot:
            slot.callback(self._slots.release)
            slot.callback(asyncio.get_running_loop().call_later(_READ_SLOT_SECONDS, slot.close).cancel)
            yield
