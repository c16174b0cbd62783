"""Decides which checkpoint a session's status names. Nodes delete every checkpoint that no status names."""

from collections.abc import Callable
from dataclasses import dataclass

from vdi_operator.api.names import AGENT_PORT
from vdi_operator.api.session import State
from vdi_operator.api.status import Checkpoint
from vdi_operator.policy.chain import first_finding
from vdi_operator.policy.record import restart_is_requested
from vdi_operator.policy.run import Stop
from vdi_operator.session.snapshot import Snapshot
from vdi_operator.workload.checkpoints import CheckpointAnnotations
from vdi_operator.workload.pod_state import Pod


@dataclass(frozen=True, slots=True)
class CheckpointInputs:
    snapshot: Snapshot
    stop: Stop | None
    pod: Pod | None
    """The session's own Pod."""
    recorded: Checkpoint | None
    """The checkpoint that status names now."""


def restart_was_requested(inputs: CheckpointInputs) -> bool:
    """A restart of a hibernated desktop names the Pod that its checkpoint was taken of."""
    uids = (inputs.pod.meta.uid if inputs.pod else None, inputs.recorded.pod_uid if inputs.recorded else None)
    return any(restart_is_requested(inputs.snapshot.session, uid) for uid in uids)


def session_is_suspended(inputs: CheckpointInputs) -> bool:
    return inputs.snapshot.session.spec.state is State.SUSPENDED


def stop_ends_the_programs(inputs: CheckpointInputs) -> bool:
    return inputs.stop is not None and not inputs.stop.keeps_checkpoint


DISCARD_CHECKS: tuple[Callable[[CheckpointInputs], bool], ...] = (
    restart_was_requested,
    session_is_suspended,
    stop_ends_the_programs,
)


def desktop_is_hibernated(inputs: CheckpointInputs) -> Checkpoint | None:
    return inputs.recorded if inputs.pod is None else None


def checkpointed_pod_still_exists(inputs: CheckpointInputs) -> Checkpoint | None:
    """The checkpoint is kept even if the desktop is wanted again, because the Pod may already be terminating."""
    pod, recorded = inputs.pod, inputs.recorded
    if not (pod and recorded and recorded.pod_uid == pod.meta.uid):
        return None
    report = CheckpointAnnotations.on(pod.meta).report
    return recorded if report and report.store else None


def node_has_taken_a_checkpoint(inputs: CheckpointInputs) -> Checkpoint | None:
    """The new checkpoint is recorded only if the Pod is to end. Otherwise the desktop is thawed and runs on."""
    pod, pvc = inputs.pod, inputs.snapshot.pvc
    if not (pod and pod.password_key and (inputs.stop or pod.meta.deleting)):
        return None
    report = CheckpointAnnotations.on(pod.meta).report
    if not (report and report.store):
        return None
    return Checkpoint(
        pod_uid=pod.meta.uid,
        claim_uid=pvc.meta.uid if pvc else "",
        time=report.request.replace(microsecond=0),
        size=report.size,
        store=report.store,
        key=pod.password_key,
        template=pod.template,
        image=pod.image,
        agent_port=pod.ports.get(AGENT_PORT),
    )


def restore_has_not_used_it(inputs: CheckpointInputs) -> Checkpoint | None:
    """A checkpoint is used up once its new Pod has run a container, which may have changed files in the home."""
    pod, recorded = inputs.pod, inputs.recorded
    if not (pod and recorded):
        return None
    annotations = CheckpointAnnotations.on(pod.meta)
    used = annotations.start or pod.ready_since or (pod.exit and pod.has_container)
    return recorded if annotations.restores == recorded.pod_uid and not used else None


KEEP_CHECKS: tuple[Callable[[CheckpointInputs], Checkpoint | None], ...] = (
    desktop_is_hibernated,
    checkpointed_pod_still_exists,
    node_has_taken_a_checkpoint,
    restore_has_not_used_it,
)


def checkpoint_to_keep(snapshot: Snapshot, stop: Stop | None) -> Checkpoint | None:
    """Returns the checkpoint that a check in `KEEP_CHECKS` finds, unless one in `DISCARD_CHECKS` applies."""
    pod, recorded = snapshot.own_pod, snapshot.session.status.checkpoint
    if not (recorded or (pod and pod.can_hibernate)):
        return None
    inputs = CheckpointInputs(snapshot, stop, pod, recorded)
    if any(check(inputs) for check in DISCARD_CHECKS):
        return None
    return first_finding(KEEP_CHECKS, inputs)
