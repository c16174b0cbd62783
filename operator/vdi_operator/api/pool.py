"""VDIPool: desktops that are started in advance, so that a new session need not wait for one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import Field, ValidationError

from vdi_operator.api.fields import OBJECT_NAME_PATTERN, Model, read_if_valid
from vdi_operator.api.meta import Meta
from vdi_operator.api.status import MAX_MESSAGE, Conditions


class PoolSpec(Model):
    template: str = Field(
        max_length=63,
        pattern=OBJECT_NAME_PATTERN,
        description="The name of the VDITemplate that the pool's desktops are started from.",
    )
    replicas: int = Field(
        1,
        ge=0,
        le=1000,
        description="The number of warm desktops to keep running until a session adopts one.",
    )
    pre_pull: bool = Field(
        False,
        description="If true, the template's image is pulled onto every node that can run its desktops. This"
        " also speeds up sessions that do not use the pool.",
    )


class PoolStatus(Model):
    observed_generation: int = Field(
        -1,
        description="The `metadata.generation` that this status describes, or -1 until the operator has seen"
        " the pool.",
    )
    replicas: int = Field(
        0, description="The number of warm Pods in the pool, whether or not they are ready."
    )
    ready_replicas: int = Field(
        0, description="The number of warm Pods that are ready for a session to adopt."
    )
    selector: str | None = Field(None, max_length=128, description="The label selector of the warm Pods.")
    pulled_nodes: int | None = Field(
        None, description="If `prePull` is set, the number of nodes that have pulled the image."
    )
    reason: str | None = Field(
        None,
        max_length=64,
        description="The reason for the pool's current state, as a stable CamelCase word for scripts.",
    )
    message: str | None = Field(
        None,
        max_length=MAX_MESSAGE,
        description="What is wrong with the pool or what it is waiting for, and what to do about it.",
    )
    conditions: Conditions = ()


@dataclass(frozen=True, slots=True)
class Pool:
    meta: Meta
    spec: PoolSpec | None
    """None if the stored spec is not valid for this release."""
    status: PoolStatus

    @classmethod
    def read(cls, body: Mapping[str, Any]) -> Self:
        try:
            status = PoolStatus.model_validate(body.get("status", {}))
        except ValidationError:
            status = PoolStatus()
        return cls(Meta.read(body), read_if_valid(PoolSpec, body.get("spec")), status)
