"""Plans the NetworkPolicy that admits only the gateway to a desktop, and applies the template's egress rules.

Egress rules must hold until the last program has ended, but the garbage collector deletes a session's children all
at once. So a policy with egress rules is a second owner of the Pod, and carries Kubernetes' own finalizer
`foregroundDeletion`. The garbage collector then keeps the policy until the Pod is gone, without the operator's help.
"""

from vdi_operator.api.meta import Json
from vdi_operator.api.names import DISPLAY_PORT
from vdi_operator.api.resources import POLICIES
from vdi_operator.kube.writes import Create, Patch
from vdi_operator.session.children.ownership import has_labels, name_is_unavailable
from vdi_operator.session.children.secret import plan_secret
from vdi_operator.session.inputs import PlanInputs
from vdi_operator.session.snapshot import Snapshot
from vdi_operator.session.steps import NOTHING_TO_DO, PartialPlan, attempt
from vdi_operator.workload.child import belongs_to, child_labels, child_metadata, owner_reference
from vdi_operator.workload.network_policy import build_policy_spec

_WAIT_FOR_DEPENDENTS = "foregroundDeletion"


def plan_network_policy(inputs: PlanInputs) -> PartialPlan:
    # The policy names the Secret as an owner, so it waits until the Secret is in place.
    if not inputs.needs_children or inputs.must_reserve_warm_pod or plan_secret(inputs).step:
        return NOTHING_TO_DO
    snapshot, session, policy = inputs.snapshot, inputs.session, inputs.snapshot.network_policy
    if policy and (unavailable := name_is_unavailable(snapshot, POLICIES, policy.meta)):
        return unavailable

    # Without the template, its egress rules are unknown. A policy whose ingress rules are intact is then kept
    # as it is, and a missing or altered one is replaced by one that allows no egress but DNS.
    template, ports = snapshot.template_in_force, inputs.ports or [DISPLAY_PORT]
    spec, rules = build_policy_spec(
        session, ports, template.spec if template else None, snapshot.gateway.namespace
    )
    if not template and (inputs.pod is None or (policy and policy.rules.ingress == rules.ingress)):
        return NOTHING_TO_DO

    owners, finalizers = _owners(snapshot), [_WAIT_FOR_DEPENDENTS] if "egress" in spec else []
    if policy is None:
        metadata = child_metadata(session) | {"ownerReferences": owners, "finalizers": finalizers}
        return attempt(snapshot, Create(POLICIES, {"metadata": metadata, "spec": spec}))

    fields: dict[str, object] = {}
    if (_WAIT_FOR_DEPENDENTS in policy.finalizers) != bool(finalizers):
        others = [name for name in policy.finalizers if name != _WAIT_FOR_DEPENDENTS]
        fields["/metadata/finalizers"] = others + finalizers
    if policy.rules != rules:
        fields["/spec"] = spec
    if any(owner["uid"] not in policy.meta.owners for owner in owners):
        fields["/metadata/ownerReferences"] = owners
    if not has_labels(policy.meta, child_labels(session)):
        fields["/metadata/labels"] = {**policy.meta.labels, **child_labels(session)}
    return attempt(snapshot, Patch(POLICIES, policy.meta, fields)) if fields else NOTHING_TO_DO


def pod_owners(snapshot: Snapshot) -> list[Json]:
    """The owner references of the session's Pod: the session and, if it has egress rules, the NetworkPolicy."""
    owners, policy = [owner_reference(snapshot.session.meta)], snapshot.network_policy
    if (
        policy
        and policy.restricts_egress
        and belongs_to(snapshot.session, policy.meta)
        and not policy.meta.deleting
    ):
        owners.append(owner_reference(policy.meta, POLICIES) | {"controller": False})
    return owners


def _owners(snapshot: Snapshot) -> list[Json]:
    """The session and its Secret. `secret.py` explains why the Secret is an owner."""
    owners, secret = [owner_reference(snapshot.session.meta)], snapshot.secret
    if secret and belongs_to(snapshot.session, secret.meta):
        owners.append(
            {"apiVersion": "v1", "kind": "Secret", "name": secret.meta.name, "uid": secret.meta.uid}
        )
    return owners
