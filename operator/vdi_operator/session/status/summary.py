"""Chooses a session's phase, and the causes of its Ready, Reconciling and Stalled conditions.

The phase is a summary for people, and the operator bases no decision on it. A problem changes the phase only of a
desktop that should be running and is not. A running or stopped desktop keeps its phase, and shows the problem in
a condition.
"""

from collections.abc import Callable
from dataclasses import dataclass

from vdi_operator.api.fields import amount
from vdi_operator.api.resources import PODS
from vdi_operator.api.session import Session, UnreadableSession
from vdi_operator.api.status import Phase
from vdi_operator.policy.chain import first_finding
from vdi_operator.policy.problem import Cause, Problem, Reason, stalled, waiting
from vdi_operator.session.inputs import PlanInputs
from vdi_operator.workload.checkpoints import CheckpointAnnotations
from vdi_operator.workload.pod_state import Pod

_READY = Cause(Reason.DESKTOP_READY, "The desktop is ready.")
_BUSY = Cause(
    Reason.BUSY,
    "The desktop is ready. It is not idle, because its programs use at least its template's busyCpu.",
)
_STARTING = waiting(Reason.STARTING, "The desktop is starting.")
_STOPPING = Cause(Reason.STOPPING, "The desktop is shutting down.")


@dataclass(frozen=True, slots=True)
class StatusSummary:
    phase: Phase
    cause: Cause
    """Why the session is in this phase. It goes into the Ready condition."""
    reconciling: Cause | None = None
    """What the operator is waiting for."""
    stalled: Cause | None = None
    """What someone has to correct."""


@dataclass(frozen=True, slots=True)
class Problems:
    """The first blocker and the first notice that the planners found."""

    blocker: Problem | None
    notice: Problem | None

    @property
    def first(self) -> Problem | None:
        return self.blocker or self.notice


def pod_cannot_be_deleted(inputs: PlanInputs, problems: Problems) -> StatusSummary | None:
    if not (
        inputs.decision.stop and inputs.pod and problems.blocker and PODS in inputs.snapshot.write_errors
    ):
        return None
    return StatusSummary(_stopped_phase(inputs), _STOPPING, stalled=problems.blocker)


def desktop_is_stopping(inputs: PlanInputs, problems: Problems) -> StatusSummary | None:
    if not (inputs.decision.stop and inputs.pod):
        return None
    blocker = problems.blocker
    delays_the_stop = blocker and blocker.reason in (Reason.NODE_UNREACHABLE, Reason.HELD_BY_FINALIZER)
    cause = blocker if blocker and delays_the_stop else _STOPPING
    return StatusSummary(_stopped_phase(inputs), cause, reconciling=cause)


def desktop_is_stopped(inputs: PlanInputs, problems: Problems) -> StatusSummary | None:
    cause: Cause | None = inputs.decision.stop
    if cause is None:
        return None
    if inputs.checkpoint and not inputs.snapshot.lock:
        message = 'The desktop hibernates. Open it, or run "kubectl vdi resume", to go on where it was left.'
        cause = Cause(cause.reason, message)
    if problems.first and not problems.first.stalled:
        return StatusSummary(_stopped_phase(inputs), cause, reconciling=problems.first)
    return StatusSummary(_stopped_phase(inputs), cause, stalled=problems.first)


def checkpoint_is_in_progress(inputs: PlanInputs, problems: Problems) -> StatusSummary | None:
    # A notice may say that the checkpoint has failed, and the desktop is then simply running.
    if not (inputs.pod and inputs.pod.ready_since and inputs.decision.awaits_checkpoint) or problems.notice:
        return None
    cause = Cause(Reason.CHECKPOINTING, "The desktop's programs are being saved, and then it hibernates.")
    return StatusSummary(Phase.RUNNING, cause, reconciling=cause, stalled=problems.blocker)


def desktop_is_thawing(inputs: PlanInputs, problems: Problems) -> StatusSummary | None:
    pod = inputs.pod
    if not (pod and pod.is_serving and pod.can_hibernate and CheckpointAnnotations.on(pod.meta).thawing):
        return None
    message = "The checkpoint is called off. The desktop is frozen until its node lets it run on."
    cause = Cause(Reason.CHECKPOINTING, message)
    return StatusSummary(Phase.RUNNING, cause, reconciling=cause, stalled=problems.blocker)


def desktop_is_ready(inputs: PlanInputs, problems: Problems) -> StatusSummary | None:
    if not (inputs.pod and inputs.pod.is_serving):
        return None
    cause = _BUSY if inputs.decision.is_busy else _READY
    return StatusSummary(Phase.RUNNING, cause, reconciling=_resize(inputs), stalled=problems.first)


SUMMARY_CHECKS: tuple[Callable[[PlanInputs, Problems], StatusSummary | None], ...] = (
    pod_cannot_be_deleted,
    desktop_is_stopping,
    desktop_is_stopped,
    checkpoint_is_in_progress,
    desktop_is_thawing,
    desktop_is_ready,
)


def summarize(inputs: PlanInputs, blocker: Problem | None, notice: Problem | None) -> StatusSummary:
    """If no check applies, the desktop should be running and is not ready yet."""
    return first_finding(SUMMARY_CHECKS, inputs, Problems(blocker, notice)) or _not_ready(
        blocker or _STARTING
    )


def summarize_unmanaged(session: Session | UnreadableSession, pod: Pod | None) -> StatusSummary:
    """Summarizes a session that is being deleted or cannot be read."""
    if isinstance(session, Session) or session.meta.deleting:
        cause = Cause(Reason.DELETING, "The session is being deleted.")
        return StatusSummary(Phase.TERMINATING, cause, reconciling=cause)
    problem = stalled(Reason.INVALID_SESSION, f"The session cannot be read: {session.problem}. Correct it.")
    if pod and pod.is_serving and session.status.start_time:
        return StatusSummary(Phase.RUNNING, _READY, stalled=problem)
    return _not_ready(problem)


def _not_ready(problem: Problem) -> StatusSummary:
    if problem.stalled:
        return StatusSummary(Phase.FAILED, problem, stalled=problem)
    starting = problem.reason in (Reason.STARTING, Reason.SLOW_START)
    return StatusSummary(Phase.CREATING if starting else Phase.PENDING, problem, reconciling=problem)


def _stopped_phase(inputs: PlanInputs) -> Phase:
    if inputs.checkpoint and not inputs.snapshot.lock:
        return Phase.HIBERNATED
    stop = inputs.decision.stop
    return Phase.EXPIRED if stop and stop.reason == Reason.EXPIRED else Phase.SUSPENDED


def _resize(inputs: PlanInputs) -> Cause | None:
    home, size = inputs.snapshot.home, inputs.session.spec.persistence.size
    if not (home and home.capacity and home.is_growing) or home.resize_error:
        return None
    if size and amount(size) <= amount(home.capacity):
        return None  # The session has taken its request back.
    return Cause("HomeResizing", f"The home is growing from {home.capacity} to {home.size}.")
