"""Decides which writes bring a pool to its spec. `plan` is a pure function of a snapshot and the time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from vdi_operator.api.meta import Meta
from vdi_operator.api.names import BUILD_ANNOTATION
from vdi_operator.api.pool import Pool, PoolSpec
from vdi_operator.api.resources import DAEMON_SETS, PODS, POLICIES, SECRETS
from vdi_operator.api.template import Template, UnreadableTemplate
from vdi_operator.kube.writes import Create, Delete, Patch, Write
from vdi_operator.policy.problem import Problem, Reason, stalled
from vdi_operator.policy.start import validate_spec
from vdi_operator.workload.network_policy import NetworkPolicy, Rules
from vdi_operator.workload.password import KeyRing
from vdi_operator.workload.pod import warm_digest, with_password_key
from vdi_operator.workload.pod_state import PASSWORD_GATE, SHORTEST_FAILED_LIFE, Pod
from vdi_operator.workload.pre_pull import PrePull, build_pre_pull
from vdi_operator.workload.warm import (
    build_warm_pod,
    build_warm_secret,
    deny_all_policy_spec,
    plain_session,
    pool_child_metadata,
)

_MAX_CREATES_PER_PLAN = 20


@dataclass(frozen=True, slots=True, kw_only=True)
class PoolSnapshot:
    pool: Pool
    spec: PoolSpec
    template: Template | UnreadableTemplate | None
    keys: KeyRing
    pods: Sequence[Pod]
    """The Pods that the pool owns, terminating ones included."""
    policy: NetworkPolicy | None
    pre_pull: PrePull | None

    @property
    def blocker(self) -> Problem | None:
        """Why the pool can create no Pod."""
        if self.keys.current is None:
            return stalled(
                Reason.PASSWORD_KEY_DAMAGED, "The operator's password key is damaged. See its log."
            )
        return validate_spec(plain_session(self.spec.template), self.template, self.pool.meta.namespace)

    @property
    def template_is_not_offered(self) -> bool:
        """True if the template is not offered in the pool's namespace, so no session there can use the pool."""
        template = self.template
        return isinstance(template, Template) and not template.spec.is_offered_in(self.pool.meta.namespace)

    @property
    def current(self) -> list[Pod]:
        """The warm Pods that match the current template and key, which a session can adopt once they are ready."""
        if not isinstance(self.template, Template) or self.template_is_not_offered:
            return []
        wanted = warm_digest(plain_session(self.spec.template), self.template.spec), self.keys.current
        return [
            pod
            for pod in self.pods
            if pod.is_warm and not pod.meta.deleting and (pod.build, pod.password_key) == wanted
        ]


def plan(snapshot: PoolSnapshot, seed: str, now: datetime) -> list[Write]:
    """Returns writes to apply in order, stopping at one that is refused. `seed` makes new Pods' names unique."""
    pool, template, keys = snapshot.pool.meta, snapshot.template, snapshot.keys
    usable = [
        pod for pod in snapshot.current if not (pod.finished and now >= pod.since + SHORTEST_FAILED_LIFE)
    ]
    # When the pool shrinks, it keeps the Pods that are closest to being ready.
    usable.sort(key=lambda pod: (pod.ready_since is None, pod.node is None, pod.since, pod.meta.name))
    kept = {pod.meta.uid: pod for pod in usable[: snapshot.spec.replicas]}
    # The precondition saves a Pod that a session has adopted in the meantime.
    writes: list[Write] = [
        Delete(PODS, pod.meta, if_unchanged=True)
        for pod in snapshot.pods
        if pod.meta.uid not in kept and not pod.meta.deleting
    ]
    if snapshot.pre_pull and (snapshot.template_is_not_offered or not snapshot.spec.pre_pull):
        writes.append(Delete(DAEMON_SETS, snapshot.pre_pull.meta))
    if snapshot.blocker or not isinstance(template, Template) or keys.current is None:
        return writes

    writes += _plan_network_policy(pool, snapshot.policy)
    for pod in kept.values():
        if PASSWORD_GATE in pod.gates:
            others = [{"name": gate} for gate in pod.gates if gate != PASSWORD_GATE]
            writes.append(Create(SECRETS, build_warm_secret(pod.meta, keys.password(keys.current, pod.meta))))
            writes.append(Patch(PODS, pod.meta, {"/spec/schedulingGates": others}))
    # A terminating Pod still counts, so that the pool never uses more resources than its replicas need.
    for number in range(min(snapshot.spec.replicas - len(snapshot.pods), _MAX_CREATES_PER_PLAN)):
        built = build_warm_pod(pool, template, f"{seed}/{number}")
        writes.append(Create(PODS, with_password_key(built, keys.current)))
    if snapshot.spec.pre_pull:
        writes += _plan_pre_pull(pool, template, snapshot.pre_pull)
    return writes


def _plan_network_policy(pool: Meta, policy: NetworkPolicy | None) -> Iterator[Write]:
    spec = deny_all_policy_spec(pool)
    if policy is None:
        yield Create(POLICIES, {"metadata": pool_child_metadata(pool), "spec": spec})
    elif policy.rules != Rules.of(spec):
        yield Patch(POLICIES, policy.meta, {"/spec": spec})


def _plan_pre_pull(pool: Meta, template: Template, present: PrePull | None) -> Iterator[Write]:
    wanted = build_pre_pull(pool, template.spec)
    annotations = wanted["metadata"]["annotations"]
    if present is None:
        yield Create(DAEMON_SETS, wanted)
    elif present.meta.annotations.get(BUILD_ANNOTATION) != annotations[BUILD_ANNOTATION]:
        fields = {
            "/spec": wanted["spec"],
            "/metadata/annotations": {**present.meta.annotations, **annotations},
        }
        yield Patch(DAEMON_SETS, present.meta, fields)
