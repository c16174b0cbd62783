"""VDIPool: desktops that are started before anyone asks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import Field, ValidationError

from vdi_operator.api.fields import OBJECT_NAME_PATTERN, Model
from vdi_operator.api.meta import Meta
from vdi_operator.api.status import MAX_MESSAGE, Conditions


class PoolSpec(Model):
    template: str = Field(
        max_length=63, pattern=OBJECT_NAME_PATTERN, description="The name of a VDITemplate."
    )
    replicas: int = Field(1, ge=0, le=1000, description="How many warm desktops to keep.")
    pre_pull: bool = Field(
        False, description="Keep the template's image on all of its nodes. That speeds up cold starts too."
    )


class PoolStatus(Model):
    observed_generation: int = Field(
        -1, description="The generation of the spec that this describes, or -1 before the operator saw it."
    )
    replicas: int = Field(0, description="Warm Pods, ready or not.")
    ready_replicas: int = Field(0, description="Those that a session can take now.")
    selector: str | None = Field(None, max_length=128, description="The label selector of the warm Pods.")
    pulled_nodes: int | None = Field(None, description="With `prePull`, the nodes that have the image.")
    reason: str | None = Field(None, max_length=64, description="Why, as a stable CamelCase word.")
    message: str | None = Field(
        None, max_length=MAX_MESSAGE, description="What is wrong or awaited, and what to do about it."
    )
    conditions: Conditions = ()


@dataclass(frozen=True, slots=True)
class Pool:
    meta: Meta
    spec: PoolSpec | None
    """None if it was stored under another schema."""
    status: PoolStatus

    @classmethod
    def read(cls, body: Mapping[str, Any]) -> Self:
        try:
            status = PoolStatus.model_validate(body.get("status", {}))
        except ValidationError:
            status = PoolStatus()
        try:
            return cls(Meta.read(body), PoolSpec.model_validate(body.get("spec")), status)
        except ValidationError:
            return cls(Meta.read(body), None, status)
