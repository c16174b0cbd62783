"""Decides whether a restart would interrupt anyone. Each check returns a sentence that says why, or None.

`LOSS_CHECKS` find what waiting cannot change, and `USE_CHECKS` what it can. Whatever is unknown counts as use.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from vdi_operator.api.fields import length_of
from vdi_operator.api.session import Session
from vdi_operator.api.template import TemplateSpec
from vdi_operator.policy.formatting import format_duration, format_time
from vdi_operator.policy.problem import Reason
from vdi_operator.policy.schedule import scheduled_starts

LEAST_DEFAULT_IDLE_FOR = timedelta(hours=1)


@dataclass(frozen=True, slots=True, kw_only=True)
class IdleInputs:
    session: Session
    template: TemplateSpec | None
    """None if it is missing, invalid or hidden from the caller."""
    has_scratch_home: bool
    """What the running Pod says. The template is what the next one will be built from."""
    now: datetime
    idle_for: timedelta | None
    """None if --idle-for is not given."""
    unconnected_since: datetime | None
    """Since when no viewer, tunnel or transfer has been seen. None while one is open."""
    gateway_fault: str | None = None
    """Why the gateway's reports of this desktop cannot be trusted now."""
    gateway_reports: bool = True
    """False if no gateway has a heartbeat, so that nothing measures CPU use."""

    @property
    def required_idleness(self) -> timedelta | None:
        """By default, programs are kept for at least as long as the template's idle stop would keep them."""
        timeout = self.template and self.template.lifecycle.idle_timeout
        return self.idle_for or (max(LEAST_DEFAULT_IDLE_FOR, length_of(timeout)) if timeout else None)


def home_is_temporary(inputs: IdleInputs) -> str | None:
    if inputs.session.spec.persistence.enabled:
        return None
    return "Its home is temporary, and a restart would empty it."


def template_is_unknown(inputs: IdleInputs) -> str | None:
    if inputs.template:
        return None
    return "Its template cannot be read, so it might not start again."


def home_is_scratch_space(inputs: IdleInputs) -> str | None:
    if not inputs.has_scratch_home:
        return None
    return "Its HOME is scratch space, and a restart would empty it."


def programs_outlast_idleness(inputs: IdleInputs) -> str | None:
    if not inputs.session.status.can_hibernate:
        return None
    return "It can hibernate, so its user expects its programs to be kept while they are away."


def template_has_no_idle_stop(inputs: IdleInputs) -> str | None:
    if inputs.required_idleness:
        return None
    return "Its template has no idleTimeout, so its user expects its programs to be kept. --idle-for overrides that."


def session_is_stalled(inputs: IdleInputs) -> str | None:
    stalled = inputs.session.status.condition("Stalled")
    return f"It might not start again. {stalled.message}" if stalled else None


def use_is_unknown(inputs: IdleInputs) -> str | None:
    return inputs.gateway_fault


def someone_is_connected(inputs: IdleInputs) -> str | None:
    return None if inputs.unconnected_since else "A viewer, a tunnel or a file transfer is open."


def is_kept_awake(inputs: IdleInputs) -> str | None:
    spec = inputs.session.spec
    ends = [spec.keep_awake_until, scheduled_starts(spec, inputs.now).kept_until]
    end = max(filter(None, ends), default=inputs.now)
    return f"It is kept awake until {format_time(end)}." if end > inputs.now else None


def may_be_busy(inputs: IdleInputs) -> str | None:
    """A job is reported up to half of `idleTimeout` after the last report of any kind, so silence takes that long."""
    status, lifecycle = inputs.session.status, inputs.template and inputs.template.lifecycle
    if status.reason == Reason.BUSY:
        return "A program is working in it."
    if not (lifecycle and lifecycle.busy_cpu and lifecycle.idle_timeout):
        return None
    if not inputs.gateway_reports:
        return "No gateway is measuring its CPU use."
    if inputs.now - _last_report(inputs) < length_of(lifecycle.idle_timeout) / 2:
        return "A program may be working in it. That is known after half of its idleTimeout."
    return None


def was_used_recently(inputs: IdleInputs) -> str | None:
    last_use = max(_last_report(inputs), inputs.unconnected_since or inputs.now)
    required = inputs.required_idleness or LEAST_DEFAULT_IDLE_FOR
    if inputs.now - last_use >= required:
        return None
    return f"It has not yet been seen idle for {format_duration(required)}."


def _last_report(inputs: IdleInputs) -> datetime:
    status = inputs.session.status
    return max(
        filter(None, [status.start_time or inputs.now, status.last_activity_time, status.last_busy_time])
    )


IdleCheck = Callable[[IdleInputs], str | None]

LOSS_CHECKS: tuple[IdleCheck, ...] = (
    home_is_temporary,
    home_is_scratch_space,
    programs_outlast_idleness,
    template_is_unknown,
    session_is_stalled,
    template_has_no_idle_stop,
)
USE_CHECKS: tuple[IdleCheck, ...] = (
    use_is_unknown,
    someone_is_connected,
    is_kept_awake,
    may_be_busy,
    was_used_recently,
)
