"""Plans how a session gets its Pod: by creating one, or by adopting a warm Pod from a pool.

Adoption takes two writes, and each carries a resourceVersion. First the session reserves the Pod by naming it in
its status. Then it changes the Pod's labels and owner. The Pod's resourceVersion keeps two sessions from both
adopting it. The reservation lets a session whose second write got no reply find out whether it has that Pod,
before it takes another.
"""

from vdi_operator.api.meta import Json
from vdi_operator.api.names import CLAIMED_ANNOTATION, DO_NOT_DISRUPT, POOL_LABEL, USER_ANNOTATION
from vdi_operator.api.resources import PODS
from vdi_operator.api.template import TemplateSpec
from vdi_operator.kube.writes import Create, Delete, MergeMetadata
from vdi_operator.session.children.network_policy import pod_owners
from vdi_operator.session.hibernation.restore import password_key_for_new_pod, plan_restore
from vdi_operator.session.inputs import PlanInputs
from vdi_operator.session.steps import NOTHING_TO_DO, PartialPlan, attempt
from vdi_operator.workload.pod import build_pod, pod_labels, with_password_key
from vdi_operator.workload.pod_state import Pod
from vdi_operator.workload.settings_reset import pass_settings_reset


def plan_start(inputs: PlanInputs) -> PartialPlan:
    """Plans the last step of a start. It is called only once all the other children are in place."""
    if inputs.start_from is None or inputs.must_reserve_warm_pod:
        return NOTHING_TO_DO
    return _adopt(inputs, inputs.warm_pod) if inputs.warm_pod else _create(inputs, inputs.start_from)


def release_warm_pod(inputs: PlanInputs) -> PartialPlan:
    """Deletes a reserved Pod that the session can no longer use. Its pool makes another.

    An adoption that got no reply may still take effect later. Only deleting the Pod rules that out.
    """
    reserved = inputs.snapshot.reserved_pod
    if reserved is None or not inputs.must_release_warm_pod:
        return NOTHING_TO_DO
    return attempt(inputs.snapshot, Delete(PODS, reserved.meta, if_unchanged=True))


def _create(inputs: PlanInputs, template: TemplateSpec) -> PartialPlan:
    snapshot, key = inputs.snapshot, password_key_for_new_pod(inputs.snapshot)
    assert key, "Without a key, plan_secret reports a blocker and no start is planned."

    def build(source: TemplateSpec) -> Json:
        pod = with_password_key(build_pod(inputs.session, source), key)
        pass_settings_reset(pod, inputs.session, inputs.now)
        return pod | {"metadata": pod["metadata"] | {"ownerReferences": pod_owners(snapshot)}}

    if inputs.checkpoint:
        return plan_restore(snapshot, inputs.checkpoint, template, build)
    return attempt(snapshot, Create(PODS, build(template)))


def _adopt(inputs: PlanInputs, pod: Pod) -> PartialPlan:
    """The new labels also move the Pod from the pool's NetworkPolicy to the session's."""
    session, meta = inputs.session, pod.meta
    annotations = {
        **{name: value for name, value in DO_NOT_DISRUPT.items() if name not in meta.annotations},
        USER_ANNOTATION: session.spec.user,
        CLAIMED_ANNOTATION: inputs.now.replace(microsecond=0).isoformat(),
    }
    metadata = {
        "labels": {POOL_LABEL: None, **pod_labels(session, session.spec.template)},
        "annotations": annotations,
        "ownerReferences": pod_owners(inputs.snapshot),
    }
    return attempt(inputs.snapshot, MergeMetadata(PODS, meta, metadata))
