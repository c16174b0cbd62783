"""Reads homes' backups with restic, a few at a time, and remembers what it read.

Each start of restic spends half a second on deriving a key, and shares the gateway's memory limit with every open
desktop. So few run at once, and one person's requests wait for each other before they wait for a place.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar
from weakref import WeakValueDictionary

from cachetools import TTLCache

from vdi_operator.actions.backups import read_repository
from vdi_operator.api.meta import Key
from vdi_operator.kube.client import Client
from vdi_operator.restic.command import Restic
from vdi_operator.restic.listing import Folder, list_folder, open_small_restic
from vdi_operator.restic.repository import HomeIdentity
from vdi_operator.restic.snapshots import Snapshot, list_snapshots

MAX_ENTRIES = 2000
"""How many of a folder's entries are listed."""

_PROCESSES, _MEBIBYTES_EACH = 2, 150
_TIMEOUT_SECONDS = 18  # The portal gives up after 20.
_CACHE_SECONDS = 60
_CACHED_ITEMS = 20_000

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class BackupSource:
    home: HomeIdentity
    secret: str
    version: tuple[str, datetime | None]
    """The session's UID and the time of its last backup. What was read under other values is not used."""


def _new_cache(count_items: Callable[[T], int]) -> TTLCache[Hashable, T]:
    return TTLCache(
        _CACHED_ITEMS, _CACHE_SECONDS, getsizeof=lambda value: min(1 + count_items(value), _CACHED_ITEMS)
    )


class BackupReader:
    """Its methods raise `BackupError`, or `TimeoutError` if the wait and restic together take too long."""

    def __init__(self, client: Client, system_namespace: str) -> None:
        self._client = client
        self._system_namespace = system_namespace
        self._places = asyncio.Semaphore(_PROCESSES)
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._snapshots: TTLCache[Hashable, list[Snapshot]] = _new_cache(len)
        self._folders: TTLCache[Hashable, Folder] = _new_cache(lambda folder: len(folder.nodes))

    async def snapshots(self, caller: str, source: BackupSource) -> list[Snapshot]:
        return await self._read(caller, source, self._snapshots, source, list_snapshots)

    async def folder(self, caller: str, source: BackupSource, snapshot: Snapshot, names: list[str]) -> Folder:
        return await self._read(
            caller,
            source,
            self._folders,
            (source, snapshot.id, *names),
            lambda restic: list_folder(restic, snapshot, names, MAX_ENTRIES),
        )

    async def _read(
        self,
        caller: str,
        source: BackupSource,
        cache: TTLCache[Hashable, T],
        key: Hashable,
        read: Callable[[Restic], Awaitable[T]],
    ) -> T:
        if (found := cache.get(key)) is not None:
            return found
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(asyncio.timeout(_TIMEOUT_SECONDS))
            await stack.enter_async_context(self._turns.setdefault(caller, asyncio.Lock()))
            if (found := cache.get(key)) is not None:  # The request that this one waited for was the same.
                return found
            await stack.enter_async_context(self._places)
            secret = Key(self._system_namespace, source.secret)
            repository = await read_repository(self._client, secret, source.home)
            found = await read(stack.enter_context(open_small_restic(repository, _MEBIBYTES_EACH)))
            cache[key] = found
        return found
