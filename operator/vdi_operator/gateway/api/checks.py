"""Checks what a person asks for before it is written, so that a mistake never becomes a stuck desktop.

The operator's own checks in `policy` decide. This module finds the field that each is about, and says it in
words that suit a form.
"""

import difflib
from collections.abc import Container
from datetime import UTC, datetime
from functools import cache
from zoneinfo import available_timezones

from vdi_operator.api.fields import amount
from vdi_operator.api.meta import Json
from vdi_operator.api.session import Resources, SessionSpec
from vdi_operator.api.template import Template
from vdi_operator.gateway.api.models import NewSession, SessionChange
from vdi_operator.gateway.api.quantities import format_cpu, format_size, read_cpu, read_size
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.lister import Lister
from vdi_operator.policy.allocation import home_exceeds_template, home_size, resources_exceed_template
from vdi_operator.policy.time_zone import zone_of
from vdi_operator.workload.pvc import Pvc

RESOURCES = ("cpu", "memory", "gpu")
# The CRD refuses more GPUs, and a later time.
_MOST_GPUS, _LAST_YEAR = 1024, 2999
# No desktop starts with less, so a smaller value is a slip such as "1 MB" for "1 GB".
_LEAST_MEMORY = "32Mi"


def spec_fields(asked: NewSession | SessionChange) -> Json:
    """Returns the fields of a spec that the body sets, spelled as Kubernetes takes them. Nulls are kept."""
    fields = asked.model_dump(
        mode="json", exclude_unset=True, include={"template", "resources", "persistence", "time_zone"}
    )
    if resources := asked.resources:
        if resources.cpu is not None:
            fields["resources"]["cpu"] = read_cpu(resources.cpu, "resources.cpu")
        if resources.memory is not None:
            fields["resources"]["memory"] = read_size(
                resources.memory, "resources.memory", "the memory", _LEAST_MEMORY
            )
        if not 0 <= (resources.gpu or 0) <= _MOST_GPUS:
            raise HttpError(422, f"The number of GPUs must be from 0 to {_MOST_GPUS}.", "resources.gpu")
    if asked.persistence and asked.persistence.size is not None:
        fields["persistence"]["size"] = read_size(
            asked.persistence.size, "persistence.size", "the home's size"
        )
    if asked.time_zone is not None:
        _check_time_zone(asked.time_zone)
    return fields


def merged(stored: Json, patch: Json) -> Json:
    """Applies a JSON merge patch, as the API server will."""
    result = stored | {
        name: merged(stored.get(name, {}), value) if isinstance(value, dict) else value
        for name, value in patch.items()
    }
    return {name: value for name, value in result.items() if value is not None}


def offered_template(lister: Lister, name: str, namespace: str) -> Template:
    template = lister.template(name)
    if template is None:
        raise HttpError(422, f'There is no template "{name}".', "template")
    if not template.spec.is_offered_in(namespace):
        raise HttpError(422, f'{label(template)} is not offered in namespace "{namespace}".', "template")
    return template


def check_resources(spec: SessionSpec, template: Template, names: Container[str] = RESOURCES) -> None:
    """Raises 422 if one of the resources in `names` is above the template's maximum."""
    policy = template.spec.resources
    for name in RESOURCES:
        if name not in names or (most := getattr(policy.max, name, None)) is None:
            continue
        one_limit = policy.model_copy(update={"max": Resources.model_validate({name: most})})
        if resources_exceed_template(spec, template.spec.model_copy(update={"resources": one_limit})):
            raise HttpError(422, f"{label(template)} allows {_allowance(name, most)}.", f"resources.{name}")


def check_home_size(spec: SessionSpec, template: Template, existing: Pvc | None) -> None:
    """Raises 422 if a home would be made, or would grow, beyond the template's maximum."""
    has = existing and (existing.capacity or existing.size)
    if has and amount(spec.persistence.size or has) <= amount(has):
        return
    if home_exceeds_template(spec, template.spec):
        most = format_size(template.spec.persistence.max_size or home_size(spec, template.spec))
        raise HttpError(422, f"{label(template)} allows a home of at most {most}.", "persistence.size")


def check_deadline(time: datetime, field: str) -> None:
    if time <= datetime.now(UTC):
        raise HttpError(422, "That time has passed. Choose one in the future.", field)
    if time.year > _LAST_YEAR:
        raise HttpError(422, "That time is too far away. Choose an earlier one.", field)


def label(template: Template) -> str:
    return f'"{template.spec.display_name or template.meta.name}"'


def _allowance(resource: str, most: str | int) -> str:
    if isinstance(most, int):
        return {0: "no GPU", 1: "at most 1 GPU"}.get(most, f"at most {most} GPUs")
    return f"at most {format_cpu(most)}" if resource == "cpu" else f"at most {format_size(most)} of memory"


def _check_time_zone(typed: str) -> None:
    if _is_time_zone(typed):
        return
    spellings = _zones_by_spelling()
    close = difflib.get_close_matches(typed[:64].strip().replace(" ", "_").casefold(), spellings, 1, 0.8)
    meant = next(filter(_is_time_zone, map(spellings.__getitem__, close)), None)
    advice = f"Did you mean {meant}?" if meant else "Use a name such as Europe/Berlin or UTC."
    raise HttpError(422, f"There is no such time zone. {advice}", "timeZone")


def _is_time_zone(name: str) -> bool:
    return bool(name and zone_of(SessionSpec.model_construct(user="", template="", time_zone=name)))


@cache
def _zones_by_spelling() -> dict[str, str]:
    """Maps each zone's name, and its city alone, in lower case, to the zone."""
    zones = sorted(available_timezones())
    cities = {zone.rpartition("/")[2].casefold(): zone for zone in zones}
    return cities | {zone.casefold(): zone for zone in zones}
