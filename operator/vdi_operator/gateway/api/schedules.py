"""Describes a session's schedule in plain words."""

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
