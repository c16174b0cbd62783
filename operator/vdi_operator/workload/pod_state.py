"""Reads from a live Pod the few facts that decisions need. Caches hold these and drop the rest of the Pod."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, Self

from pydantic import ValidationError

from vdi_operator.api.meta import Json, Meta, read_time
from vdi_operator.api.names import (
    BUILD_ANNOTATION,
    CLAIMED_ANNOTATION,
    CONNECTION_ANNOTATION,
    DESKTOP_CONTAINER,
    DISPLAY_PORT,
    GPUS_ANNOTATION,
    KEY_ANNOTATION,
    POOL_ANNOTATION,
    RUNTIME_CLASS,
    TEMPLATE_LABEL,
    USER_ANNOTATION,
)
from vdi_operator.api.resources import GROUP, POOLS
from vdi_operator.api.status import Exit
from vdi_operator.api.template import Connection
from vdi_operator.workload.container_state import (
    WaitingReason,
    find_sidecar_fault,
    image_with_digest,
    last_termination,
    waiting_reason_of,
)
from vdi_operator.workload.pod_requests import requested

LOGGED_OUT = "LoggedOut"
EVICTED = "Evicted"
PASSWORD_GATE = f"{GROUP}/password"
PULL_FAILURES = {
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "RegistryUnavailable",
}

# A failed Pod is replaced no sooner than this after its creation. A node may reject each Pod as it arrives, and
# replacing it at once would be a tight loop.
SHORTEST_FAILED_LIFE = timedelta(seconds=20)


@dataclass(frozen=True, slots=True)
class Pod:
    meta: Meta
    since: datetime
    """When the Pod was created or, if a session adopted it from a pool, when it was adopted."""
    gates: tuple[str, ...]
    """The names of its scheduling gates."""
    node: str | None
    address: str | None
    port: int | None
    ready_since: datetime | None
    """Since when the desktop can be used. A broken sidecar makes the Pod unready, but not the desktop."""
    was_ready: bool
    """True if the Pod shows that it has been ready, and no longer is."""
    running: bool
    """True if the desktop's container is running."""
    has_container: bool
    """True if the node has created the desktop's container, even if that has exited since."""
    finished: bool
    """True if the user logged out or the Pod was evicted, so that kubelet will not restart it."""
    blocking_finalizer: str | None
    """A finalizer that keeps the deleted Pod although its node is done with it."""
    node_unreachable: bool
    unschedulable: str | None
    """The scheduler's message, while no node can take the Pod."""
    waiting_reason: WaitingReason | None
    """Why the desktop's container cannot start: its own fault, or that of a container before it."""
    sidecar_fault: WaitingReason | None
    """What is wrong with another container, while the desktop's own is running."""
    exit: Exit | None
    """How the desktop's container last ended."""
    eviction_message: str
    can_hibernate: bool
    """True if the Pod uses the runtime class that can take checkpoints."""
    image: str | None
    """The desktop's image, with its digest if the node has reported one. Read only if the Pod can hibernate."""
    millicores: int
    """The CPU that the whole Pod requests."""
    memory_bytes: int

    @classmethod
    def read(cls, body: Mapping[str, Any]) -> Self:
        meta, spec, status = Meta.read(body), body["spec"], body.get("status", {})
        conditions = {condition["type"]: condition for condition in status.get("conditions", ())}
        containers = status.get("containerStatuses", [])
        desktop = _named(containers, DESKTOP_CONTAINER)
        ready, scheduled = conditions.get("Ready", {}), conditions.get("PodScheduled", {})
        desktop_spec = _named(spec["containers"], DESKTOP_CONTAINER)
        port = _named(desktop_spec.get("ports", ()), DISPLAY_PORT)
        exit_, detail = _last_exit(meta, status, conditions, desktop)
        finished = exit_ is not None and exit_.reason in (LOGGED_OUT, EVICTED)
        since = _created_or_adopted(meta)
        if exit_ and not finished and exit_.time < since:
            exit_ = None  # This crash happened in the pool, before the session adopted the Pod.
        every_container = status.get("initContainerStatuses", []) + containers
        running, was_ready = "running" in desktop.get("state", {}), _was_ready(status, ready)
        others = [container for container in every_container if container is not desktop]
        sidecar_fault = find_sidecar_fault(others) if running else None
        if ready.get("status") == "True":
            ready_since = _changed(ready) or since
        elif desktop.get("ready") and ready.get("reason") == "ContainersNotReady":
            ready_since = read_time(desktop["state"].get("running", {}).get("startedAt")) or since
        else:
            ready_since = None
        can_hibernate = spec.get("runtimeClassName") == RUNTIME_CLASS
        return cls(
            meta,
            since=since,
            gates=tuple(gate["name"] for gate in spec.get("schedulingGates", ())),
            node=spec.get("nodeName"),
            address=status.get("podIP"),
            port=port.get("containerPort"),
            ready_since=max(since, ready_since) if ready_since and not finished else None,
            was_ready=was_ready,
            running=running,
            has_container=bool(desktop.get("containerID")),
            finished=finished,
            blocking_finalizer=next(iter(body["metadata"].get("finalizers", ())), None)
            if body["metadata"].get("deletionGracePeriodSeconds") == 0
            else None,
            # A Pod that is not ready while all its containers are has been marked by the node controller, which
            # happens when its node stops reporting. kubelet would have marked a container too.
            node_unreachable=ready.get("status") in ("False", "Unknown")
            and ready.get("reason") not in ("ReadinessGatesNotReady", "ContainersNotReady")
            and bool(containers)
            and all(container.get("ready") for container in containers),
            unschedulable=(scheduled.get("message") or scheduled.get("reason", ""))
            if scheduled.get("status") == "False"
            else None,
            waiting_reason=next(
                filter(None, map(waiting_reason_of, [desktop] if running else every_container)), None
            ),
            sidecar_fault=sidecar_fault,
            exit=exit_,
            eviction_message=detail,
            can_hibernate=can_hibernate,
            image=image_with_digest(desktop_spec, desktop) if can_hibernate else None,
            millicores=requested(spec, "cpu"),
            memory_bytes=requested(spec, "memory") // 1000,
        )

    @property
    def is_serving(self) -> bool:
        """True if the Pod is ready and not terminating."""
        return self.ready_since is not None and not self.meta.deleting

    @property
    def is_healthy(self) -> bool:
        """True if the Pod is serving and no sidecar is broken, as a pool's Pod must be to be handed out."""
        return self.is_serving and self.sidecar_fault is None

    @property
    def build(self) -> str | None:
        """The digest of what the operator built."""
        return self.meta.annotations.get(BUILD_ANNOTATION)

    @property
    def password_key(self) -> str | None:
        """The id of the key from which its password is derived."""
        return self.meta.annotations.get(KEY_ANNOTATION)

    @property
    def template(self) -> str | None:
        return self.meta.labels.get(TEMPLATE_LABEL)

    @property
    def connection(self) -> Connection | None:
        """How the desktop is reached, as its template said when the Pod was built."""
        return _read_connection(self.meta.annotations.get(CONNECTION_ANNOTATION, ""))

    @property
    def ports(self) -> dict[str, int]:
        """The desktop's named ports. A podTemplate's own port with the agent's name is not one of them."""
        recorded = self.connection.ports if self.connection else {}
        return recorded | ({DISPLAY_PORT: self.port} if self.port else {})

    @property
    def user(self) -> str | None:
        return self.meta.annotations.get(USER_ANNOTATION)

    @property
    def gpus(self) -> int:
        recorded = self.meta.annotations.get(GPUS_ANNOTATION, "")
        return int(recorded) if recorded.isdecimal() and len(recorded) < 5 else 0

    @property
    def started_warm(self) -> bool:
        """True if a pool created the Pod, whether or not a session has adopted it since."""
        return POOL_ANNOTATION in self.meta.annotations

    @property
    def is_warm(self) -> bool:
        """True if the Pod waits in a pool. A Pod that has had a user is never warm again, whatever its labels say."""
        return POOLS.kind in self.meta.owners.values() and CLAIMED_ANNOTATION not in self.meta.annotations

    def password_owner(self, session: Meta) -> Meta:
        """The object whose UID the password is derived from. A warm Pod needs one before it has a session."""
        return self.meta if self.started_warm else session


