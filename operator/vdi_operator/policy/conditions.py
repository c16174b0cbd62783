"""Builds the conditions of a status, for every kind alike."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from vdi_operator.api.meta import Meta
from vdi_operator.api.status import MAX_MESSAGE, Condition
from vdi_operator.policy.problem import Cause


def build_conditions(
    previous: Sequence[Condition],
    meta: Meta,
    now: datetime,
    *,
    ready: bool,
    ready_cause: Cause,
    others: Mapping[str, Cause | None],
) -> tuple[Condition, ...]:
    """Returns the Ready condition, followed by each of `others` that has a cause and is therefore True.

    A condition whose status has not changed keeps its lastTransitionTime.
    """
    changed_at = {
        (condition.type, str(condition.status)): condition.last_transition_time for condition in previous
    }

    def condition(kind: str, cause: Cause, is_true: bool) -> Condition:
        return Condition(
            type=kind,
            status="True" if is_true else "False",
            reason=cause.reason,
            message=one_line(cause.message),
            observed_generation=meta.generation,
            last_transition_time=changed_at.get((kind, str(is_true))) or now.replace(microsecond=0),
        )

    return (
        condition("Ready", ready_cause, ready),
        *(condition(kind, cause, True) for kind, cause in others.items() if cause),
    )


def true_conditions(
    previous: Sequence[Condition], meta: Meta, now: datetime, causes: Mapping[str, Cause | None]
) -> tuple[Condition, ...]:
    """For a kind that has no Ready condition."""
    return build_conditions(previous, meta, now, ready=False, ready_cause=Cause("", ""), others=causes)[1:]


def one_line(message: str) -> str:
    """Makes a message one printable line that the CRD accepts.

    Messages quote users and other programs, and are shown in terminals, where a control character would act.
    """
    if not message.isprintable():
        message = " ".join("".join(c if c.isprintable() else " " for c in message).split())
    if len(message) <= MAX_MESSAGE:
        return message
    # The middle is cut, because the API server's errors end with their cause and ours end with the advice.
    half = MAX_MESSAGE // 2 - 2
    return f"{message[:half]} … {message[-half:]}"
