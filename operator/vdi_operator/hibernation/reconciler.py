"""Reconciles the desktop Pods on this node with the operator's checkpoint requests.

When a Pod has a request annotation, the agent first writes a report with no outcome, to say that it has
begun. It then takes the checkpoint and adds the outcome to the report. When the request is removed, the agent
thaws the desktop, deletes the checkpoint and removes the report. Each step can be repeated safely, so a
restarted agent carries on where the last one stopped.
"""

import asyncio
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

from vdi_operator.api.fields import Model
from vdi_operator.api.meta import Json, Key, Meta
from vdi_operator.api.names import (
    CHECKPOINT_REPORT_ANNOTATION,
    DESKTOP_CONTAINER,
    MANAGED_SELECTOR,
    SESSION_LABEL,
    SESSION_UID_LABEL,
    START_REPORT_ANNOTATION,
)
from vdi_operator.api.resources import PODS
from vdi_operator.hibernation.host import Host
from vdi_operator.hibernation.node.checkpoint import CheckpointJob
from vdi_operator.hibernation.node.folder import read_json
from vdi_operator.hibernation.node.programs import NodeError
from vdi_operator.kube.cache import Cache
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import KubeError
from vdi_operator.kube.queue import WorkQueue
from vdi_operator.workload.checkpoints import (
    CheckpointAnnotations,
    CheckpointReport,
    CheckpointRequest,
    StartReport,
    checkpoint_name,
)

log = logging.getLogger(__name__)

# Each checkpoint reads all of a desktop's memory and writes it to disk, so few run at once.
_CHECKPOINTS_AT_ONCE = 2
# The wrapper may create a Pod's folder before the watch shows that Pod. So the folder of an unknown Pod is
# kept for this long.
_UNKNOWN_POD_SECONDS = 300


@dataclass(frozen=True, slots=True)
class LocalPod:
    meta: Meta
    container: str | None

    @classmethod
    def read(cls, body: Mapping[str, Any]) -> Self:
        statuses = body.get("status", {}).get("containerStatuses", ())
        ids = (entry.get("containerID", "") for entry in statuses if entry["name"] == DESKTOP_CONTAINER)
        return cls(Meta.read(body), next(ids, "").partition("containerd://")[2] or None)


class PodReconciler:
    def __init__(self, client: Client, host: Host, node: str) -> None:
        self._client = client
        self._host = host
        # Each request is answered at once, even while others wait for their turn to be checkpointed.
        self._queue = WorkQueue(limited=False)
        self._checkpoint_slots = asyncio.Semaphore(_CHECKPOINTS_AT_ONCE)
        self._deleted: set[str] = set()
        self.pods = Cache(PODS, LocalPod.read, MANAGED_SELECTOR, fields=f"spec.nodeName={node}")
        self.pods.on_change(lambda pod: self._queue.add(pod.meta.key))
        self.pods.track(self._record_deletion)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                tasks.create_task(self._reconcile(await self._queue.take()))

    def clean_up_deleted_pods(self) -> None:
        """Remove the node's files about Pods that no longer exist."""
        existing, deleted, self._deleted = {pod.meta.uid for pod in self.pods}, self._deleted, set()
        for folder in self._host.folder.pods():
            uid, age = folder.path.name, time.time() - folder.path.stat().st_mtime
            if uid not in existing and (uid in deleted or age > _UNKNOWN_POD_SECONDS):
                self._host.folder.remove_pod(uid)

    def _record_deletion(self, old: LocalPod | None, new: LocalPod | None) -> None:
        if old and (new is None or new.meta.uid != old.meta.uid):
            self._deleted.add(old.meta.uid)

    async def _reconcile(self, key: Key) -> None:
        try:
            if pod := self.pods.get(key):
                await self._report_start(pod)
                await self._handle_request(pod)
        except (KubeError, NodeError, OSError) as error:
            log.warning("Will try again: %s", error, extra={"pod": str(key)})
            self._queue.done(key, retry=True)
        else:
            self._queue.done(key)

    async def _report_start(self, pod: LocalPod) -> None:
        """Copy the outcome of a restore to the Pod. The wrapper writes it before kubelet reports the container."""
        if not CheckpointAnnotations.on(pod.meta).start and (
            start := read_json(self._host.folder.pod(pod.meta.uid).start)
        ):
            report = StartReport(reason=start["reason"], fault=start.get("fault", ""))
            log.info("%s %s", report.reason, report.fault, extra={"pod": str(pod.meta.key)})
            await self._annotate(pod, START_REPORT_ANNOTATION, report)

    async def _handle_request(self, pod: LocalPod) -> None:
        annotations = CheckpointAnnotations.on(pod.meta)
        if annotations.request is None:
            if self._host.folder.pod(pod.meta.uid).attempt.exists():
                await self._host.cancel_checkpoint(pod.meta.uid)
            if annotations.thawing:
                await self._annotate(pod, CHECKPOINT_REPORT_ANNOTATION, None)
            return
        if pod.meta.deleting or (annotations.report and annotations.report.is_final):
            return
        if not annotations.report:
            await self._annotate(
                pod, CHECKPOINT_REPORT_ANNOTATION, CheckpointReport(request=annotations.request.time)
            )
        async with self._checkpoint_slots:
            # The request may have changed while this Pod waited for a slot.
            current = self.pods.get(pod.meta.key)
            if current is None or CheckpointAnnotations.on(current.meta).request != annotations.request:
                return
            report = await self._take_checkpoint(pod, annotations.request)
        log.info("Checkpoint: %s", report.fault or f"{report.size} bytes", extra={"pod": str(pod.meta.key)})
        await self._annotate(pod, CHECKPOINT_REPORT_ANNOTATION, report)

    async def _take_checkpoint(self, pod: LocalPod, request: CheckpointRequest) -> CheckpointReport:
        labels = pod.meta.labels
        session = Key(pod.meta.namespace, labels.get(SESSION_LABEL, ""))
        name = checkpoint_name(session, labels.get(SESSION_UID_LABEL, ""), pod.meta.uid)
        outcome: Json = {"fault": "the desktop does not run under containerd"}
        if pod.container:
            job = CheckpointJob(request.time.isoformat(), pod.meta.uid, pod.container, name, request.seal)
            outcome = await self._host.take_checkpoint(job)
        return CheckpointReport(request=request.time, time=datetime.now(UTC), **outcome)

    async def _annotate(self, pod: LocalPod, annotation: str, report: Model | None) -> None:
        value = report.model_dump_json(exclude_none=True) if report else None
        patch = {"metadata": {"annotations": {annotation: value}}}
        self.pods.put(await self._client.merge(PODS, pod.meta, patch))
