"""Keeps one reconcile from repeating a write that was refused."""

from vdi_operator.kube.writes import Write
from vdi_operator.session.snapshot import Snapshot
from vdi_operator.session.steps import Part
from vdi_operator.workload.refusals import explain_refusal


def attempt(snapshot: Snapshot, write: Write) -> Part:
    """Plans a write or, if this reconcile has tried it already, reports why it failed."""
    if refusal := snapshot.refusals.get(write.resource):
        return Part(blocker=explain_refusal(refusal, write, snapshot.session.spec.template), retry=True)
    return Part(write)
