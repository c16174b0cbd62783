"""What a value of the activity annotation reports.

Any new value resets the idle timer, in every release. Two prefixes say that the cause was the desktop's CPU use
and not a person. An operator that does not know them still keeps the desktop running.
"""

from enum import StrEnum

from vdi_operator.api.meta import Meta
from vdi_operator.api.names import ACTIVITY_ANNOTATION


class Activity(StrEnum):
    """Each value is the prefix of the annotation's value."""

    BUSY = "cpu-busy:"
    NO_LONGER_BUSY = "cpu-quiet:"
    PERSON = ""  # This matches every value, so it stays last.


def last_activity(session: Meta) -> Activity:
    value = session.annotations.get(ACTIVITY_ANNOTATION, "")
    return next(kind for kind in Activity if value.startswith(kind))
