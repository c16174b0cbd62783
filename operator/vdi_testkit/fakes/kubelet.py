"""A stand-in for the scheduler and the kubelet, on a cluster that has only a control plane.

Left alone it schedules Pods, makes them Ready and finishes their deletion. Nothing runs: it only writes the
statuses that the real components would, so a test can also stage what is slow or hard to cause for real.
"""

import contextlib
import threading
import uuid
from collections.abc import Callable
from typing import Self

import urllib3

from vdi_testkit.fakes import pod_status
from vdi_testkit.fakes.scheduling import Unschedulable, choose_node
from vdi_testkit.kube import ApiError, Kube, Object, name_of, uid
from vdi_testkit.watcher import Watcher

NODE = "stand-in"


class StandInKubelet:
    """Schedules and "runs" every Pod of a cluster while its `with` block lasts."""

    def __init__(self, kube: Kube) -> None:
        self._kube = kube.within(None)
        self._changed = threading.Event()
        self._stopping = False
        self._lock = threading.Lock()
        self._stuck_images: dict[str, tuple[str, str]] = {}
        self._lost_nodes: set[str] = set()
        self._pods, self._nodes, self._pvcs = (
            Watcher(self._kube, kind, lambda _: self._changed.set())
            for kind in ("Pod", "Node", "PersistentVolumeClaim")
        )

    def __enter__(self) -> Self:
        self.add_node(NODE)
        self._watches = contextlib.ExitStack()
        for watcher in (self._pods, self._nodes, self._pvcs):
            self._watches.enter_context(watcher)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        self._changed.set()
        self._thread.join()
        self._watches.close()

    def exit(self, pod: Object, code: int, reason: str | None = None, message: str = "") -> None:
        """End the main container, with this termination message. The Pod's restartPolicy may restart it at once."""
        reason = reason or ("Error" if code else "Completed")
        self._stage(pod, lambda live: pod_status.exited(live, code, reason, message=message))

    def oom_kill(self, pod: Object) -> None:
        self.exit(pod, 137, "OOMKilled")

    def crash_loop(self, pod: Object, code: int = 1) -> None:
        """Crash twice and stay in CrashLoopBackOff, until `recover`."""
        self._stage(
            pod,
            lambda live: pod_status.exited(live, code, "Error"),
            lambda live: pod_status.running(live, ready=False),
            lambda live: pod_status.exited(live, code, "Error"),
            pod_status.backing_off,
        )

    def recover(self, pod: Object) -> None:
        self._stage(pod, lambda live: pod_status.running(live, ready=False))

    def evict(self, pod: Object, message: str = "The node was low on resource: memory.") -> None:
        self._stage(pod, lambda live: pod_status.evicted(live, message))

    def stall(self, image: str, reason: str = "ContainerCreating", message: str = "") -> None:
        """Keep Pods of this image from starting, until `release`."""
        self._stuck_images[image] = (reason, message)

    def fail_pulls(self, image: str) -> None:
        self.stall(image, "ImagePullBackOff", f'Back-off pulling image "{image}"')

    def release(self, image: str) -> None:
        del self._stuck_images[image]
        self._changed.set()

    def warn(self, pod: Object, reason: str, message: str) -> None:
        """Record a Warning Event about the Pod."""
        metadata = pod["metadata"]
        about = {"apiVersion": "v1", "kind": "Pod"} | {
            key: metadata[key] for key in ("namespace", "name", "uid")
        }
        self._kube.within(metadata["namespace"]).create(
            "Event",
            f"{name_of(pod)}.{uuid.uuid4().hex[:12]}",
            involvedObject=about,
            type="Warning",
            reason=reason,
            message=message,
            source={"component": "kubelet"},
            firstTimestamp=pod_status.now(),
            lastTimestamp=pod_status.now(),
            count=1,
        )

    def add_node(
        self, name: str, labels: dict[str, str] | None = None, resources: dict[str, str] | None = None
    ) -> None:
        capacity = {"cpu": "64", "memory": "256Gi", "pods": "1000", **(resources or {})}
        self._kube.create(
            "Node",
            name,
            metadata={
                "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", **(labels or {})}
            },
            status={"capacity": capacity, "conditions": [{"type": "Ready", "status": "True"}]},
        )

    def lose_node(self, name: str = NODE) -> None:
        """Cut the node off: its Pods turn not Ready, and their deletion never finishes."""
        with self._lock:
            self._lost_nodes.add(name)
        self._set_node_ready(name, "Unknown")
        for pod in self._kube.list("Pod", fields=f"spec.nodeName={name}"):
            with contextlib.suppress(LookupError):
                self._stage(pod, pod_status.node_lost)

    def restore_node(self, name: str = NODE) -> None:
        self._lost_nodes.discard(name)
        self._set_node_ready(name, "True")

    def reset(self) -> None:
        """Undo the stalled images and lost nodes of a test, so that the next test starts clean."""
        assert self._thread.is_alive(), "The stand-in kubelet crashed."
        self._stuck_images.clear()
        for name in list(self._lost_nodes):
            self.restore_node(name)

    def _set_node_ready(self, name: str, status: str) -> None:
        self._kube.patch(
            "Node", name, {"status": {"conditions": [{"type": "Ready", "status": status}]}}, "status"
        )

    def _stage(self, pod: Object, *steps: Callable[[Object], Object]) -> None:
        with self._lock:
            for step in steps:
                while True:
                    live = self._kube.within(pod["metadata"]["namespace"]).get("Pod", name_of(pod))
                    if uid(live) != uid(pod):
                        raise LookupError(f"Pod {name_of(pod)} has been replaced.")
                    try:
                        self._report(live, step(live))
                        break
                    except ApiError as error:
                        if error.code != 409:
                            raise

    def _serve(self) -> None:
        while not self._stopping:
            # Secrets and ConfigMaps are not watched, so a Pod that waits for one is checked on a timer.
            self._changed.wait(0.25)
            self._changed.clear()
            for pod in self._pods.objects:
                try:
                    with self._lock:
                        self._advance(pod)
                except urllib3.exceptions.HTTPError:
                    break
                except ApiError as error:
                    # A conflict or a restarting API server is retried. An invalid status is a bug in this
                    # class.
                    if error.code in (400, 422):
                        raise

    def _advance(self, pod: Object) -> None:
        node = pod["spec"].get("nodeName")
        state = pod_status.main_container(pod).get("state", {})
        finished = pod["status"]["phase"] in ("Succeeded", "Failed")
        if node in self._lost_nodes:
            return
        if "deletionTimestamp" in pod["metadata"]:
            self._finish_deletion(pod, state)
        elif not node:
            if not pod["spec"].get("schedulingGates"):
                self._schedule(pod)
        elif finished or state.get("waiting", {}).get("reason") == "CrashLoopBackOff":
            return
        elif not state:
            self._report(pod, pod_status.waiting(pod, "ContainerCreating"))
        elif "waiting" in state and (waiting := self._waiting_reason(pod)):
            self._report(pod, pod_status.waiting(pod, *waiting))
        else:
            self._report(pod, pod_status.running(pod, ready="running" in state))

    def _schedule(self, pod: Object) -> None:
        kube = self._kube.within(pod["metadata"]["namespace"])
        try:
            node = choose_node(pod, self._nodes.objects, self._pods.objects, self._pvcs.objects)
        except Unschedulable as problem:
            self._report(pod, pod_status.unschedulable(pod, str(problem)))
            return
        binding = {
            "metadata": {"name": name_of(pod), "uid": uid(pod)},
            "target": {"kind": "Node", "name": node},
        }
        kube.request("POST", kube.path("Pod", name_of(pod), "binding"), binding)
        # Update the cached Pod now, so that its resources count as taken before the watch catches up.
        pod["spec"]["nodeName"] = node

    def _waiting_reason(self, pod: Object) -> tuple[str, str] | None:
        kube = self._kube.within(pod["metadata"]["namespace"])
        main = pod["spec"]["containers"][0]
        if stuck := self._stuck_images.get(main["image"]):
            return stuck
        for variable in main.get("env", []):
            for field, kind in (("secretKeyRef", "Secret"), ("configMapKeyRef", "ConfigMap")):
                source = variable.get("valueFrom", {}).get(field)
                if source and not source.get("optional") and not kube.find(kind, source["name"]):
                    return "CreateContainerConfigError", f'{kind.lower()} "{source["name"]}" not found'
        return None

    def _finish_deletion(self, pod: Object, state: Object) -> None:
        if "running" in state:  # A well-behaved container answers SIGTERM with exit 0.
            self._report(pod, pod_status.exited(pod, 0, "Completed", final=True))
        elif pod["metadata"].get("deletionGracePeriodSeconds"):
            kube = self._kube.within(pod["metadata"]["namespace"])
            kube.delete("Pod", name_of(pod), gracePeriodSeconds=0, preconditions={"uid": uid(pod)})

    def _report(self, pod: Object, status: Object) -> None:
        if status != pod["status"]:
            kube = self._kube.within(pod["metadata"]["namespace"])
            kube.request("PUT", kube.path("Pod", name_of(pod), "status"), pod | {"status": status})
