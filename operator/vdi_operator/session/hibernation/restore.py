"""Plans the Pod that restores a checkpoint, and reports whether a start was a restore."""

from collections.abc import Callable
from datetime import timedelta

from vdi_operator.api.meta import Json
from vdi_operator.api.resources import PODS
from vdi_operator.api.status import Checkpoint, Start, StartType
from vdi_operator.api.template import TemplateSpec
from vdi_operator.kube.writes import Create, Delete
from vdi_operator.policy.conditions import one_line
from vdi_operator.policy.hibernation import cannot_hibernate
from vdi_operator.policy.problem import Reason
from vdi_operator.session.inputs import PlanInputs
from vdi_operator.session.snapshot import Snapshot
from vdi_operator.session.steps import FindStore, PartialPlan, attempt
from vdi_operator.workload.checkpoints import (
    CheckpointAnnotations,
    StartReport,
    as_checkpointed,
    restoring,
    starting_cold,
)
from vdi_operator.workload.pod_state import Pod

# The operator does not watch Nodes, so it polls for the one that has a checkpoint.
_STORE_POLL_INTERVAL = timedelta(seconds=30)


def password_key_for_new_pod(snapshot: Snapshot) -> str | None:
    """The current key or, for a restore, the checkpoint's: restored programs still expect their old password."""
    checkpoint, template = snapshot.session.status.checkpoint, snapshot.template_spec
    if checkpoint and template and not _mismatch(snapshot, checkpoint, template):
        return checkpoint.key
    return snapshot.keys.current


def plan_restore(
    snapshot: Snapshot, checkpoint: Checkpoint, template: TemplateSpec, build: Callable[[TemplateSpec], Json]
) -> PartialPlan:
    """Creates a Pod that restores the checkpoint or, failing that, one that records why it starts cold."""
    session = snapshot.session.meta
    if fault := _mismatch(snapshot, checkpoint, template):
        pod = starting_cold(build(template), StartReport(reason="CheckpointMismatch", fault=fault))
    elif checkpoint.store not in snapshot.stores:
        return PartialPlan(FindStore(checkpoint.store))
    elif snapshot.stores[checkpoint.store]:
        token = snapshot.keys.restore_token(checkpoint.key, session, checkpoint.pod_uid)
        pod = restoring(build(as_checkpointed(template, checkpoint)), session, checkpoint, token)
    else:
        fault = "no node has the checkpoint's store any more"
        pod = starting_cold(build(template), StartReport(reason="CheckpointMissing", fault=fault))
    return attempt(snapshot, Create(PODS, pod))


def restore_cannot_be_scheduled(inputs: PlanInputs, pod: Pod) -> PartialPlan | None:
    """Waits for a node that is full or down, because the checkpoint holds unsaved work.

    If no node has the checkpoint's store any more, the Pod is deleted, and the next one starts cold.
    """
    snapshot, checkpoint = inputs.snapshot, inputs.checkpoint
    if not checkpoint or pod.unschedulable is None or not CheckpointAnnotations.on(pod.meta).restores:
        return None
    if checkpoint.store not in snapshot.stores:
        return PartialPlan(FindStore(checkpoint.store))
    if snapshot.stores[checkpoint.store]:
        return PartialPlan(deadline=inputs.now + _STORE_POLL_INTERVAL)
    return attempt(snapshot, Delete(PODS, pod.meta, if_unchanged=True))


def describe_start(pod: Pod) -> Start | None:
    """The value of `status.lastStart`. None until the node has reported, and for a Pod that cannot hibernate."""
    annotations = CheckpointAnnotations.on(pod.meta)
    report = annotations.start
    if report and report.reason == "Restored":
        kind, reason, message = StartType.RESTORE, Reason.RESTORED, "The desktop is back as it was left."
    elif report:
        kind, reason = StartType.COLD, Reason(report.reason)
        message = f"The desktop started anew, with its home but not its programs: {report.fault.rstrip('.')}."
    elif pod.can_hibernate and not annotations.restores:
        kind, reason, message = StartType.COLD, Reason.NO_CHECKPOINT, "The desktop had not hibernated."
    else:
        return None
    return Start(type=kind, reason=str(reason), message=one_line(message), pod_uid=pod.meta.uid)


def _mismatch(snapshot: Snapshot, checkpoint: Checkpoint, template: TemplateSpec) -> str | None:
    """What has changed since the checkpoint was taken that rules out restoring it."""
    if checkpoint.key not in snapshot.keys.keys:
        return "the key behind its password is gone"
    if checkpoint.template not in (None, snapshot.session.spec.template):
        return "the session has moved to another template"
    if not (snapshot.pvc and snapshot.pvc.meta.uid == checkpoint.claim_uid):
        return "its home has been replaced"
    return cannot_hibernate(snapshot.session.spec, template)
