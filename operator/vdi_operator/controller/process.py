"""Starts the operator's tasks, and ends them in an order that is safe for a successor."""

import asyncio
import contextlib
import logging
import signal
from collections.abc import Sequence

import kopf
from prometheus_client import REGISTRY, disable_created_metrics

from vdi_operator.api.meta import Key
from vdi_operator.controller.health import serve_health
from vdi_operator.controller.key_store import KeyStore
from vdi_operator.controller.metrics import StateCollector
from vdi_operator.controller.preflight import LEASE, check_cluster, end_when_servable
from vdi_operator.controller.watches import Watches
from vdi_operator.controller.workers import run_workers, stuck_worker
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import KubeError
from vdi_operator.kube.lease import Elector
from vdi_operator.kube.queue import WorkQueue
from vdi_operator.kube.sweep import Sweeper
from vdi_operator.session.caches import Caches
from vdi_operator.session.reconciler import SessionReconciler

log = logging.getLogger(__name__)


class Operator:
    """A standby keeps its caches warm too. Only the workers wait for the Lease."""

    def __init__(self, client: Client, home: str, watched: Sequence[str], watch_seconds: int) -> None:
        self._client = client
        self._home = home
        self._watched = list(watched)
        self._queue = WorkQueue()
        self._caches = Caches()
        self._caches.on_change(self._queue.add)
        self._sweeper = Sweeper(client, self._caches.all)
        self._watches = Watches(
            client.login, self._caches.all, watch_seconds, on_relist=self._sweeper.request
        )
        self._elector = Elector(client, Key(home, LEASE), on_elected=self._take_over)
        fenced = client.fenced(self._elector.write_window)
        self._keys = KeyStore(fenced, self._elector, home, on_change=self._enqueue_all)
        self._reconciler = SessionReconciler(fenced, self._caches, lambda: self._keys.ring, home)

    async def run(self, listen: tuple[str, int] | None) -> None:
        """Returns on SIGTERM or SIGINT. Raises if any task ends, so that the process is restarted."""
        async with contextlib.AsyncExitStack() as serving:
            if listen:
                disable_created_metrics()  # type: ignore[no-untyped-call]
                REGISTRY.register(
                    StateCollector(self._caches, self._queue, self._elector, self._watches, self._keys)
                )
                await serving.enter_async_context(
                    serve_health(listen, live=self._stuck, ready=self._not_ready)
                )
            served = await check_cluster(self._client, self._home, self._watched)
            skipped = [name for name in self._watched if name not in served]
            self._watched = served
            await self._supervise(skipped)

    async def _supervise(self, skipped: Sequence[str]) -> None:
        kopf_tasks = await kopf.spawn_tasks(
            registry=self._watches.registry,
            settings=self._watches.settings,
            clusterwide=not self._watched,
            namespaces=self._watched,
        )
        stopping = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):  # In place of kopf's, to give up the Lease first.
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        jobs = (
            stopping.wait(),
            self._sweeper.run(self._watched),
            end_when_servable(self._client, skipped),
            self._keys.run(),
            self._lead(),
            self._work_when_ready(),
        )
        own_tasks = [asyncio.create_task(job) for job in jobs]
        try:
            ended, _ = await asyncio.wait([*kopf_tasks, *own_tasks], return_when=asyncio.FIRST_COMPLETED)
        finally:
            await _cancel(own_tasks)
            await self._elector.resign()
            await _cancel(list(kopf_tasks))
        if not stopping.is_set():
            task = ended.pop()
            cause = None if task.cancelled() else task.exception()
            if cause and not isinstance(cause, KubeError):
                log.error("Task %s failed", task.get_name(), exc_info=cause)
            raise KubeError(f"The operator cannot go on. {cause or f'Task {task.get_name()} ended.'}")

    def _stuck(self) -> str | None:
        return self._watches.stuck() or stuck_worker(self._queue)

    def _not_ready(self) -> str | None:
        return None if self._sweeper.synced.is_set() else "The caches are still being filled."

    async def _lead(self) -> None:
        # A leader that cannot work yet would only keep one that can waiting.
        await self._sweeper.synced.wait()
        log.info("Watching %s; waiting for the Lease", ", ".join(self._watched) or "all namespaces")
        await self._elector.run()

    def _take_over(self) -> None:
        log.info("Reconciling %d sessions as the leader", len(self._caches.sessions))
        self._enqueue_all()

    def _enqueue_all(self) -> None:
        for session in self._caches.sessions:
            self._queue.add(session.meta.key)

    async def _work_when_ready(self) -> None:
        await self._sweeper.synced.wait()
        await self._keys.loaded.wait()
        await run_workers(self._queue, self._elector, self._reconciler.reconcile)


async def _cancel(tasks: Sequence[asyncio.Task[object]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
