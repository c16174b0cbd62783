"""Plans the taking of a pool's Pod.

Status names the Pod before it is touched, and both writes carry a resourceVersion. So no Pod goes to two
sessions, and a session that is unsure whether it got one finds out before it takes another.
"""

from datetime import datetime

from vdi_operator.api.names import CLAIMED_ANNOTATION, POOL_LABEL, USER_ANNOTATION, digest
from vdi_operator.api.resources import PODS
from vdi_operator.api.template import TemplateSpec
from vdi_operator.kube.writes import Delete, Patch
from vdi_operator.session.refusals import attempt
from vdi_operator.session.snapshot import Snapshot
from vdi_operator.session.steps import Part
from vdi_operator.workload.child import owner_reference
from vdi_operator.workload.pod import pod_labels, warm_digest
from vdi_operator.workload.pod_state import Pod


def choose_warm(snapshot: Snapshot, template: TemplateSpec) -> Pod | None:
    candidates = (snapshot.chosen,) if snapshot.chosen else snapshot.warm
    if not candidates:
        return None
    session = snapshot.session
    build = warm_digest(session.spec, template)
    fit = [
        pod
        for pod in candidates
        if pod.build == build
        and pod.key == snapshot.keys.current
        and pod.ready_since
        and not pod.meta.deleting
    ]
    # Sessions that choose at the same moment should mostly choose differently.
    return min(fit, key=lambda pod: digest(session.meta.uid + pod.meta.uid), default=None)


def plan_claim(snapshot: Snapshot, pod: Pod, now: datetime) -> Part:
    """The new labels take it out of the pool's NetworkPolicy, and into the session's."""
    session, meta = snapshot.session, pod.meta
    labels = {name: value for name, value in meta.labels.items() if name != POOL_LABEL}
    fields = {
        "/metadata/labels": labels | pod_labels(session, session.spec.template),
        "/metadata/annotations": {
            **meta.annotations,
            USER_ANNOTATION: session.spec.user,
            CLAIMED_ANNOTATION: now.replace(microsecond=0).isoformat(),
        },
        "/metadata/ownerReferences": [owner_reference(session.meta)],
    }
    return attempt(snapshot, Patch(PODS, meta, fields))


def give_up(snapshot: Snapshot, chosen: Pod) -> Part:
    """A claim whose reply was lost may have landed, or may yet. Only a delete settles that."""
    return attempt(snapshot, Delete(PODS, chosen.meta, if_unchanged=True))
