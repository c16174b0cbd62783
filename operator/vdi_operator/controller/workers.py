"""Runs a worker for each key that the queue hands out, while this replica leads. The queue limits their number."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

from prometheus_client import Counter, Histogram

from vdi_operator.api.meta import Key
from vdi_operator.kube.errors import KubeError
from vdi_operator.kube.lease import Elector
from vdi_operator.kube.queue import Result, WorkQueue
from vdi_operator.kube.retries import Blocker

log = logging.getLogger(__name__)

# Every call has a timeout, so only a bug can hold a worker this long.
_STUCK_SECONDS = 300

_RECONCILES = Counter("vdi_reconciles", "Reconciles, by how they ended.", ["result"])
_OK, _BLOCKED, _ERROR = (_RECONCILES.labels(result) for result in ("ok", "blocked", "error"))
_DURATION = Histogram(
    "vdi_reconcile_seconds",
    "How long a reconcile takes.",
    buckets=(0.001, 0.01, 0.05, 0.1, 0.25, 1, 2.5, 10, 30),
)

Reconcile = Callable[[Key], Awaitable[Result]]


def stuck_worker(queue: WorkQueue) -> str | None:
    seconds = queue.longest_running_seconds()
    return f"A reconcile has been running for {seconds:.0f} s." if seconds > _STUCK_SECONDS else None


async def run_workers(queue: WorkQueue, elector: Elector, reconcile: Reconcile, kind: str) -> None:
    async def work(key: Key) -> None:
        # A replica that has lost the Lease drops the key. Its next election enqueues every key again.
        result = await _attempt(reconcile, key, kind) if elector.leading else Result()
        again_in = (result.deadline - datetime.now(UTC)).total_seconds() if result.deadline else None
        queue.done(key, retry=result.retry, again_in=again_in, blocker=result.blocker)

    async with asyncio.TaskGroup() as workers:
        while True:
            await elector.wait_until_leading()
            workers.create_task(work(await queue.take()))


async def _attempt(reconcile: Reconcile, key: Key, kind: str) -> Result:
    blocker: Blocker | None
    try:
        with _DURATION.time():
            result = await reconcile(key)
    except KubeError as error:
        log.warning("Will try again: %s", error, extra={kind: str(key)})
        blocker = Blocker(str(error).replace(key.name, ""))
    except Exception:  # One session's fault must not stop the others.
        log.exception("Unexpected error; will try again", extra={kind: str(key)})
        blocker = None
    else:
        (_BLOCKED if result.retry else _OK).inc()
        return result
    _ERROR.inc()
    return Result(retry=True, blocker=blocker)
