"""The statuses that a real kubelet reports, as pure functions from a Pod to its next status.

Exits, crashes and waiting reasons apply to a Pod's first container. The other containers simply run.
"""

import copy
import zlib
from datetime import UTC, datetime

from vdi_testkit.kube import Object, condition, uid


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def unschedulable(pod: Object, message: str) -> Object:
    return _with_condition(pod["status"], "PodScheduled", False, reason="Unschedulable", message=message)


def waiting(pod: Object, reason: str, message: str = "") -> Object:
    """The status of a Pod whose container has not started yet."""
    state = {"waiting": {"reason": reason} | ({"message": message} if message else {})}
    return _status(pod, "Pending", state)


def running(pod: Object, *, ready: bool) -> Object:
    main = main_container(pod)
    if "running" in main.get("state", {}):
        return _status(pod, "Running", main["state"], ready=ready)
    has_run = "terminated" in main.get("state", {}) or bool(main.get("lastState"))
    return _status(pod, "Running", {"running": {"startedAt": now()}}, ready=ready, restarts=int(has_run))


def exited(pod: Object, code: int, reason: str, *, final: bool = False, message: str = "") -> Object:
    """The status after the container exits. The Pod ends too if its restartPolicy says so or `final` is set."""
    policy = pod["spec"]["restartPolicy"]
    final = final or policy == "Never" or (policy == "OnFailure" and code == 0)
    phase = ("Failed" if code else "Succeeded") if final else "Running"
    started = main_container(pod).get("state", {}).get("running", {}).get("startedAt", now())
    state = {"exitCode": code, "reason": reason, "startedAt": started, "finishedAt": now()}
    return _status(pod, phase, {"terminated": state | ({"message": message} if message else {})})


def backing_off(pod: Object) -> Object:
    message = f"back-off 10s restarting failed container={pod['spec']['containers'][0]['name']}"
    return _status(pod, "Running", {"waiting": {"reason": "CrashLoopBackOff", "message": message}})


def evicted(pod: Object, message: str) -> Object:
    status = exited(pod, 137, "Error", final=True) | {"reason": "Evicted", "message": message}
    return _with_condition(status, "DisruptionTarget", True, reason="TerminationByKubelet", message=message)


def node_lost(pod: Object) -> Object:
    """The status on a lost node. The node controller changes only Ready, and no kubelet updates the containers."""
    return _with_condition(pod["status"], "Ready", False)


def main_container(pod: Object) -> Object:
    name = pod["spec"]["containers"][0]["name"]
    return next((entry for entry in pod["status"].get("containerStatuses", []) if entry["name"] == name), {})


def _status(pod: Object, phase: str, state: Object, *, ready: bool = False, restarts: int = 0) -> Object:
    status: Object = copy.deepcopy(pod["status"])
    status.setdefault("startTime", now())
    before = main_container(pod)
    just_ended = "terminated" in before.get("state", {}) and "terminated" not in state
    main, *sidecars = pod["spec"]["containers"]
    containers = [
        _container(main, state, ready)
        | {
            "restartCount": before.get("restartCount", 0) + restarts,
            "lastState": before["state"] if just_ended else before.get("lastState", {}),
        }
    ]
    sidecar_state = {"running": {"startedAt": status["startTime"]}} if phase == "Running" else state
    containers += [_container(sidecar, sidecar_state, phase == "Running") for sidecar in sidecars]
    number = zlib.crc32(uid(pod).encode())
    # The Pod's IP is on loopback, so that connections to it stay on this machine and a test can accept them.
    address = f"127.244.{number >> 8 & 255}.{number % 253 + 2}"
    status |= {
        "phase": phase,
        "podIP": address,
        "podIPs": [{"ip": address}],
        "containerStatuses": sorted(containers, key=lambda entry: entry["name"]),
    }
    status = _with_condition(status, "Initialized", True)
    why = {} if ready else {"reason": "PodCompleted" if phase == "Succeeded" else "ContainersNotReady"}
    for type_ in ("ContainersReady", "Ready"):
        status = _with_condition(status, type_, ready, **why)
    return status


def _container(spec: Object, state: Object, ready: bool) -> Object:
    return {
        "name": spec["name"],
        "image": spec["image"],
        "imageID": "",
        "state": state,
        "lastState": {},
        "started": ready,
        "ready": ready,
        "restartCount": 0,
    }


def _with_condition(status: Object, type_: str, holds: bool, **details: str) -> Object:
    old = condition(status, type_) or {}
    since = old["lastTransitionTime"] if old.get("status") == str(holds) else now()
    new = {"type": type_, "status": str(holds), "lastProbeTime": None, "lastTransitionTime": since, **details}
    conditions = [new if entry is old else entry for entry in status.get("conditions", [])]
    return status | {"conditions": conditions if old else [*conditions, new]}
