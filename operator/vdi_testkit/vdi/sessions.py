"""VDISessions and VDITemplates, as a test handles them: through the API alone."""

import contextlib
import secrets
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from vdi_testkit.kube import Kube, Object, condition, name_of, uid
from vdi_testkit.waiting import TIMEOUT, consistently, eventually

SESSION_LABEL = "vdi-operator.dev/session"
WAKE_ANNOTATION = "vdi-operator.dev/wake"
STOP_ANNOTATION = "vdi-operator.dev/stop"
RESTART_ANNOTATION = "vdi-operator.dev/restart"
CLAIM = "PersistentVolumeClaim"
CHILD_KINDS = (CLAIM, "Service", "Secret", "NetworkPolicy", "Pod")

SMALL = {"default": {"cpu": 1, "memory": "256Mi"}, "cpuRequestRatio": 0.05}
"""Resources that suffice for the minimal desktop, and let many desktops fit on one small node."""

# The garbage collector looks for new CRDs only every 30 s.
COLLECTION_TIMEOUT = 90


@dataclass(frozen=True)
class Template:
    kube: Kube
    name: str

    def edit(self, **spec: Any) -> None:
        self.kube.patch("VDITemplate", self.name, {"spec": spec})

    def delete(self) -> None:
        self.kube.delete("VDITemplate", self.name)


@dataclass(frozen=True)
class Session:
    """A reference to a VDISession. It caches nothing: every method reads from the cluster."""

    kube: Kube
    name: str

    def read(self) -> Object:
        return self.kube.get("VDISession", self.name)

    def status(self) -> Object:
        status: Object = self.read()["status"]
        return status

    def reaches(self, phase: str, reason: str | None = None, timeout: float = TIMEOUT) -> Object:
        """Wait until the status of the current spec has this phase and reason, and return it."""
        __tracebackhide__ = True
        generation = self.read()["metadata"]["generation"]
        return eventually(
            self.status,
            lambda status: (
                status["observedGeneration"] >= generation
                and status["phase"] == phase
                and reason in (None, status["reason"])
            ),
            what=f"session {self.name} to be {phase}" + (f" with reason {reason}" if reason else ""),
            timeout=timeout,
        )

    def gains(self, type_: str) -> Object:
        """Wait for a condition to appear, and return it."""
        __tracebackhide__ = True
        status = eventually(self.status, lambda status: condition(status, type_), what=f"condition {type_}")
        return condition(status, type_) or {}

    def loses(self, type_: str) -> None:
        __tracebackhide__ = True
        eventually(self.status, lambda status: not condition(status, type_), what=f"the end of {type_}")

    def runs_anew(self, old_pod: Object) -> Object:
        """Wait until the session is Running on a Pod other than `old_pod`, and return the new Pod."""
        __tracebackhide__ = True
        pod = eventually(
            self.pod,
            lambda pod: (
                uid(pod) != uid(old_pod) and (condition(pod["status"], "Ready") or {})["status"] == "True"
            ),
            what="a new Pod that is Ready",
        )
        self.reaches("Running")
        return pod

    def keeps(self, pod: Object, duration: float = 1.0) -> None:
        """Check for a while that this Pod is neither deleted nor replaced."""
        __tracebackhide__ = True
        consistently(
            lambda: self.pod()["metadata"],
            lambda metadata: metadata["uid"] == uid(pod) and "deletionTimestamp" not in metadata,
            what="the same Pod",
            duration=duration,
        )

    def edit(self, **spec: Any) -> None:
        self.kube.patch("VDISession", self.name, {"spec": spec})

    def suspend(self) -> Object:
        """Suspend the session, and return its status once the Pod is gone."""
        self.edit(state="Suspended")
        return self.reaches("Suspended", "Requested")

    def resume(self) -> Object:
        self.edit(state="Running")
        return self.reaches("Running")

    def wake(self) -> None:
        annotations = {WAKE_ANNOTATION: secrets.token_hex(4)}
        self.kube.patch("VDISession", self.name, {"metadata": {"annotations": annotations}})

    def stop(self) -> None:
        """Write the stop annotation, as `vdi stop` does, without waiting."""
        annotations = {STOP_ANNOTATION: secrets.token_hex(4), WAKE_ANNOTATION: None}
        self.kube.patch("VDISession", self.name, {"metadata": {"annotations": annotations}})

    def restart(self) -> None:
        """Ask the operator to replace the current Pod, without waiting."""
        annotations = {RESTART_ANNOTATION: self.status().get("podUid")}
        self.kube.patch("VDISession", self.name, {"metadata": {"annotations": annotations}})

    def delete(self) -> None:
        """Delete the session, and return once every child that it owned is gone."""
        owner = uid(self.read())
        self.kube.delete("VDISession", self.name)
        eventually(
            lambda: [
                child["kind"]
                for child in self.children()
                if any(ref["uid"] == owner for ref in child["metadata"].get("ownerReferences", []))
            ],
            lambda left: not left,
            what="the children to be collected",
            timeout=COLLECTION_TIMEOUT,
        )

    def children(self, *kinds: str) -> list[Object]:
        label = f"{SESSION_LABEL}={self.name}"
        return [child for kind in kinds or CHILD_KINDS for child in self.kube.list(kind, label)]

    def child(self, kind: str) -> Object:
        found = self.children(kind)
        assert len(found) == 1, f"Session {self.name} has {len(found)} of kind {kind}, not one."
        return found[0]

    def pod(self) -> Object:
        return self.child("Pod")

    def claim(self) -> Object:
        return self.kube.get(CLAIM, self.status()["claimName"])

    def events(self) -> list[Object]:
        """The session's Events, oldest first."""
        events = self.kube.list("Event", fields=f"involvedObject.uid={uid(self.read())}")
        return sorted(events, key=lambda event: int(event["metadata"]["resourceVersion"]))


