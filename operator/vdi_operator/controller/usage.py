"""Counts what desktops and homes hold over time, for cost reports.

A Pod counts from when it is scheduled until it ends, and a home from when it is bound until it is gone. Amounts are
whole numbers, so that a series stands exactly still once its last Pod or home has been subtracted.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from prometheus_client.core import CounterMetricFamily, Metric
from prometheus_client.registry import Collector

from vdi_operator.api.fields import amount
from vdi_operator.api.names import UNUSED_SINCE, USER_ANNOTATION
from vdi_operator.kube.cache import Cache
from vdi_operator.workload.pod_state import Pod
from vdi_operator.workload.pvc import Pvc

_POD_LABELS = ("namespace", "template", "state")


class _Counter(NamedTuple):
    name: str
    meaning: str
    labels: tuple[str, ...] = _POD_LABELS
    divisor: int = 1


_DESKTOPS = _Counter("vdi_desktop_seconds", "Time that desktops held a node.")
_GPUS = _Counter("vdi_gpu_seconds", "Time that desktops held GPUs, for each GPU.")
_CPU = _Counter(
    "vdi_cpu_core_seconds", "Time that desktops held a node, for each core requested.", divisor=1000
)
_MEMORY = _Counter("vdi_memory_byte_seconds", "Time that desktops held a node, for each byte requested.")
_STORAGE = _Counter(
    "vdi_storage_byte_seconds",
    "Time that homes existed, for each byte of their volumes.",
    ("namespace", "storage_class", "state"),
)


@dataclass(slots=True)
class _Meter:
    read_at: float
    held: int = 0
    total: float = 0


class Usage(Collector):
    """Only the leader counts, so that a sum over replicas is right."""

    def __init__(self, pods: Cache[Pod], pvcs: Cache[Pvc], leading: Callable[[], bool]) -> None:
        self._leading = leading
        self._meters: dict[_Counter, dict[tuple[str, ...], _Meter]] = {
            counter: {} for counter in (_DESKTOPS, _GPUS, _CPU, _MEMORY, _STORAGE)
        }
        pods.track(self._on_pod_change)
        pvcs.track(self._on_pvc_change)

    def count_from_now(self) -> None:
        for meters in self._meters.values():
            for meter in meters.values():
                meter.read_at = time.monotonic()

    def collect(self) -> Iterator[Metric]:
        now = time.monotonic()
        for counter, meters in self._meters.items():
            family = CounterMetricFamily(counter.name, counter.meaning, labels=counter.labels)
            for labels, meter in list(meters.items()):
                self._advance(meter, now)
                family.add_metric(labels, meter.total / counter.divisor)
            yield family

    def _on_pod_change(self, old: Pod | None, new: Pod | None) -> None:
        now = time.monotonic()  # One reading for all counters keeps their ratios exact.
        for pod, sign in ((old, -1), (new, 1)):
            if pod and pod.template and pod.node and not pod.finished:
                labels = pod.meta.namespace, pod.template, "warm" if pod.is_warm else "session"
                held = (_DESKTOPS, 1), (_GPUS, pod.gpus), (_CPU, pod.millicores), (_MEMORY, pod.memory_bytes)
                for counter, count in held:
                    self._add(counter, labels, sign * count, now)

    def _on_pvc_change(self, old: Pvc | None, new: Pvc | None) -> None:
        for pvc, sign in ((old, -1), (new, 1)):
            if pvc and pvc.capacity and USER_ANNOTATION in pvc.meta.annotations:
                state = "retained" if UNUSED_SINCE in pvc.meta.annotations else "session"
                labels = pvc.meta.namespace, pvc.storage_class or "", state
                self._add(_STORAGE, labels, sign * int(amount(pvc.capacity)), time.monotonic())

    def _add(self, counter: _Counter, labels: tuple[str, ...], change: int, now: float) -> None:
        meter = self._meters[counter].setdefault(labels, _Meter(now))
        self._advance(meter, now)
        meter.held += change

    def _advance(self, meter: _Meter, now: float) -> None:
        seconds, meter.read_at = now - meter.read_at if self._leading() else 0, now
        meter.total += seconds * meter.held
