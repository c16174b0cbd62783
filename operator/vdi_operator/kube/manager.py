"""Runs a server's informers and background jobs, and stops them in order.

The gateway and the hibernation agent use `Manager` as it is. The operator uses `KopfManager`, which extends it.
"""

import asyncio
import gc
import logging
import signal
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from typing import Any

from vdi_operator.kube.cache import Cache
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import EtcdRestored, KubeError
from vdi_operator.kube.informer import Informer

log = logging.getLogger(__name__)

RESTORE_CHECK_SECONDS = 20
_CHECK_TICK_SECONDS = 1
# An API server that has just started can answer 404 for a moment.
_NOT_FOUND_LIMIT = 4


class Manager:
    def __init__(self, client: Client, caches: Sequence[Cache[Any]], watch_seconds: int) -> None:
        self.synced = asyncio.Event()
        """Set once every cache holds its first list."""
        self._client = client
        self._caches = caches
        self._watch_seconds = watch_seconds
        self._in_one_namespace: list[tuple[Cache[Any], str]] = []
        self._informers: list[Informer] = []

    def add(self, cache: Cache[Any], namespace: str) -> None:
        """Adds a cache that is filled from this one namespace, whichever namespaces `run` is given."""
        self._in_one_namespace.append((cache, namespace))

    def not_ready(self) -> str | None:
        return None if self.synced.is_set() else "The caches are still being filled."

    def longest_silence_seconds(self) -> float:
        """The longest time that any informer has gone without the server accepting one of its requests."""
        return max((informer.silence_seconds() for informer in self._informers), default=0.0)

    def is_failing(self, cache: Cache[Any]) -> bool:
        """True while an informer of this cache is retrying, so that the cache may lack the latest changes."""
        return any(informer.is_failing() for informer in self._informers if informer.cache is cache)

    def stuck(self) -> str | None:
        """Names a watch that has been failing for too long, or returns None.

        The limit leaves time to notice one hanging watch and to replace it.
        """
        if (silence := self.longest_silence_seconds()) <= 2 * self._watch_seconds + 5:
            return None
        informer = max(self._informers, key=Informer.silence_seconds)
        return f"The watch of {informer.path} has failed for {silence:.0f} s."

    async def run(
        self,
        namespaces: Sequence[str],
        jobs: Iterable[Coroutine[Any, Any, object]],
        after_jobs: Callable[[], Awaitable[object]],
    ) -> None:
        """Watches `namespaces`, or the whole cluster if there are none, and runs `jobs`.

        Returns on SIGTERM or SIGINT. Raises if an informer or a job ends, so that the process is restarted. In both
        cases the jobs are cancelled first, and the caches stay current until `after_jobs` has returned.
        """
        self._informers = [
            self._new_informer(cache, namespace)
            for cache in self._caches
            for namespace in cache.resource.scopes(namespaces)
        ] + [self._new_informer(cache, namespace) for cache, namespace in self._in_one_namespace]
        async with self._client.login.new_session() as session:
            background = await self._start_framework(namespaces)
            background += [asyncio.create_task(one.run(session), name=one.path) for one in self._informers]
            stopping = _event_on_signals()  # This replaces any signal handlers that the framework has set.
            own_jobs = (
                stopping.wait(),
                self._report_synced(),
                self._fail_if_etcd_is_restored(),
                self._fail_if_crd_is_deleted(),
            )
            foreground = [asyncio.create_task(job) for job in (*own_jobs, *jobs)]
            try:
                ended, _ = await asyncio.wait([*background, *foreground], return_when=asyncio.FIRST_COMPLETED)
            finally:
                await cancel(foreground)
                await after_jobs()
                await cancel(background)
        if not stopping.is_set():
            raise _failure_of(ended.pop())

    def _new_informer(self, cache: Cache[Any], namespace: str) -> Informer:
        return Informer(self._client, cache, namespace, self._watch_seconds)

    async def _start_framework(self, namespaces: Sequence[str]) -> list[asyncio.Task[Any]]:
        """Starts tasks that must live as long as the informers. `KopfManager` starts kopf's here."""
        return []

    async def _report_synced(self) -> None:
        for informer in self._informers:
            await informer.synced.wait()
        # The garbage collector would otherwise walk all of the first lists at each full collection.
        gc.freeze()
        self.synced.set()
        await asyncio.Event().wait()  # A job that returned would end the process.

    async def _fail_if_etcd_is_restored(self) -> None:
        """Ends the process if resourceVersions go back. The watches would stay open, and silent.

        A restore breaks the watches, so the check follows any interruption at once, before new writes can hide
        the step back. It also runs now and then, in case etcd is restored under a running API server.
        """
        await self.synced.wait()
        # Another API group may be stored in another etcd, which counts its own versions.
        first = self._informers[0]
        comparable = [
            one for one in self._informers if one.cache.resource.group == first.cache.resource.group
        ]
        newest, checked_at = 0, time.monotonic()
        while True:
            await asyncio.sleep(_CHECK_TICK_SECONDS)
            started = time.monotonic()
            interrupted = any(one.failed_at >= checked_at for one in self._informers)
            if not interrupted and started - checked_at < RESTORE_CHECK_SECONDS:
                continue
            newest = max(newest, *(max(one.version, one.cache.newest_version) for one in comparable))
            try:
                current = await first.fetch_current_version()
            except KubeError:  # The informers report an outage.
                continue
            if current < newest:
                raise EtcdRestored(f"The cluster's resourceVersion went back from {newest} to {current}")
            newest, checked_at = current, started

    async def _fail_if_crd_is_deleted(self) -> None:
        while True:
            await asyncio.sleep(_CHECK_TICK_SECONDS)
            for informer in self._informers:
                if informer.not_found_in_a_row >= _NOT_FOUND_LIMIT:
                    raise KubeError(
                        f"The CRD for {informer.cache.resource.plural} was deleted."
                        ' Install the CRDs with "vdi crds | kubectl apply --server-side -f -".'
                    )


async def cancel(tasks: Sequence[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def _event_on_signals() -> asyncio.Event:
    event = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, event.set)
    return event


def _failure_of(task: asyncio.Task[Any]) -> KubeError:
    cause = None if task.cancelled() else task.exception()
    if cause and not isinstance(cause, KubeError):
        log.error("Task %s failed", task.get_name(), exc_info=cause)
    return KubeError(f"This process cannot go on. {cause or f'Task {task.get_name()} ended.'}")