def _created_or_adopted(meta: Meta) -> datetime:
    try:
        adopted = read_time(meta.annotations.get(CLAIMED_ANNOTATION))
        return max(meta.created, adopted.astimezone(UTC)) if adopted and adopted.year < 3000 else meta.created
    except (ValueError, OverflowError):
        return meta.created


@lru_cache(maxsize=256)
def _read_connection(recorded: str) -> Connection | None:
    try:
        return Connection.model_validate_json(recorded)
    except ValidationError:
        return None


def _named(entries: list[Json], name: str) -> Json:
    return next((entry for entry in entries if entry.get("name") == name), {})


def _changed(condition: Json) -> datetime | None:
    return read_time(condition.get("lastTransitionTime"))


def _was_ready(status: Json, ready: Json) -> bool:
    """kubelet sets Ready to False as it accepts a Pod. A later change to False must have come from True."""
    accepted, changed = read_time(status.get("startTime")), _changed(ready)
    is_later = accepted is not None and changed is not None and changed - accepted > timedelta(seconds=2)
    return ready.get("status") == "False" and is_later


def _last_exit(meta: Meta, status: Json, conditions: Json, desktop: Json) -> tuple[Exit | None, str]:
    ended = last_termination(desktop)
    code, phase = ended.get("exitCode"), status.get("phase")
    disruption = conditions.get("DisruptionTarget", {})
    done = phase == "Succeeded" or (code == 0 and "terminated" in desktop["state"])
    detail = ""
    # A desktop that exits with 0 because its node is shutting down was evicted. Its user has not logged out.
    if phase == "Failed" or (done and disruption.get("status") == "True"):
        reason, detail = EVICTED, status.get("message") or disruption.get("message", "")
    elif done:
        reason, code = LOGGED_OUT, 0
    elif ended:
        reason = "OOMKilled" if ended.get("reason") == "OOMKilled" else "Error"
    else:
        return None, ""
    time = max(meta.created, read_time(ended.get("finishedAt")) or _changed(disruption) or meta.created)
    return Exit(code=code, reason=reason, time=time, pod_uid=meta.uid), detail
