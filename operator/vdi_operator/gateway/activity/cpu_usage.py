"""Turns readings of an agent's CPU counter into an average, and decides when that is worth a report."""

from dataclasses import dataclass

from pydantic import Field

from vdi_operator.api.activity import Activity
from vdi_operator.api.fields import Model

_READINGS_PER_TIMEOUT = 8
_MAX_PERIOD_SECONDS = 300
_MAX_RETRY_SECONDS = 5
_MIN_TOLERANCE_SECONDS = 1
_MIN_GRACE_SECONDS, _MAX_GRACE_SECONDS = 10, 120
# A person's input is reported after each quarter of the timeout, so waiting longer leaves them as the reason.
# With one period added, this is still short of half of the timeout, where the earliest idle warning begins.
_REPORT_AFTER = 0.3


class Reading(Model):
    counter: str = Field(max_length=64)
    seconds: float = Field(ge=0, le=1e12, allow_inf_nan=False, strict=True)


class Average:
    """The cores that a desktop used between its last two readings."""

    def __init__(self) -> None:
        self._last: tuple[Reading, float] | None = None

    def add(self, reading: Reading, now: float) -> float | None:
        """Returns None for the first reading of a counter, and for one that has gone down."""
        last, self._last = self._last, (reading, now)
        if last is None:
            return None
        before, then = last
        if reading.counter != before.counter or reading.seconds < before.seconds or now <= then:
            return None
        return (reading.seconds - before.seconds) / (now - then)


@dataclass(frozen=True, slots=True)
class BusyRule:
    """A template's `busyCpu` and `idleTimeout`, and the times in seconds that follow from them."""

    cores: float
    idle_seconds: float

    @property
    def period(self) -> float:
        return min(self.idle_seconds / _READINGS_PER_TIMEOUT, _MAX_PERIOD_SECONDS)

    @property
    def retry(self) -> float:
        """The time between readings while an idle stop waits for them."""
        return min(self.period, _MAX_RETRY_SECONDS)

    @property
    def tolerance(self) -> float:
        """How late a reading and its report may be, before the earliest idle warning could begin."""
        return max(self.period / 2, _MIN_TOLERANCE_SECONDS)

    @property
    def grace(self) -> float:
        """How long an idle stop waits for an agent. One that never answers must not keep its desktop running."""
        return min(max(self.idle_seconds, _MIN_GRACE_SECONDS), _MAX_GRACE_SECONDS)

    def report(self, is_busy: bool, last: Activity, age: float) -> Activity | None:
        """Returns what to report, if anything, when the last report from any replica is `age` seconds old."""
        if is_busy:
            return Activity.BUSY if age >= self.idle_seconds * _REPORT_AFTER else None
        # Another replica may have just seen a job begin, which this replica's average hardly includes yet.
        return Activity.NO_LONGER_BUSY if last is Activity.BUSY and age >= self.period / 2 else None
