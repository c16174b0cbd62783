"""Starts the operator's tasks, and ends them in an order that is safe for a successor."""

import asyncio
import logging
import signal
from collections.abc import Sequence
from datetime import UTC, datetime

import kopf

from vdi_operator.api.meta import Key
from vdi_operator.controller.key_store import KeyStore
from vdi_operator.controller.preflight import LEASE, check_cluster
from vdi_operator.controller.watches import Watches
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import KubeError
from vdi_operator.kube.lease import Elector
from vdi_operator.kube.queue import WorkQueue
from vdi_operator.kube.sweep import Sweeper
from vdi_operator.session.caches import Caches
from vdi_operator.session.reconciler import Result, SessionReconciler

log = logging.getLogger(__name__)

_WORKERS = 16


class Operator:
    """A standby keeps its caches warm too. Only the workers wait for the Lease."""

    def __init__(self, client: Client, home: str, watched: Sequence[str]) -> None:
        self._client = client
        self._home = home
        self._watched = watched
        self._queue = WorkQueue()
        self._caches = Caches()
        self._caches.on_change(self._queue.add)
        self._sweeper = Sweeper(client, self._caches.all, watched)
        self._watches = Watches(client.login, self._caches.all, on_relist=self._sweeper.request)
        self._elector = Elector(client, Key(home, LEASE), on_elected=self._take_over)
        fenced = client.fenced(self._elector.write_window)
        self._keys = KeyStore(fenced, self._elector, home, on_change=self._enqueue_all)
        self._reconciler = SessionReconciler(fenced, self._caches, lambda: self._keys.ring, home)

    async def run(self) -> None:
        """Returns on SIGTERM or SIGINT. Raises if any task ends, so that the process is restarted."""
        await check_cluster(self._client, self._home, self._watched)
        kopf_tasks = await kopf.spawn_tasks(
            registry=self._watches.registry,
            settings=self._watches.settings,
            clusterwide=not self._watched,
            namespaces=self._watched,
        )
        stopping = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):  # In place of kopf's, to give up the Lease first.
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        jobs = (stopping.wait(), self._sweeper.run(), self._keys.run(), self._lead(), self._work_when_ready())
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

    async def _lead(self) -> None:
        await (
            self._sweeper.synced.wait()
        )  # A leader that cannot work yet would only keep one that can waiting.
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
        async with asyncio.TaskGroup() as workers:
            for _ in range(_WORKERS):
                workers.create_task(self._work())

    async def _work(self) -> None:
        while True:
            await self._elector.wait_until_leading()
            key = await self._queue.take()
            result = await self._reconcile(key) if self._elector.leading else Result()
            again_in = (result.deadline - datetime.now(UTC)).total_seconds() if result.deadline else None
            self._queue.done(key, retry=result.retry, again_in=again_in)

    async def _reconcile(self, key: Key) -> Result:
        try:
            return await self._reconciler.reconcile(key)
        except KubeError as error:
            log.warning("Will try again: %s", error, extra={"session": str(key)})
        except Exception:  # One session's fault must not stop the others.
            log.exception("Unexpected error; will try again", extra={"session": str(key)})
        return Result(retry=True)


async def _cancel(tasks: Sequence[asyncio.Task[object]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
