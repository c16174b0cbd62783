"""The CPU, memory, GPUs and home size that a session gets: its own values, or else its template's defaults.

Asking for more than the template allows is reported as an error. It is never silently reduced.
"""

import math
from dataclasses import dataclass
from decimal import Decimal

from vdi_operator.api.fields import amount
from vdi_operator.api.session import Resources, SessionSpec
from vdi_operator.api.template import TemplateSpec
from vdi_operator.policy.problem import Problem, Reason, stalled

_UNSET = Resources()


@dataclass(frozen=True, slots=True)
class Allocation:
    """Amounts in plain units, so that two spellings of one quantity, such as 2 and 2000m, build the same Pod."""

    millicores: int
    requested_millicores: int
    memory_bytes: int
    gpus: int


def allocate(session: SessionSpec, template: TemplateSpec) -> Allocation:
    cpu, memory, gpu = _requested(session, template)
    millicores = math.ceil(amount(cpu) * 1000)
    ratio = Decimal(str(template.resources.cpu_request_ratio))
    return Allocation(millicores, math.ceil(millicores * ratio), math.ceil(amount(memory)), gpu)


def resources_exceed_template(session: SessionSpec, template: TemplateSpec) -> Problem | None:
    cpu, memory, gpu = _requested(session, template)
    most = template.resources.max or _UNSET
    return (
        _excess(session, "resources.cpu", cpu, most.cpu)
        or _excess(session, "resources.memory", memory, most.memory)
        or _excess(session, "resources.gpu", gpu, most.gpu)
    )


def home_size(session: SessionSpec, template: TemplateSpec) -> str:
    return session.persistence.size or template.persistence.default_size


def home_exceeds_template(session: SessionSpec, template: TemplateSpec) -> Problem | None:
    return _excess(session, "persistence.size", home_size(session, template), template.persistence.max_size)


def _requested(session: SessionSpec, template: TemplateSpec) -> tuple[str, str, int]:
    own, default = session.resources or _UNSET, template.resources.default
    return own.cpu or default.cpu, own.memory or default.memory, default.gpu if own.gpu is None else own.gpu


def _excess(session: SessionSpec, field: str, requested: str | int, most: str | int | None) -> Problem | None:
    if most is None or amount(str(requested)) <= amount(str(most)):
        return None
    return stalled(
        Reason.RESOURCES_EXCEED_TEMPLATE,
        f'spec.{field} comes to {requested}, but template "{session.template}" allows at most {most}.'
        " Ask for less, or have the template's limit raised.",
    )
