"""Writes down where a session stands: phase, reason, message and conditions, always in agreement."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from vdi_operator.api.meta import Meta
from vdi_operator.api.status import MAX_MESSAGE, Condition, Phase, SessionStatus
from vdi_operator.rules.problem import Problem, Reason


class Note(NamedTuple):
    reason: str
    message: str


@dataclass(frozen=True, slots=True)
class Standing:
    phase: Phase
    note: Note
    """Why it is in this phase."""
    progress: Note | None = None
    trouble: Note | None = None
    restart: Note | None = None


def note_of(problem: Problem) -> Note:
    return Note(problem.reason, problem.message)


def blocked_by(problem: Problem) -> Standing:
    note = note_of(problem)
    if problem.stalled:
        return Standing(Phase.FAILED, note, trouble=note)
    starting = problem.reason in (Reason.STARTING, Reason.SLOW_START)
    return Standing(Phase.CREATING if starting else Phase.PENDING, note, progress=note)


def with_standing(status: SessionStatus, meta: Meta, standing: Standing, now: datetime) -> SessionStatus:
    def condition(kind: str, note: Note, holds: bool = True) -> Condition:
        before = status.condition(kind)
        unchanged = before is not None and before.status == str(holds)
        return Condition(
            type=kind,
            status="True" if holds else "False",
            reason=note.reason,
            message=one_line(note.message),
            observed_generation=meta.generation,
            last_transition_time=before.last_transition_time
            if before and unchanged
            else now.replace(microsecond=0),
        )

    conditions = [condition("Ready", standing.note, standing.phase is Phase.RUNNING)]
    if standing.trouble:
        conditions.append(condition("Stalled", standing.trouble))
    elif standing.progress:
        conditions.append(condition("Reconciling", standing.progress))
    if standing.restart:
        conditions.append(condition("RestartRequired", standing.restart))
    headline = standing.trouble or standing.note
    return status.model_copy(
        update={
            "observed_generation": meta.generation,
            "phase": standing.phase,
            "reason": str(headline.reason),
            "message": one_line(headline.message),
            "conditions": tuple(conditions),
        }
    )


def one_line(message: str) -> str:
    """Messages quote other programs and users, and end up in terminals."""
    if not message.isprintable():
        message = " ".join("".join(c if c.isprintable() else " " for c in message).split())
    if len(message) <= MAX_MESSAGE:
        return message
    # The API server's errors end with the point, and ours with the advice.
    half = MAX_MESSAGE // 2 - 2
    return f"{message[:half]} … {message[-half:]}"
