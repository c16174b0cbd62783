"""The status of a VDISession."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from vdi_operator.api.fields import Model, Time

MAX_MESSAGE = 1024


class Phase(StrEnum):
    PENDING = "Pending"
    CREATING = "Creating"
    RUNNING = "Running"
    SUSPENDED = "Suspended"
    HIBERNATED = "Hibernated"
    EXPIRED = "Expired"
    TERMINATING = "Terminating"
    FAILED = "Failed"


STOPPED_PHASES = (Phase.SUSPENDED, Phase.HIBERNATED, Phase.EXPIRED)


class Condition(Model):
    type: str = Field(
        max_length=64, description="Ready, Reconciling, Stalled, RestartRequired or StoppingSoon."
    )
    status: Literal["True", "False", "Unknown"] = Field(description="Whether the condition holds.")
    reason: str = Field(max_length=64, description="Why, as a stable CamelCase word.")
    message: str = Field(max_length=MAX_MESSAGE, description="Why, for a person.")
    observed_generation: int = Field(description="The generation of the spec that this describes.")
    last_transition_time: Time = Field(description="When `status` last changed.")


Conditions = Annotated[
    tuple[Condition, ...],
    Field(
        max_length=16,
        description="Ready is always there. The others are there only while they hold.",
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
    ),
]


class Exit(Model):
    code: int | None = Field(None, description="The exit code, if the desktop's program had started.")
    reason: str = Field(max_length=64, description="LoggedOut, Error, OOMKilled or Evicted.")
    time: Time = Field(description="When it ended.")
    pod_uid: str | None = Field(None, max_length=64, description="The UID of the Pod that it ran in.")


class Checkpoint(Model):
    pod_uid: str = Field(max_length=64, description="The UID of the Pod that it was taken of.")
    claim_uid: str = Field(max_length=64, description="The UID of the claim that held its home.")
    time: Time = Field(description="When it was asked for.")
    size: int = Field(description="In bytes.", json_schema_extra={"format": "int64"})
    store: str = Field(
        max_length=63, description="The checkpoint-store label of the nodes that can reach it."
    )
    key: str = Field(max_length=64, description="The id of the key behind that desktop's password.")


class StartType(StrEnum):
    RESTORE = "Restore"
    COLD = "Cold"


class Start(Model):
    type: StartType = Field(description="Whether its programs came back from a checkpoint.")
    reason: str = Field(max_length=64, description="Why, as a stable CamelCase word.")
    message: str = Field(max_length=MAX_MESSAGE, description="Why, for a person.")
    pod_uid: str = Field(max_length=64, description="The UID of the Pod that started.")


class SessionStatus(Model):
    observed_generation: int = Field(
        -1, description="The generation of the spec that this describes, or -1 before the operator saw it."
    )
    phase: Phase | None = Field(None, description="A summary for people. Failed is not final.")
    reason: str | None = Field(None, max_length=64, description="Why, as a stable CamelCase word.")
    message: str | None = Field(
        None, max_length=MAX_MESSAGE, description="What is wrong or awaited, and what to do about it."
    )
    conditions: Conditions = ()
    pod_name: str | None = Field(None, max_length=63, description="The desktop's Pod, while it has one.")
    pod_uid: str | None = Field(None, max_length=64, description="That Pod's UID, which a restart names.")
    service_name: str | None = Field(None, max_length=63, description="The desktop's headless Service.")
    claim_name: str | None = Field(None, max_length=63, description="The claim that holds the home.")
    url: str | None = Field(
        None, max_length=512, description="Where a browser opens it, if the gateway has an address."
    )
    refused_size: str | None = Field(
        None,
        max_length=32,
        description="A size that the home was not granted. Only such a size can be lowered.",
    )
    start_time: Time | None = Field(None, description="When the desktop's Pod first became ready.")
    last_activity_time: Time | None = Field(None, description="When the operator last saw input or a wake.")
    last_schedule_time: Time | None = Field(None, description="The last scheduled start that it acted on.")
    times_out_at: Time | None = Field(None, description="When `timeout` or `maxRunTime` ends this run.")
    expires_at: Time | None = Field(None, description="When `expiresAt` or `maxLifetime` takes effect.")
    stops_at: Time | None = Field(None, description="While StoppingSoon holds, when it stops.")
    last_exit: Exit | None = Field(None, description="How the desktop last ended without being asked to.")
    checkpoint: Checkpoint | None = Field(None, description="What the next start restores.")
    last_start: Start | None = Field(
        None, description="For a desktop that can hibernate, how it last started."
    )
    can_hibernate: bool | None = Field(None, description="True while it has a Pod that can.")
    stopped_by: str | None = Field(
        None,
        max_length=64,
        description="What keeps the desktop stopped although `state` is Running. A wake clears it.",
    )
    observed_wake: str | None = Field(
        None, max_length=64, description="A digest of the last wake annotation that the operator saw."
    )
    observed_activity: str | None = Field(
        None, max_length=64, description="Likewise for the activity annotation."
    )

    def condition(self, kind: str) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == kind), None)
