"""The record that every planner reads: the snapshot, and the desired state that follows from it."""

from dataclasses import dataclass
from datetime import datetime

from vdi_operator.api.names import digest
from vdi_operator.api.session import Session
from vdi_operator.api.status import Checkpoint
from vdi_operator.api.template import TemplateSpec
from vdi_operator.policy.per_template import connection_of
from vdi_operator.policy.problem import Problem
from vdi_operator.policy.run import Decision, should_run
from vdi_operator.policy.run_inputs import Programs, RunInputs
from vdi_operator.policy.start import validate_session
from vdi_operator.session.hibernation.checkpoint import checkpoint_to_keep
from vdi_operator.session.hibernation.programs import programs_in
from vdi_operator.session.snapshot import Snapshot
from vdi_operator.workload.checkpoints import as_checkpointed
from vdi_operator.workload.pod_digest import wanted_digest
from vdi_operator.workload.pod_state import LOGGED_OUT, Pod


@dataclass(frozen=True, slots=True, kw_only=True)
class PlanInputs:
    snapshot: Snapshot
    now: datetime
    pod: Pod | None
    """The session's own Pod."""
    programs: Programs
    decision: Decision
    """Whether the desktop should run."""
    validation_error: Problem | None
    """Why no new Pod can be built from the session and its template."""
    checkpoint: Checkpoint | None
    """The checkpoint that status should name."""
    outdated: bool
    """True if the desktop should run, and its Pod differs from the one that would be built now."""
    start_from: TemplateSpec | None
    """The template to start a desktop from, if the session should get a new Pod and may have one."""
    warm_pod: Pod | None
    """The warm Pod to adopt in place of creating a Pod."""

    @property
    def session(self) -> Session:
        return self.snapshot.session

    @property
    def ports(self) -> dict[str, int]:
        """The desktop's named ports. A running desktop keeps its own, whatever its template says by now."""
        template = self.snapshot.template_spec
        return (self.pod.ports if self.pod else {}) or (connection_of(template).ports if template else {})

    @property
    def must_reserve_warm_pod(self) -> bool:
        """True if a warm Pod has been picked, and status does not name it yet. See `children/start.py`."""
        return self.warm_pod is not None and self.snapshot.reserved_pod is None

    @property
    def must_release_warm_pod(self) -> bool:
        """True if status names a warm Pod that the session can no longer use."""
        return self.snapshot.reserved_pod is not None and self.warm_pod is None

    @property
    def needs_children(self) -> bool:
        """True if the PVC, Service, Secret and NetworkPolicy should be created and repaired.

        An invalid session gets no children, but a desktop that is already running keeps its own.
        """
        return not self.must_release_warm_pod and (self.pod is not None or self.validation_error is None)


def derive_inputs(snapshot: Snapshot, now: datetime) -> PlanInputs:
    session, pod = snapshot.session, snapshot.own_pod
    programs = programs_in(snapshot, pod)
    decision = should_run(_run_inputs(snapshot, pod, programs, now))
    validation_error = validate_session(session, snapshot.template)
    checkpoint = checkpoint_to_keep(snapshot, decision.stop)

    run_from = None if decision.stop or validation_error else snapshot.template_spec
    may_start = (
        snapshot.pod is None
        and snapshot.quota_reached is None
        # A discarded checkpoint must leave status first, or the new Pod would restore it.
        and checkpoint == session.status.checkpoint
    )
    start_from = run_from if may_start else None
    return PlanInputs(
        snapshot=snapshot,
        now=now,
        pod=pod,
        programs=programs,
        decision=decision,
        validation_error=validation_error,
        checkpoint=checkpoint,
        outdated=pod is not None
        and run_from is not None
        and _is_outdated(pod, session, run_from, checkpoint),
        start_from=start_from,
        warm_pod=_pick_warm_pod(snapshot, start_from) if start_from else None,
    )


def _run_inputs(snapshot: Snapshot, pod: Pod | None, programs: Programs, now: datetime) -> RunInputs:
    session, template = snapshot.session, snapshot.template_in_force
    # A terminating Pod has no run to limit, and if it exits with 0 that is not a log-out.
    live = pod if pod and not pod.meta.deleting else None
    new_exit = live.exit if live and live.exit != session.status.last_exit else None
    return RunInputs(
        session=session,
        now=now,
        lifecycle=template.spec.lifecycle if template else None,
        started=snapshot.first_ready_time(live) if live else None,
        logged_out=new_exit is not None and new_exit.reason == LOGGED_OUT,
        reports=snapshot.reports,
        programs=programs,
        lock=snapshot.lock,
        resumed=session.status.observed_generation < session.meta.generation
        and snapshot.resumes.get(session.meta.generation, False),
    )


def _is_outdated(pod: Pod, session: Session, template: TemplateSpec, checkpoint: Checkpoint | None) -> bool:
    if checkpoint:
        template = as_checkpointed(template, checkpoint)  # A new Pod would get the old image too.
    if pod.build is None:
        return False  # Something removed the digest, and would probably remove a replacement's too.
    return pod.build != wanted_digest(session, template, started_warm=pod.started_warm)


def _pick_warm_pod(snapshot: Snapshot, template: TemplateSpec) -> Pod | None:
    """Picks a ready warm Pod that equals the Pod this session would get. A reserved Pod is the only candidate."""
    candidates = (snapshot.reserved_pod,) if snapshot.reserved_pod else snapshot.warm_pods
    if not candidates:
        return None
    session = snapshot.session
    wanted = wanted_digest(session, template, started_warm=True), snapshot.keys.current
    suitable = [pod for pod in candidates if (pod.build, pod.password_key) == wanted and pod.is_healthy]
    # Each session ranks the Pods differently, so sessions that start together rarely pick the same one.
    return min(suitable, key=lambda pod: digest(session.meta.uid + pod.meta.uid), default=None)