@dataclass(frozen=True)
class Desktops:
    """Makes templates and sessions. Keyword arguments are fields of `spec`, named as in YAML."""

    kube: Kube
    image: str

    def template(self, name: str | None = None, **spec: Any) -> Template:
        spec = {"image": self.image, "resources": SMALL} | spec
        created = self.kube.create("VDITemplate", name or f"template-{secrets.token_hex(4)}", spec=spec)
        return Template(self.kube, name_of(created))

    @cached_property
    def default_template(self) -> Template:
        return self.template()

    def create(
        self,
        name: str = "alice",
        *,
        template: Template | str | None = None,
        metadata: Object | None = None,
        **spec: Any,
    ) -> Session:
        """Create a session, without waiting. Its user is `<name>@example.com` unless given."""
        template = template or self.default_template
        defaults = {"user": f"{name}@example.com", "template": getattr(template, "name", template)}
        self.kube.create("VDISession", name, metadata=metadata or {}, spec=defaults | spec)
        return Session(self.kube, name)

    def running(self, name: str = "alice", **spec: Any) -> Session:
        """Create a session and wait until it is Running."""
        __tracebackhide__ = True
        session = self.create(name, **spec)
        session.reaches("Running", "DesktopReady")
        return session


def clear_namespace(kube: Kube) -> None:
    """Deletes what would keep the operator busy after a test."""
    for kind in ("VDISession", "VDIPool"):
        kube.delete_all(kind)
    # A record of backups outlives its session. Its PVC goes too, or a Job might still be started for that.
    if records := kube.list("VDIHomeBackup"):
        for kind in ("VDIRestore", "VDIHomeBackup"):
            kube.delete_all(kind)
        for record in records:
            with contextlib.suppress(LookupError):
                kube.delete(CLAIM, name_of(record))


def desktop_container(pod: Object) -> Object:
    containers: list[Object] = pod["spec"]["containers"]
    return next(container for container in containers if container["name"] == "desktop")
