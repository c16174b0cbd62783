"""How gateways tell the operator that no input goes unreported: each keeps one annotation of a Lease moving."""

from collections.abc import Mapping

from pydantic import Field, ValidationError

from vdi_operator.api.fields import Model
from vdi_operator.api.resources import GROUP

PULSE_PREFIX = f"gateway.{GROUP}/"


class Pulse(Model):
    every: float = Field(gt=0, le=60)
    """Seconds until the next."""
    beat: str
    unreported: frozenset[str] = frozenset()
    """The UIDs of sessions whose activity this replica has yet to get written."""


def pulses_in(annotations: Mapping[str, str]) -> dict[str, Pulse]:
    """By annotation. Garbage is left out."""
    found = {}
    for name, value in annotations.items():
        if name.startswith(PULSE_PREFIX):
            try:
                found[name] = Pulse.model_validate_json(value)
            except ValidationError:
                continue
    return found
