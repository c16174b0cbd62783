"""Watches that the gateway can do without, so that it also works with an earlier release's roles."""

import asyncio
import logging
from collections.abc import Sequence
from typing import Any

from vdi_operator.kube.cache import Cache
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import KubeError
from vdi_operator.kube.informer import Backoff, Informer
from vdi_operator.kube.manager import cancel
from vdi_operator.kube.permissions import Permission, missing_permissions

log = logging.getLogger(__name__)

_RECHECK_SECONDS = 60


class OptionalWatch:
    def __init__(
        self, client: Client, caches: Sequence[Cache[Any]], watch_seconds: int, without: str
    ) -> None:
        """`without` says, for the log, what the gateway does while it lacks the permissions."""
        self.started = asyncio.Event()
        """Set once the caches are filled, or it is known that they may not be."""
        self._client = client
        self._caches = caches
        self._watch_seconds = watch_seconds
        self._without = without
        self._informers: list[Informer] = []

    def is_current(self) -> bool:
        """False if the caches are not filled, or if a watch has been failing for as long as `Manager.stuck` allows."""
        limit = 2 * self._watch_seconds + 5
        return bool(self._informers) and all(one.silence_seconds() <= limit for one in self._informers)

    async def run(self, namespaces: Sequence[str]) -> None:
        scopes = [(cache, scope) for cache in self._caches for scope in cache.resource.scopes(namespaces)]
        await self._wait_for(
            [Permission(verb, cache.resource, scope) for cache, scope in scopes for verb in ("list", "watch")]
        )
        informers = [Informer(self._client, cache, scope, self._watch_seconds) for cache, scope in scopes]
        async with self._client.login.new_session() as session:
            tasks = [asyncio.create_task(informer.run(session)) for informer in informers]
            try:
                await asyncio.gather(self._use_when_synced(informers), *tasks)
            finally:
                await cancel(tasks)

    async def _wait_for(self, permissions: list[Permission]) -> None:
        backoff = Backoff()
        while True:
            try:
                missing = await missing_permissions(self._client, permissions)
            except KubeError as error:
                await backoff.wait(error)
                continue
            if not missing:
                return
            if not self.started.is_set():
                log.warning(
                    "The gateway may not %s, so %s. Apply this release's roles.", missing[0], self._without
                )
            self.started.set()
            await asyncio.sleep(_RECHECK_SECONDS)

    async def _use_when_synced(self, informers: list[Informer]) -> None:
        for informer in informers:
            await informer.synced.wait()
        self._informers = informers
        self.started.set()
