"""Starts a stopped desktop for a short job, such as a copy, and then puts it back as it was.

The start is a wake whose value has a prefix. Whoever opens a desktop that has such a wake writes one of their own,
although it runs already. The desktop is put back only while the wake is still ours, and that write has a
precondition, so it cannot stop a desktop that someone has opened in the meantime.

The rest of the wake's value says what to put back. So a later job can join the start, and end it if the first job was
killed. Each job keeps renewing an annotation of its own, and the last one to finish puts the desktop back.
"""

import secrets
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from pydantic import AwareDatetime, Field, ValidationError

from vdi_operator.actions import suspension
from vdi_operator.api.fields import Model
from vdi_operator.api.meta import Json
from vdi_operator.api.names import RESTART_ANNOTATION, STOP_ANNOTATION, WAKE_ANNOTATION, digest
from vdi_operator.api.resources import GROUP, SESSIONS
from vdi_operator.api.session import Session, State
from vdi_operator.api.status import Phase, StartType
from vdi_operator.kube.client import Client
from vdi_operator.policy.problem import Reason
from vdi_operator.policy.record import TEMPORARY_WAKE
from vdi_operator.policy.schedule import scheduled_starts
from vdi_operator.policy.stop_request import stop_author, stop_value

JOB_ANNOTATION_PREFIX = f"{GROUP}/temporary-start-"


def _token() -> str:
    return secrets.token_hex(8)


def _stop_digest(session: Session) -> str:
    return digest(session.meta.annotations.get(STOP_ANNOTATION, ""))


class Before(Model):
    """What the session was like while its desktop was stopped."""

    state: State
    stopped_by_user: str | None
    had_checkpoint: bool
    last_schedule_time: AwareDatetime | None
    stop_digest: str
    started_generation: int
    """The session's generation once the start is written."""
    nonce: str = Field(default_factory=_token)


@dataclass(frozen=True, slots=True)
class TemporaryStart:
    before: Before
    wake: str
    job: str = field(default_factory=lambda: JOB_ANNOTATION_PREFIX + _token())
    """The name of this job's annotation."""

    @classmethod
    def of(cls, stopped: Session) -> Self:
        state, status = stopped.spec.state, stopped.status
        if state is not State.RUNNING:
            user = suspension.suspended_by(stopped)
        elif (earlier := cls.joining(stopped)) and earlier.before.state is not State.RUNNING:
            # An earlier job was killed, and the desktop has since stopped by itself with its schedule on.
            state, user = earlier.before.state, earlier.before.stopped_by_user
        else:
            user = stop_author(stopped) if status.stopped_by == Reason.STOPPED else None
        before = Before(
            state=state,
            stopped_by_user=user,
            had_checkpoint=status.checkpoint is not None,
            last_schedule_time=status.last_schedule_time,
            stop_digest=_stop_digest(stopped),
            started_generation=stopped.meta.generation + (stopped.spec.state is not State.RUNNING),
        )
        return cls(before, TEMPORARY_WAKE + before.model_dump_json())

    @classmethod
    def joining(cls, live: Session) -> Self | None:
        """Another job's start, if that is still why the desktop runs."""
        wake = live.meta.annotations.get(WAKE_ANNOTATION, "")
        if not wake.startswith(TEMPORARY_WAKE):
            return None
        try:
            start = cls(Before.model_validate_json(wake.removeprefix(TEMPORARY_WAKE)), wake)
        except ValidationError:
            return None
        # kubectl can suspend and resume a session without touching its wake.
        is_unedited = live.meta.generation == start.before.started_generation
        return start if is_unedited and start.is_in_force(live) else None

    async def begin(self, client: Client, found: Session) -> Json:
        """Raises a 409 if the session has changed since it was found."""
        annotations = {WAKE_ANNOTATION: self.wake, self.job: _token()}
        patch = {"metadata": {"annotations": annotations}, "spec": {"state": State.RUNNING}}
        return await client.merge(SESSIONS, found.meta, patch, if_unchanged=True)

    async def renew(self, client: Client, session: Session) -> None:
        await client.merge(SESSIONS, session.meta, {"metadata": {"annotations": {self.job: _token()}}})

    async def leave(self, client: Client, live: Session, *, for_good: bool = False) -> None:
        """Ends this job's part, and stops nothing. With `for_good`, no other job stops the desktop either."""
        annotations = dict.fromkeys([self.job, WAKE_ANNOTATION] if for_good else [self.job])
        patch = {"metadata": {"annotations": annotations}}
        await client.merge(SESSIONS, live.meta, patch, if_unchanged=for_good)

    def other_jobs(self, live: Session) -> dict[str, str]:
        return {
            name: value
            for name, value in live.meta.annotations.items()
            if name.startswith(JOB_ANNOTATION_PREFIX) and name != self.job
        }

    def is_in_force(self, live: Session) -> bool:
        """False if the start was never written, or if someone has opened or stopped the desktop since."""
        return (
            live.meta.annotations.get(WAKE_ANNOTATION) == self.wake
            and _stop_digest(live) == self.before.stop_digest
            and live.spec.state is State.RUNNING
        )

    def schedule_has_started_it(self, live: Session, now: datetime) -> bool:
        """True if the desktop would be running by now even without this start."""
        if self.before.state is not State.RUNNING:
            return False
        starts = (live.status.last_schedule_time, scheduled_starts(live.spec, now).started)
        before = self.before.last_schedule_time
        return any(start and (before is None or start > before) for start in starts)

    async def end(self, client: Client, live: Session, now: datetime) -> Json:
        """Raises a 409 if the session has changed since `live` was read."""
        return await client.merge(SESSIONS, live.meta, self.ending(live, now), if_unchanged=True)

    def ending(self, live: Session, now: datetime) -> Json:
        """The patch that stops the desktop, in the name of whoever had stopped it."""
        state, user = self.before.state, self.before.stopped_by_user
        annotations: Json = dict.fromkeys([WAKE_ANNOTATION, self.job, *self.other_jobs(live)])
        if state is State.RUNNING:
            # Only the operator can store a reason such as Idle. The stop annotation has the same effect.
            annotations[STOP_ANNOTATION] = stop_value(now, user)
        elif record := suspension.record(live, state, user):
            annotations |= record["metadata"]["annotations"]
        if state is not State.SUSPENDED and live.status.pod_uid and not self._has_programs_to_keep(live):
            # A restart ends the Pod without a checkpoint, and the stop keeps another from starting.
            annotations[RESTART_ANNOTATION] = live.status.pod_uid
        return {"metadata": {"annotations": annotations}, "spec": {"state": state}}

    def why_programs_were_lost(self, live: Session) -> str | None:
        start = live.status.last_start
        if self.before.had_checkpoint and live.status.phase is Phase.RUNNING and start:
            return start.message if start.type is StartType.COLD else None
        return None

    def _has_programs_to_keep(self, live: Session) -> bool:
        return self.before.had_checkpoint and self.why_programs_were_lost(live) is None
