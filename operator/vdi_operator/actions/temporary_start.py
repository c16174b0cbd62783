"""Starts a stopped desktop for a short job, such as a copy, and then puts it back as it was.

The start is a wake whose value has a prefix. Whoever opens a desktop that has such a wake writes one of their own,
although it runs already. The desktop is put back only while the wake is still ours, and that write has a
precondition, so it cannot stop a desktop that someone has opened in the meantime.
"""

import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime

from vdi_operator.actions import suspension
from vdi_operator.api.meta import Json
from vdi_operator.api.names import RESTART_ANNOTATION, STOP_ANNOTATION, WAKE_ANNOTATION
from vdi_operator.api.resources import SESSIONS
from vdi_operator.api.session import Session, State
from vdi_operator.api.status import Phase, StartType
from vdi_operator.kube.client import Client
from vdi_operator.policy.problem import Reason
from vdi_operator.policy.record import TEMPORARY_WAKE
from vdi_operator.policy.schedule import scheduled_starts
from vdi_operator.policy.stop_request import stop_author, stop_value


@dataclass(frozen=True, slots=True)
class TemporaryStart:
    found: Session
    """The session while its desktop was stopped."""
    wake: str = field(default_factory=lambda: TEMPORARY_WAKE + secrets.token_hex(8))

    async def begin(self, client: Client) -> Json:
        """Raises a 409 if the session has changed since it was found."""
        patch = {"metadata": {"annotations": {WAKE_ANNOTATION: self.wake}}, "spec": {"state": State.RUNNING}}
        return await client.merge(SESSIONS, self.found.meta, patch, if_unchanged=True)

    def is_in_force(self, live: Session) -> bool:
        """False if the start was never written, or if someone has opened or stopped the desktop since."""
        annotations = live.meta.annotations
        return (
            annotations.get(WAKE_ANNOTATION) == self.wake
            and annotations.get(STOP_ANNOTATION) == self.found.meta.annotations.get(STOP_ANNOTATION)
            and live.spec.state is State.RUNNING
        )

    def schedule_has_started_it(self, live: Session, now: datetime) -> bool:
        """True if the desktop would be running by now even without this start."""
        if self.found.spec.state is not State.RUNNING:
            return False
        starts = (live.status.last_schedule_time, scheduled_starts(live.spec, now).started)
        before = self.found.status.last_schedule_time
        return any(start and (before is None or start > before) for start in starts)

    async def end(self, client: Client, live: Session) -> Json:
        """Raises a 409 if the session has changed since `live` was read."""
        return await client.merge(
            SESSIONS, live.meta, self.ending(live, datetime.now(UTC)), if_unchanged=True
        )

    def ending(self, live: Session, now: datetime) -> Json:
        """The patch that stops the desktop, in the name of whoever had stopped it."""
        found, state = self.found, self.found.spec.state
        annotations: Json = {WAKE_ANNOTATION: None}
        if state is State.RUNNING:
            # Only the operator can store a reason such as Idle. The stop annotation has the same effect.
            author = stop_author(found) if found.status.stopped_by == Reason.STOPPED else None
            annotations[STOP_ANNOTATION] = stop_value(now, author)
        elif record := suspension.record(live, state, suspension.suspended_by(found)):
            annotations |= record["metadata"]["annotations"]
        if state is not State.SUSPENDED and live.status.pod_uid and not self._has_programs_to_keep(live):
            # A restart ends the Pod without a checkpoint, and the stop keeps another from starting.
            annotations[RESTART_ANNOTATION] = live.status.pod_uid
        return {"metadata": {"annotations": annotations}, "spec": {"state": state}}

    def _has_programs_to_keep(self, live: Session) -> bool:
        start = live.status.last_start
        were_lost = live.status.phase is Phase.RUNNING and start is not None and start.type is StartType.COLD
        return self.found.status.checkpoint is not None and not were_lost
