"""Decides whether a session's desktop should run. Every reason for stopping one is in `STOP_CHECKS`.

A check looks at `RunInputs` and returns a `Stop`, or None. The desktop runs if no check returns one. Otherwise
the first in the list gives the status its reason and message, and the planner deletes the Pod.

There are two kinds of stop. Most last as long as their cause: an expired session runs again once its expiry is
moved. Others have a cause that disappears with the Pod, such as a log-out. Those set `until_woken`, which stores
the reason in `status.stoppedBy`. On later reconciles the check finds it again in `inputs.record.stopped_by`,
until a wake clears it.

To add a reason, add a member to `Reason`, write one check, and list it in `STOP_CHECKS`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime

from vdi_operator.api.fields import length_of
from vdi_operator.policy.limits import Limit
from vdi_operator.policy.problem import Cause, Reason
from vdi_operator.policy.record import RunRecord
from vdi_operator.policy.run_inputs import Programs, RunInputs


@dataclass(frozen=True, slots=True)
class Stop(Cause):
    """Why a desktop should not run."""

    until_woken: bool = False
    """True if the desktop stays stopped after the cause has gone, until someone or its schedule wakes it."""
    keeps_checkpoint: bool = False
    """True if a checkpoint stays valid through this stop. Other stops end the programs for good."""


def user_is_locked(inputs: RunInputs) -> Stop | None:
    """Stores nothing and keeps a checkpoint, so that deleting the lock leaves the session as it was."""
    if inputs.lock is None:
        return None
    message = f'Its user is locked out by VDIUserLock "{inputs.lock.meta.name}", until an administrator unlocks them.'
    return Stop(Reason.LOCKED, message, keeps_checkpoint=True)


def session_has_expired(inputs: RunInputs) -> Stop | None:
    if not inputs.has_reached(inputs.expiry_limit):
        return None
    message = 'The session has expired. "kubectl vdi extend" renews it, if its template allows that.'
    return Stop(Reason.EXPIRED, message)


def stop_was_requested(inputs: RunInputs) -> Stop | None:
    if not inputs.stopped_by_spec:
        return None
    message = 'The desktop is suspended. Open it, or run "kubectl vdi resume", to start it.'
    return Stop(Reason.REQUESTED, message, keeps_checkpoint=True)


def run_time_is_up(inputs: RunInputs) -> Stop | None:
    if not (inputs.has_reached(inputs.run_time_limit) or inputs.record.stopped_by == Reason.TIMED_OUT):
        return None
    message = 'Its run time is up. Open the desktop, or run "kubectl vdi resume", for a new run.'
    return Stop(Reason.TIMED_OUT, message, until_woken=True)


def user_logged_out(inputs: RunInputs) -> Stop | None:
    if inputs.record.stopped_by != Reason.LOGGED_OUT:
        return None
    message = 'The user logged out. Open the desktop, or run "kubectl vdi resume", to start it.'
    return Stop(Reason.LOGGED_OUT, message, until_woken=True)


def stop_annotation_was_written(inputs: RunInputs) -> Stop | None:
    if inputs.record.stopped_by != Reason.STOPPED or inputs.must_save_before_stop:
        return None
    until = "it is opened or its schedule starts it" if inputs.session.spec.schedule else "it is opened"
    message = f'The desktop is stopped until {until}. "kubectl vdi resume" starts it now.'
    return Stop(Reason.STOPPED, message, until_woken=True, keeps_checkpoint=True)


def desktop_is_idle(inputs: RunInputs) -> Stop | None:
    # A desktop that can hibernate is checkpointed first, and input during the checkpoint calls the stop off.
    is_due = inputs.has_reached(inputs.idle_limit) and inputs.programs is not Programs.UNSAVED
    if not (is_due or inputs.record.stopped_by == Reason.IDLE):
        return None
    message = 'Nobody was using the desktop. Open it, or run "kubectl vdi resume", to start it.'
    return Stop(Reason.IDLE, message, until_woken=True, keeps_checkpoint=True)


def stopped_for_an_unknown_reason(inputs: RunInputs) -> Stop | None:
    """Keeps a desktop stopped after a rollback, when a later release has stored a reason of its own."""
    if not inputs.record.stopped_by or inputs.must_save_before_stop:
        return None
    return Stop(inputs.record.stopped_by, "The desktop is stopped until it is next opened.", until_woken=True)


STOP_CHECKS: tuple[Callable[[RunInputs], Stop | None], ...] = (
    user_is_locked,
    session_has_expired,
    stop_was_requested,
    run_time_is_up,
    user_logged_out,
    stop_annotation_was_written,
    desktop_is_idle,
    stopped_for_an_unknown_reason,  # This matches every stored reason, so it stays last.
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision:
    stop: Stop | None
    """Why the desktop should not run, or None if it should."""
    record: RunRecord
    """The record to store in status. It carries the stop reason and the deadlines to the next reconcile."""
    warning: Limit | None
    """The coming stop that the StoppingSoon condition announces."""
    is_busy: bool
    """True if the desktop's CPU use, and not a person, is what keeps it from being idle."""
    deadline: datetime | None
    """When to decide again, because time alone may have changed the answer by then."""
    delete_session: bool
    """True once the template's `deleteAfterExpiry` has passed."""
    awaits_checkpoint: bool
    """True if the desktop is to hibernate, and still runs only because its checkpoint is not finished."""


