"""Describes a session's schedule, and the other settings that only kubectl can make, in plain words."""

from datetime import UTC, datetime

from cronsim import CronSim, CronSimError

from vdi_operator.api.session import SessionSpec


def describe_schedule(spec: SessionSpec) -> str | None:
    if spec.schedule is None:
        return None
    try:
        times = CronSim(spec.schedule.start, datetime.now(UTC)).explain()
    except CronSimError:
        return "Has a schedule that never starts it"
    return f"Starts {times[0].lower()}{times[1:]} ({spec.time_zone or 'UTC'})"


def irreplaceable_settings(spec: SessionSpec) -> list[str]:
    """Names what deleting the session loses, and the gateway's API cannot set on a new one."""
    lost = []
    if schedule := describe_schedule(spec):
        lost.append(f"It {schedule[0].lower()}{schedule[1:]}.")
    if spec.timeout:
        lost.append(f"It may run for {spec.timeout} at a time.")
    if spec.expires_at:
        lost.append(f"Its end date is {spec.expires_at.day} {spec.expires_at:%B %Y, %H:%M} UTC.")
    return lost
