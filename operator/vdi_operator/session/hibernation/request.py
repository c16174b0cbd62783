"""Asks a node for a desktop's checkpoint, follows its progress, and withdraws a request that is no longer wanted.

A desktop whose checkpoint fails keeps running. Its Pod is deleted only once status names a finished checkpoint.
"""

from datetime import datetime, timedelta

from vdi_operator.api.names import CHECKPOINT_REPORT_ANNOTATION, CHECKPOINT_REQUEST_ANNOTATION
from vdi_operator.api.resources import PODS
from vdi_operator.kube.writes import MergeMetadata
from vdi_operator.policy.formatting import format_time
from vdi_operator.policy.hibernation import cannot_hibernate
from vdi_operator.policy.problem import Reason, stalled
from vdi_operator.policy.run_inputs import Programs
from vdi_operator.session.inputs import PlanInputs
from vdi_operator.session.snapshot import Snapshot
from vdi_operator.session.steps import PartialPlan, attempt
from vdi_operator.workload.checkpoints import CheckpointAnnotations, CheckpointRequest, token_hash
from vdi_operator.workload.pod_state import Pod

_ANSWER_TIMEOUT = timedelta(seconds=30)
_FINISH_TIMEOUT = timedelta(minutes=15)
# Retries are far apart, because each one freezes a desktop that someone may be working in.
_RETRY_INTERVAL = timedelta(minutes=5)


def plan_checkpoint_request(inputs: PlanInputs, pod: Pod) -> PartialPlan | None:
    snapshot = inputs.snapshot
    if not inputs.decision.awaits_checkpoint:
        requested = CHECKPOINT_REQUEST_ANNOTATION in pod.meta.annotations
        return _set_request(snapshot, pod, None) if requested else None
    if inputs.programs is Programs.CANNOT_BE_SAVED:
        message = f"The desktop goes on running, because it cannot hibernate: {_why_not(snapshot, pod)}."
        return PartialPlan(
            notice=stalled(Reason.CANNOT_HIBERNATE, f"{message} Save your work, and suspend it.")
        )
    # The request waits until status names the Pod, because nodes delete the checkpoints of any other Pod.
    if inputs.programs is not Programs.UNSAVED or inputs.session.status.pod_uid != pod.meta.uid:
        return None
    return _awaiting_report(pod, inputs.now) or _awaiting_retry(pod, inputs.now) or _new_request(inputs, pod)


def _awaiting_report(pod: Pod, now: datetime) -> PartialPlan | None:
    annotations = CheckpointAnnotations.on(pod.meta)
    request, report = annotations.request, annotations.report
    if request is None or (report and report.fault):
        return None
    overdue_at = request.time + (_FINISH_TIMEOUT if report else _ANSWER_TIMEOUT)
    if now < overdue_at:
        return PartialPlan(deadline=overdue_at)
    fault = "has not finished the checkpoint" if report else "does not answer, so the desktop goes on running"
    message = f'The hibernation agent of node "{pod.node}" {fault}. Check its Pod and its log.'
    return PartialPlan(notice=stalled(Reason.CHECKPOINT_FAILED, message))


def _awaiting_retry(pod: Pod, now: datetime) -> PartialPlan | None:
    report = CheckpointAnnotations.on(pod.meta).report
    if not (report and report.fault):
        return None
    retry_at = (report.time or report.request) + _RETRY_INTERVAL
    if now >= retry_at:
        return None
    message = (
        f"The checkpoint failed, so the desktop goes on running: {report.fault.rstrip('.')}."
        f" The next try is at {format_time(retry_at)}."
    )
    return PartialPlan(notice=stalled(Reason.CHECKPOINT_FAILED, message), deadline=retry_at)


def _new_request(inputs: PlanInputs, pod: Pod) -> PartialPlan:
    assert pod.password_key, "Programs are UNSAVED only in a Pod whose key is known."
    token = inputs.snapshot.keys.restore_token(pod.password_key, inputs.session.meta, pod.meta.uid)
    return _set_request(inputs.snapshot, pod, CheckpointRequest(time=inputs.now, seal=token_hash(token)))


def _set_request(snapshot: Snapshot, pod: Pod, request: CheckpointRequest | None) -> PartialPlan:
    """Writes the request annotation or, given None, removes it."""
    annotations = {CHECKPOINT_REQUEST_ANNOTATION: request.model_dump_json() if request else None}
    report = CheckpointAnnotations.on(pod.meta).report
    # When a request that has not failed is withdrawn, its report stays. The node removes it after the thaw.
    if request or (report and report.fault):
        annotations[CHECKPOINT_REPORT_ANNOTATION] = None
    return attempt(snapshot, MergeMetadata(PODS, pod.meta, {"annotations": annotations}))


def _why_not(snapshot: Snapshot, pod: Pod) -> str:
    """Why this running Pod cannot be checkpointed."""
    if pod.can_hibernate:
        return "the key behind its password is gone"
    template = snapshot.template_in_force
    cause = cannot_hibernate(snapshot.session.spec, template.spec) if template else None
    return cause or "that was not possible when it started"
