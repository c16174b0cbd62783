"""Plans what happens to a Pod that exists. `POD_CHECKS` lists every case in which a session's Pod is deleted."""

from collections.abc import Callable

from vdi_operator.api.names import DO_NOT_DISRUPT, RESET_SETTINGS_ANNOTATION
from vdi_operator.api.resources import PODS
from vdi_operator.api.session import State
from vdi_operator.kube.writes import Delete, MergeMetadata, Patch
from vdi_operator.policy.chain import first_finding
from vdi_operator.policy.problem import Reason
from vdi_operator.policy.record import restart_is_requested
from vdi_operator.policy.run_inputs import Programs
from vdi_operator.session.children.network_policy import pod_owners
from vdi_operator.session.children.ownership import plan_foreign_object, repair_metadata
from vdi_operator.session.hibernation.request import plan_checkpoint_request
from vdi_operator.session.hibernation.restore import restore_cannot_be_scheduled
from vdi_operator.session.inputs import PlanInputs
from vdi_operator.session.steps import NOTHING_TO_DO, PartialPlan, attempt
from vdi_operator.workload.pod import pod_labels
from vdi_operator.workload.pod_state import SHORTEST_FAILED_LIFE, Pod
from vdi_operator.workload.settings_reset import settings_reset_request

PodCheck = Callable[[PlanInputs, Pod], PartialPlan | None]


def pod_is_terminating(_: PlanInputs, pod: Pod) -> PartialPlan | None:
    """The deletion is never forced, because a Pod on an unreachable node may still be writing to the home."""
    return NOTHING_TO_DO if pod.meta.deleting else None


def status_is_behind(inputs: PlanInputs, pod: Pod) -> PartialPlan | None:
    """Holds back every delete until status has recorded the Pod's exit, the stop reason and the checkpoint.

    If the operator crashed after the delete, its successor would have no Pod to learn them from.
    """
    status = inputs.session.status
    behind = (
        (pod.exit is not None and pod.exit != status.last_exit)
        or inputs.decision.record.stopped_by != status.stopped_by
        or inputs.checkpoint != status.checkpoint
    )
    return NOTHING_TO_DO if behind else None


def checkpoint_is_complete(inputs: PlanInputs, pod: Pod) -> PartialPlan | None:
    if not (inputs.checkpoint and inputs.checkpoint.pod_uid == pod.meta.uid):
        return None
    # The precondition saves a desktop that has run on, because its request was withdrawn in the meantime.
    return attempt(inputs.snapshot, Delete(PODS, pod.meta, if_unchanged=True))


def stop_or_restart_is_due(inputs: PlanInputs, pod: Pod) -> PartialPlan | None:
    if not (inputs.decision.stop or restart_is_requested(inputs.session, pod.meta.uid)):
        return None
    # A Pod that is to hibernate may have become ready in the meantime, and then has programs to save.
    hibernating = inputs.session.spec.state is State.HIBERNATED or (
        pod.can_hibernate and inputs.decision.record.stopped_by == Reason.STOPPED
    )
    return attempt(inputs.snapshot, Delete(PODS, pod.meta, if_unchanged=hibernating))


def pod_has_finished(inputs: PlanInputs, pod: Pod) -> PartialPlan | None:
    """Deletes a Pod that kubelet will not restart, so that a new one can take its name."""
    if not pod.finished:
        return None
    replace_at = pod.since + SHORTEST_FAILED_LIFE
    if inputs.snapshot.node_rejected(pod) and not inputs.outdated and inputs.now < replace_at:
        return PartialPlan(deadline=replace_at)
    return attempt(inputs.snapshot, Delete(PODS, pod.meta))


def _is_unused(inputs: PlanInputs, pod: Pod) -> bool:
    has_been_ready = pod.was_ready or inputs.snapshot.first_ready_time(pod)
    return not has_been_ready and inputs.programs is Programs.NONE


