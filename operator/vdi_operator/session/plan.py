"""Decides what to do about one session. `plan` is a pure function of a snapshot and the time.

It works in three stages:

1. `derive_inputs` works out the desired state: whether the desktop should run (`policy/run.py`), whether it may
   start (`policy/start.py`), and which checkpoint and warm Pod it has.
2. Each function in `PLANNERS` compares one thing with that desired state, and returns a step or a problem. The
   desktop is started only when none of them has a step to take or a blocker to report.
3. If there are steps, the plan is those steps. The reconciler applies them, and plans again from the result. Once
   no step is left, the plan is the status to write. So status describes what exists, never what was intended.

The operator can crash after any write. Where a delete would destroy the evidence for a decision, the planner
therefore asks for no step until the decision is in status: a log-out is recorded before its Pod is deleted.

Because nothing here does I/O, the unit tests can put a session in states that are hard to hold a cluster in.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from vdi_operator.api.resources import PODS, SESSIONS
from vdi_operator.api.session import Session, UnreadableSession
from vdi_operator.api.status import SessionStatus
from vdi_operator.kube.writes import Create, Delete
from vdi_operator.policy.access import share_exceeds_template
from vdi_operator.policy.problem import Reason, waiting
from vdi_operator.policy.schedule import schedule_never_starts
from vdi_operator.session.children.network_policy import plan_network_policy
from vdi_operator.session.children.pod import plan_duplicate_pod, plan_foreign_pod, plan_own_pod
from vdi_operator.session.children.pvc import plan_pvc, size_was_refused
from vdi_operator.session.children.secret import plan_secret
from vdi_operator.session.children.service import plan_service
from vdi_operator.session.children.start import plan_start, release_warm_pod
from vdi_operator.session.inputs import PlanInputs, derive_inputs
from vdi_operator.session.snapshot import Snapshot
from vdi_operator.session.status.build import build_status, with_summary
from vdi_operator.session.status.diagnosis import diagnose_pod
from vdi_operator.session.status.summary import summarize, summarize_unmanaged
from vdi_operator.session.steps import NOTHING_TO_DO, FindResume, PartialPlan, Step, attempt
from vdi_operator.workload.pod_state import Pod


@dataclass(frozen=True, slots=True)
class Plan:
    """Either steps, after which the reconciler plans again, or the status to write once no step is left."""

    steps: tuple[Step, ...] = ()
    status: SessionStatus | None = None
    retry: bool = False
    """True if the session must be requeued with a backoff."""
    deadline: datetime | None = None
    """When to plan again, even if nothing has changed."""
    uses_quota: bool = False
    """True if this plan creates, reserves or adopts a Pod, which counts against the user's quota."""
    is_last: bool = False
    """True if storing the status cannot call for anything more, which saves a plan that would only confirm that."""

    @property
    def creates_pod(self) -> bool:
        return any(isinstance(step, Create) and step.resource is PODS for step in self.steps)


def look_for_missed_resume(inputs: PlanInputs) -> PartialPlan:
    """Suspending and resuming wakes a stopped desktop, but leaves no trace if the operator sees only the result."""
    session, generation = inputs.session, inputs.session.meta.generation
    missed_edits = generation - session.status.observed_generation >= 2
    stays_stopped = session.status.stopped_by and inputs.decision.record.stopped_by
    if missed_edits and stays_stopped and generation not in inputs.snapshot.resumes:
        return PartialPlan(FindResume(session))
    return NOTHING_TO_DO


def report_validation_error(inputs: PlanInputs) -> PartialPlan:
    return PartialPlan(blocker=inputs.validation_error)


def report_user_quota(inputs: PlanInputs) -> PartialPlan:
    limit = inputs.snapshot.quota_reached
    if not limit or inputs.snapshot.pod or inputs.decision.stop or inputs.validation_error:
        return NOTHING_TO_DO
    message = (
        f"Its user already runs as many desktops as one may ({limit}). It starts once another has stopped."
    )
    return PartialPlan(blocker=waiting(Reason.USER_LIMIT_REACHED, message))