def should_run(inputs: RunInputs) -> Decision:
    stops = [stop for check in STOP_CHECKS if (stop := check(inputs))]
    stop = stops[0] if stops else None
    limits = [] if stop else _limits_of_running_desktop(inputs)
    warning = min((limit for limit in limits if inputs.now >= limit.warns_at), default=None)
    deletion = _deletion_time(inputs)
    return Decision(
        stop=stop,
        record=replace(
            inputs.record,
            stopped_by=_reason_to_store(inputs, stops),
            expires_at=inputs.expiry_limit.at if inputs.expiry_limit else None,
            times_out_at=inputs.run_time_limit.at if inputs.run_time_limit else None,
            stops_at=warning.at if warning else None,
        ),
        warning=warning,
        is_busy=not stop and inputs.busy_until is not None,
        deadline=_next_deadline(inputs, limits, deletion),
        delete_session=deletion is not None and inputs.now >= deletion,
        awaits_checkpoint=not stop
        and (
            inputs.must_save_programs or inputs.must_save_before_stop or inputs.has_reached(inputs.idle_limit)
        ),
    )


def _reason_to_store(inputs: RunInputs, stops: list[Stop]) -> str | None:
    """The reason that must outlast its cause, even if a check earlier in the list is the one reported."""
    if inputs.stopped_by_spec:
        return None  # With no reason stored, changing `spec.state` back to Running starts the desktop.
    pending = str(Reason.STOPPED) if inputs.must_save_before_stop else None
    return next((str(stop.reason) for stop in stops if stop.until_woken), pending)


def _limits_of_running_desktop(inputs: RunInputs) -> list[Limit]:
    if inputs.started is None:
        return []
    return [limit for limit in (inputs.expiry_limit, inputs.run_time_limit, inputs.idle_limit) if limit]


def _deletion_time(inputs: RunInputs) -> datetime | None:
    """When an expired session is deleted, if its template asks for that and no lock holds it."""
    if inputs.lock and inputs.lock.spec.hold:
        return None
    expiry, delay = inputs.expiry_limit, inputs.lifecycle and inputs.lifecycle.delete_after_expiry
    return expiry.at + length_of(delay) if expiry and delay and inputs.has_reached(expiry) else None


def _next_deadline(inputs: RunInputs, limits: list[Limit], deletion: datetime | None) -> datetime | None:
    if inputs.has_reached(inputs.expiry_limit):
        times = [deletion]
    else:
        times = [inputs.schedule.next_start, inputs.expiry_limit.at if inputs.expiry_limit else None]
        times += [inputs.busy_until]
        times += [time for limit in limits for time in (limit.warns_at, limit.at)]
    return min((time for time in times if time and time > inputs.now), default=None)