def outdated_pod_is_unused(inputs: PlanInputs, pod: Pod) -> PartialPlan | None:
    """Replaces an outdated Pod that has never been ready, because the edit may fix what keeps it from starting.

    A Pod that has been ready stays even after a crash, because its emptyDirs may hold someone's files.
    """
    if not (inputs.outdated and _is_unused(inputs, pod)):
        return None
    # The precondition saves a Pod that has become ready in the meantime.
    return attempt(inputs.snapshot, Delete(PODS, pod.meta, if_unchanged=True))


def unused_pod_misses_settings_reset(inputs: PlanInputs, pod: Pod) -> PartialPlan | None:
    """The restart that comes with a reset cannot name a Pod that status did not show yet."""
    request = settings_reset_request(inputs.session, inputs.now)
    if request in (None, pod.meta.annotations.get(RESET_SETTINGS_ANNOTATION)) or not _is_unused(inputs, pod):
        return None
    return attempt(inputs.snapshot, Delete(PODS, pod.meta, if_unchanged=True))


def unused_pod_is_not_offered(inputs: PlanInputs, pod: Pod) -> PartialPlan | None:
    """Ends a start that the template no longer allows here. It may be waiting for a volume that never comes."""
    error = inputs.validation_error
    if not (error and error.reason == Reason.TEMPLATE_NOT_OFFERED and _is_unused(inputs, pod)):
        return None
    return attempt(inputs.snapshot, Delete(PODS, pod.meta, if_unchanged=True))


def metadata_was_changed(inputs: PlanInputs, pod: Pod) -> PartialPlan | None:
    labels = pod_labels(inputs.session, pod.template or inputs.session.spec.template)
    return repair_metadata(inputs.snapshot, PODS, pod.meta, labels)


def pod_is_open_to_autoscalers(inputs: PlanInputs, pod: Pod) -> PartialPlan | None:
    """Protects a Pod that an earlier release built. One whose annotation has the opposite value is left alone."""
    if DO_NOT_DISRUPT.keys() & pod.meta.annotations.keys():
        return None
    return attempt(inputs.snapshot, MergeMetadata(PODS, pod.meta, {"annotations": DO_NOT_DISRUPT}))


def policy_ownership_is_wrong(inputs: PlanInputs, pod: Pod) -> PartialPlan | None:
    """Follows a change of the egress rules, or a new NetworkPolicy. `network_policy.py` explains this owner."""
    policy, owners = inputs.snapshot.network_policy, pod_owners(inputs.snapshot)
    if policy is None or (policy.meta.uid in pod.meta.owners) == (len(owners) > 1):
        return None
    return attempt(inputs.snapshot, Patch(PODS, pod.meta, {"/metadata/ownerReferences": owners}))


POD_CHECKS: tuple[PodCheck, ...] = (
    pod_is_terminating,
    status_is_behind,
    checkpoint_is_complete,
    stop_or_restart_is_due,
    pod_has_finished,
    outdated_pod_is_unused,
    unused_pod_misses_settings_reset,
    unused_pod_is_not_offered,
    metadata_was_changed,
    policy_ownership_is_wrong,
    restore_cannot_be_scheduled,
    plan_checkpoint_request,
    pod_is_open_to_autoscalers,
)


def plan_own_pod(inputs: PlanInputs) -> PartialPlan:
    if inputs.pod is None:
        return NOTHING_TO_DO
    return first_finding(POD_CHECKS, inputs, inputs.pod) or NOTHING_TO_DO


def plan_foreign_pod(inputs: PlanInputs) -> PartialPlan:
    """Plans for a Pod that has the name of this session's Pod and does not belong to the session."""
    existing = inputs.snapshot.pod
    if existing is None or inputs.pod:
        return NOTHING_TO_DO
    return plan_foreign_object(inputs.snapshot, PODS, existing.meta)


def plan_duplicate_pod(inputs: PlanInputs) -> PartialPlan:
    duplicate = inputs.snapshot.duplicate_pod
    return attempt(inputs.snapshot, Delete(PODS, duplicate.meta)) if duplicate else NOTHING_TO_DO