def report_forbidden_share(inputs: PlanInputs) -> PartialPlan:
    spec, template = inputs.session.spec, inputs.snapshot.template_in_force
    if not (template and spec.shared_with):
        return NOTHING_TO_DO
    return PartialPlan(notice=share_exceeds_template(spec, template))


def report_impossible_schedule(inputs: PlanInputs) -> PartialPlan:
    return PartialPlan(notice=schedule_never_starts(inputs.session.spec, inputs.now))


def delete_expired_session(inputs: PlanInputs) -> PartialPlan:
    if not inputs.decision.delete_session:
        return NOTHING_TO_DO
    # The precondition saves a session that was extended after this snapshot was taken.
    return attempt(inputs.snapshot, Delete(SESSIONS, inputs.session.meta, if_unchanged=True))


# Steps are applied in this order, and status reports the first blocker, or else the first notice.
PLANNERS: tuple[Callable[[PlanInputs], PartialPlan], ...] = (
    look_for_missed_resume,
    plan_own_pod,
    diagnose_pod,
    report_validation_error,
    release_warm_pod,
    plan_pvc,
    plan_service,
    plan_secret,
    plan_network_policy,
    plan_foreign_pod,
    report_user_quota,
    plan_duplicate_pod,
    report_forbidden_share,
    report_impossible_schedule,
    delete_expired_session,
)


def plan(snapshot: Snapshot, now: datetime) -> Plan:
    inputs = derive_inputs(snapshot, now)
    by_planner = {planner: planner(inputs) for planner in PLANNERS}
    start = plan_start(inputs) if all(part.allows_start for part in by_planner.values()) else NOTHING_TO_DO
    parts = [*by_planner.values(), start]

    if steps := tuple(part.step for part in parts if part.step):
        return Plan(steps, uses_quota=start.step is not None)

    blocker = next((part.blocker for part in parts if part.blocker), None)
    notice = next((part.notice for part in parts if part.notice), None)
    deadlines = [inputs.decision.deadline, *(part.deadline for part in parts)]
    return Plan(
        status=build_status(
            inputs, summarize(inputs, blocker, notice), size_refused=size_was_refused(by_planner[plan_pvc])
        ),
        retry=any(part.retry for part in parts),
        deadline=min(filter(None, deadlines), default=None),
        uses_quota=inputs.must_reserve_warm_pod,
        is_last=not (blocker or notice) and _no_step_awaits_status(inputs),
    )


def _no_step_awaits_status(inputs: PlanInputs) -> bool:
    """Only exits, stops, checkpoints and warm Pods have steps that wait until status has recorded something."""
    pod, decision, status = inputs.pod, inputs.decision, inputs.session.status
    if pod is None or pod.exit or pod.meta.deleting:
        return False
    stops = decision.stop or decision.warning or decision.record.stopped_by or status.stopped_by
    return not (stops or decision.awaits_checkpoint or inputs.checkpoint or status.checkpoint)


def plan_unmanaged(
    session: Session | UnreadableSession, pod: Pod | None, now: datetime, *, locked: bool = False
) -> Plan:
    """Plans for a session that is being deleted or cannot be read. Its children are left as they are.

    The exception is the Pod of a deleted session. The garbage collector waits for the session's finalizers, so
    adding a finalizer would otherwise keep a desktop running under no time limit. The Pod of a `locked` user goes too.
    """
    meta = session.meta
    must_stop = locked or (meta.deleting and not meta.orphans)
    if must_stop and pod and meta.uid in pod.meta.owners and not pod.meta.deleting:
        return Plan((Delete(PODS, pod.meta, if_unchanged=True),))
    return Plan(status=with_summary(session.status, meta, summarize_unmanaged(session, pod), now))
