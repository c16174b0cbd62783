"""Snapshots of a session with the children that the planner gives it."""

from dataclasses import replace

from samples import NOW, session, stored, template

from vdi_operator.api.resources import PODS, POLICIES, PVCS, SECRETS, SERVICES
from vdi_operator.session.plan import plan
from vdi_operator.session.snapshot import GatewayAddress, Snapshot
from vdi_operator.workload.network_policy import NetworkPolicy
from vdi_operator.workload.password import KeyRing
from vdi_operator.workload.pod import build_pod, with_password_key
from vdi_operator.workload.pod_state import Pod
from vdi_operator.workload.pvc import Pvc
from vdi_operator.workload.secret import Secret
from vdi_operator.workload.service import Service

KEYS = KeyRing.of({"current": b"k" * 32})
CHILDREN = {
    PVCS: ("pvc", Pvc),
    SERVICES: ("service", Service),
    SECRETS: ("secret", Secret),
    POLICIES: ("network_policy", NetworkPolicy),
    PODS: ("pod", Pod),
}
RUNNING = {"running": {}}


def with_children():
    snapshot = Snapshot(
        session=session(), template=template(), keys=KEYS, gateway=GatewayAddress("vdi-system")
    )
    while steps := plan(snapshot, NOW).steps:
        for step in steps:
            field, kind = CHILDREN[step.resource]
            snapshot = replace(snapshot, **{field: kind.read(stored(step.body))})
        snapshot = replace(snapshot, template_of_pod=snapshot.template)
    return snapshot


def with_pod(snapshot, state, *, ready=False, metadata=None, conditions=(), **status):
    built = with_password_key(build_pod(session(), template().spec), KEYS.current)
    built["spec"]["nodeName"] = "node"
    built["metadata"] |= metadata or {}
    readiness = {"type": "Ready", "status": str(ready), "lastTransitionTime": NOW.isoformat()}
    containers = [{"name": "desktop", "ready": ready, "state": state}]
    body = stored(built, conditions=[readiness, *conditions], containerStatuses=containers, **status)
    return replace(snapshot, pod=Pod.read(body))


def reported(snapshot):
    planned = plan(snapshot, NOW)
    assert not planned.steps
    return replace(snapshot, session=replace(snapshot.session, status=planned.status))
