"""Fills caches from a list, and checks them against one.

kopf says neither when its first list is complete nor what was deleted while a watch was broken. A sweep tells
both: after it, a cache holds all that the list holds, and nothing that the list lacks.
"""

import asyncio
import contextlib
import logging
from collections.abc import Sequence
from typing import Any

from vdi_operator.kube.cache import Cache
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import KubeError

log = logging.getLogger(__name__)

_PERIOD_SECONDS = 300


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
                    await self._sweep(cache, cache.resource.scopes(namespaces))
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
        for namespace in namespaces:
            async for item in self._client.list(
                cache.resource, namespace, labels=cache.selector, fields=cache.fields
            ):
                unlisted.pop(item["metadata"]["uid"], None)
                cache.put(item)
        for meta in unlisted.values():
            cache.evict(meta.key, meta.uid, meta.version)
