"""The base model, and the field types that the kinds share.

Each type states its rule twice: as schema or CEL, which refuses a bad value at `kubectl apply`, and as a
validator, which keeps a value that was stored under another schema away from the logic.
"""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, Any, TypeVar

from kubernetes.utils.quantity import parse_quantity
from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    WithJsonSchema,
)
from pydantic.alias_generators import to_camel

from vdi_operator.api.meta import Json


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        frozen=True,
        defer_build=True,  # A command then builds validators only for the models that it uses.
    )

    def to_json(self) -> Json:
        return self.model_dump(mode="json", exclude_none=True)


M = TypeVar("M", bound=Model)


def read_if_valid(model: type[M], stored: object) -> M | None:
    """Reads a spec, or returns None if it was stored under a schema that this release does not accept."""
    try:
        return model.model_validate(stored)
    except ValidationError:
        return None


def read_leniently(model: type[M], stored: Mapping[str, Any]) -> M:
    """Reads a status, leaving out only the fields that cannot be read.

    After a rollback, a field can hold a value from a later release. Dropping a session's whole status would forget
    why its desktop is stopped, and start it.
    """
    try:
        return model.model_validate(stored)
    except ValidationError as error:
        unreadable = {detail["loc"][0] for detail in error.errors()}
        return model.model_validate({name: stored[name] for name in stored.keys() - unreadable})


def rule(expression: str, message: str, field_path: str | None = None) -> Json:
    return {"rule": expression, "message": message} | ({"fieldPath": field_path} if field_path else {})


def checked(*rules: Json) -> Json:
    """Wraps CEL rules for use as the `json_schema_extra` of a field or a model."""
    return {"x-kubernetes-validations": list(rules)}


def describe_error(error: ValidationError, root: str) -> str:
    first = error.errors()[0]
    path = ".".join([root, *map(str, first["loc"])])
    return f"{path}: {first['msg'].removeprefix('Value error, ')}"


@lru_cache(maxsize=256)
def amount(quantity: str) -> Decimal:
    """Converts a Kubernetes quantity to cores or bytes."""
    return Decimal(parse_quantity(quantity))


_CPU = r"^([1-9][0-9]{0,6}m|[1-9][0-9]{0,3}(\.[0-9]{1,3})?|0?\.([1-9][0-9]{0,2}|0[1-9][0-9]?|00[1-9]))$"
_BYTES = r"^[0-9]{1,18}([.][0-9]{1,6})?(Ki|Mi|Gi|Ti|Pi|k|M|G|T|P)?$"
_DURATION = r"^([0-9]{1,4}d)?([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,7}s)?$"


def _positive_quantity(value: Any) -> str:
    text = str(value)
    if len(text) > 32 or not re.fullmatch(r"[0-9]*\.?[0-9]+[a-zA-Z]{0,2}", text) or amount(text) <= 0:
        raise ValueError("not a positive quantity")
    return text


@lru_cache(maxsize=256)
def length_of(duration: str) -> timedelta:
    parts = re.fullmatch(_DURATION, duration)
    if not parts or not re.search("[1-9]", duration):
        raise ValueError("not a duration such as 90s, 1h30m or 30d")
    days, hours, minutes, seconds = (int(part[:-1]) if part else 0 for part in parts.groups())
    return timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)


def _duration(text: str) -> str:
    length_of(text)
    return text


Cpu = Annotated[
    str,
    BeforeValidator(_positive_quantity),
    # The schema has no type, because int-or-string would reject 0.5. To reject other types, `not` holds a range
    # that no number fits and a length that no string has: only a list, a map or a boolean satisfies both.
    WithJsonSchema(
        {
            "x-kubernetes-preserve-unknown-fields": True,
            "pattern": _CPU,
            "minimum": 0.001,
            "maximum": 9999,
            "not": {
                "anyOf": [
                    # This entry rejects 0, because the API server rounds `minimum` down for an integer.
                    {"allOf": [{"maximum": 0}, {"minLength": 1, "maxLength": 0}]},
                    {"allOf": [{"minimum": 1, "maximum": 0}, {"minLength": 1, "maxLength": 0}]},
                ]
            },
        }
    ),
]

Bytes = Annotated[
    str,
    BeforeValidator(_positive_quantity),
    WithJsonSchema(
        {"x-kubernetes-int-or-string": True, "maxLength": 32}
        | checked(
            rule(
                f"type(self) == int ? self >= 1048576 : (self.matches('{_BYTES}')"
                " && !quantity(self).isLessThan(quantity('1Mi')))",
                "must be at least 1Mi, in a Kubernetes unit: such as 512Mi, 4Gi or 4G (not 4GB or 512m)",
            )
        )
    ),
]

Duration = Annotated[
    str,
    AfterValidator(_duration),
    WithJsonSchema(
        {"x-kubernetes-int-or-string": True, "maxLength": 32}
        | checked(
            rule(
                f"type(self) == string && self.matches('{_DURATION}') && self.matches('[1-9]')",
                "must be a duration above zero, such as 90s, 1h30m or 30d",
            )
        )
    ),
]


def _in_utc(time: datetime) -> datetime:
    try:
        return time.astimezone(UTC)
    except OverflowError:
        raise ValueError("out of range") from None


Time = Annotated[datetime, AwareDatetime, AfterValidator(_in_utc)]

Deadline = Annotated[
    Time,
    # The date-time format alone accepts years and offsets that overflow in date arithmetic.
    WithJsonSchema(
        {"type": "string", "format": "date-time", "maxLength": 40}
        | {"pattern": r"^2[0-9]{3}-[0-9-]{5}T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-](0[0-9]|1[0-4]):[0-5][0-9])$"}
    ),
]


def _cron_field(value: str) -> str:
    term = rf"(\*|({value})(-({value}))?)(/[1-9][0-9]?)?"
    return f"{term}(,{term})*"


_CRON_VALUES = (
    "[0-5]?[0-9]",
    "[01]?[0-9]|2[0-3]",
    "0?[1-9]|[12][0-9]|3[01]",
    "0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec",
    "[0-7]|sun|mon|tue|wed|thu|fri|sat",
)

Cron = Annotated[
    str,
    Field(
        max_length=128,
        json_schema_extra=checked(
            rule(
                f"self.matches(r'(?i)^{' +'.join(map(_cron_field, _CRON_VALUES))}$')",
                'must be minute, hour, day, month and weekday, such as "45 8 * * 1-5" for 8:45 on workdays',
            )
        ),
    ),
]

Gpus = Annotated[int, Field(ge=0, le=1024)]

_DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
OBJECT_NAME_PATTERN = rf"^{_DNS_LABEL}(\.{_DNS_LABEL})*$"

NamespaceName = Annotated[str, Field(max_length=63, pattern=f"^{_DNS_LABEL}$")]

Subject = Annotated[
    str,
    Field(
        min_length=1,
        max_length=254,
        json_schema_extra=checked(
            rule(r"!self.matches(r'\p{Cc}')", "must not contain control characters"),
            rule(r"!self.matches(r'^\p{Z}|\p{Z}$')", "must not start or end with white space"),
        ),
    ),
]
