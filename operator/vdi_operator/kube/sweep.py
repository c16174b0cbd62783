"""Checks caches against a metadata-only list.

kopf says neither when its first list is complete nor what was deleted while a watch was broken. A sweep tells
both: a cache is in step once it has seen all that the list holds, and holds nothing that the list lacks.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Sequence
from typing import Any

from vdi_operator.api.meta import Key
from vdi_operator.kube.cache import Cache
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import KubeError

log = logging.getLogger(__name__)

_PERIOD_SECONDS = 300
_STALL_SECONDS = 2


class Sweeper:
    def __init__(self, client: Client, caches: Sequence[Cache[Any]]) -> None:
        self._client = client
        self._caches = caches
        self._requested = asyncio.Event()
        self.synced = asyncio.Event()

    def request(self) -> None:
        self._requested.set()

    async def run(self, namespaces: Sequence[str]) -> None:
        """No namespaces means all of them."""
        while True:
            self._requested.clear()
            try:
                for cache in self._caches:
                    await self._sweep(cache, namespaces if namespaces and cache.resource.namespaced else [""])
            except KubeError as error:
                log.warning("Cannot check the cache against the cluster: %s", error)
                await asyncio.sleep(2)
                continue
            self.synced.set()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_PERIOD_SECONDS):
                    await self._requested.wait()

    async def _sweep(self, cache: Cache[Any], namespaces: Sequence[str]) -> None:
        # Only what was cached before the list began can be judged by it.
        unlisted = {stored.meta.uid: stored.meta for stored in cache}
        unseen: list[tuple[Key, str, int]] = []
        for namespace in namespaces:
            async for item in self._client.list(
                cache.resource, namespace, labels=cache.selector, metadata_only=True
            ):
                metadata = item["metadata"]
                unlisted.pop(metadata["uid"], None)
                key = Key(metadata.get("namespace", ""), metadata["name"])
                entry = (key, metadata["uid"], int(metadata["resourceVersion"]))
                if not cache.has_seen(*entry):
                    unseen.append(entry)
        for meta in unlisted.values():
            cache.evict(meta.key, meta.uid, meta.version)
        await self._catch_up(cache, unseen)

    async def _catch_up(self, cache: Cache[Any], unseen: list[tuple[Key, str, int]]) -> None:
        """Waits while the watch delivers, then reads what it never will: the deleted, or all if it hangs."""
        progressed = time.monotonic()
        while unseen and time.monotonic() - progressed < _STALL_SECONDS:
            await asyncio.sleep(0.05)
            left = [entry for entry in unseen if not cache.has_seen(*entry)]
            if len(left) < len(unseen):
                unseen, progressed = left, time.monotonic()
        for key, uid, version in unseen:
            if not cache.has_seen(key, uid, version) and (
                body := await self._client.get(cache.resource, key)
            ):
                cache.put(body)
