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
        max_length=64,
        description="The type of the condition, such as Ready, Reconciling or Stalled.",
    )
    status: Literal["True", "False", "Unknown"] = Field(description="Whether the condition holds.")
    reason: str = Field(
        max_length=64,
        description="The reason for the condition's status, as a stable CamelCase word for scripts.",
    )
    message: str = Field(
        max_length=MAX_MESSAGE, description="The reason for the condition's status, in words for people."
    )
    observed_generation: int = Field(description="The `metadata.generation` that this condition describes.")
    last_transition_time: Time = Field(description="The time at which the condition's `status` last changed.")


Conditions = Annotated[
    tuple[Condition, ...],
    Field(
        max_length=16,
        description="Conditions that follow the kstatus conventions. Ready is always present, and the others"
        " are present only while they are true.",
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
    ),
]


class Exit(Model):
    code: int | None = Field(
        None,
        description="The exit code of the desktop's container. It is unset if the container had not started.",
    )
    reason: str = Field(
        max_length=64, description="Why the desktop ended: LoggedOut, Error, OOMKilled or Evicted."
    )
    time: Time = Field(description="The time at which the desktop ended.")
    pod_uid: str | None = Field(
        None, max_length=64, description="The UID of the Pod that the desktop ran in."
    )


class Checkpoint(Model):
    pod_uid: str = Field(max_length=64, description="The UID of the Pod that was checkpointed.")
    claim_uid: str = Field(
        max_length=64,
        description="The UID of the PersistentVolumeClaim that held the home when the checkpoint was taken.",
    )
    time: Time = Field(description="The time at which the operator requested the checkpoint.")
    size: int = Field(
        description="The size of the checkpoint in bytes.", json_schema_extra={"format": "int64"}
    )
    store: str = Field(
        max_length=63,
        description="The store that holds the checkpoint. Nodes that can reach it have this value in their"
        " label vdi-operator.dev/checkpoint-store.",
    )
    key: str = Field(
        max_length=64,
        description="The ID of the key from which the checkpointed desktop's password was derived.",
    )
    template: str | None = Field(
        None, max_length=63, description="The template that the checkpointed desktop was started from."
    )
    image: str | None = Field(
        None,
        max_length=1200,
        description="The image that the checkpointed desktop ran. The restore uses it, even if the template names"
        " another by then.",
    )
    agent_port: int | None = Field(
        None,
        description="The port of the checkpointed desktop's agent, if it had one. The restored desktop has an"
        " agent exactly if this is set, whatever the template says by then.",
    )


class LastBackup(Model):
    time: Time = Field(description="The time at which the backup began.")
    size: int = Field(
        description="The size of the backup's files in bytes, before compression.",
        json_schema_extra={"format": "int64"},
    )
    warning: str | None = Field(
        None, max_length=MAX_MESSAGE, description="Set if the backup lacks files that could not be read."
    )


class StartType(StrEnum):
    RESTORE = "Restore"
    COLD = "Cold"


class Start(Model):
    type: StartType = Field(
        description="Restore if the desktop's programs came back from a checkpoint, and Cold if they started"
        " afresh."
    )
    reason: str = Field(
        max_length=64, description="Why the desktop started this way, as a stable CamelCase word for scripts."
    )
    message: str = Field(
        max_length=MAX_MESSAGE, description="Why the desktop started this way, in words for people."
    )
    pod_uid: str = Field(max_length=64, description="The UID of the Pod that started.")


MAX_OBSERVED_STOPS = 8


class SessionStatus(Model):
    observed_generation: int = Field(
        -1,
        description="The `metadata.generation` that this status describes, or -1 until the operator has seen"
        " the session.",
    )
    phase: Phase | None = Field(
        None,
        description="A one-word summary of the session's state, for people. Failed is not final: the session"
        " recovers once the cause is fixed.",
    )
    reason: str | None = Field(
        None,
        max_length=64,
        description="The reason for the session's current state, as a stable CamelCase word for scripts.",
    )
    message: str | None = Field(
        None,
        max_length=MAX_MESSAGE,
        description="What is wrong with the session or what it is waiting for, and what to do about it.",
    )
    conditions: Conditions = ()
    pod_name: str | None = Field(
        None, max_length=63, description="The name of the desktop's Pod, while there is one."
    )
    pod_uid: str | None = Field(
        None,
        max_length=64,
        description="The UID of the desktop's Pod. To restart the desktop, set the annotation"
        " vdi-operator.dev/restart to this value.",
    )
    service_name: str | None = Field(
        None, max_length=63, description="The name of the desktop's headless Service."
    )
    claim_name: str | None = Field(
        None, max_length=63, description="The name of the PersistentVolumeClaim that holds the home."
    )
    url: str | None = Field(
        None,
        max_length=512,
        description="The URL at which a browser opens the desktop. It is set only if the gateway has a public"
        " URL.",
    )
    refused_size: str | None = Field(
        None,
        max_length=32,
        description="A requested `persistence.size` that the home was not granted. The size in the spec can"
        " be lowered only while this is set.",
    )
    start_time: Time | None = Field(
        None, description="The time at which the desktop's Pod first became ready."
    )
    last_activity_time: Time | None = Field(
        None, description="The time at which the operator last saw user activity or a wake request."
    )
    last_busy_time: Time | None = Field(
        None,
        description="The time at which the operator last heard that the desktop had been using its template's"
        " `busyCpu`.",
    )
    last_schedule_time: Time | None = Field(
        None, description="The time of the last scheduled start that the operator acted on."
    )
    times_out_at: Time | None = Field(
        None,
        description="The time at which the session's `timeout` or the template's `maxRunTime` ends the"
        " current run.",
    )
    expires_at: Time | None = Field(
        None,
        description="The time at which the session expires, because of its `expiresAt` or the template's"
        " `maxLifetime`.",
    )
    stops_at: Time | None = Field(
        None,
        description="The time at which the desktop will be stopped. It is set while the condition"
        " StoppingSoon is true.",
    )
    last_exit: Exit | None = Field(
        None,
        description="How the desktop last ended without a request to stop it, such as by a log-out or a"
        " crash.",
    )
    checkpoint: Checkpoint | None = Field(
        None, description="The checkpoint of the hibernated desktop, which the next start restores."
    )
    last_backup: LastBackup | None = Field(None, description="The newest backup of the home.")
    last_start: Start | None = Field(
        None,
        description="Whether the last start restored a checkpoint. It is set only for desktops that can"
        " hibernate.",
    )
    can_hibernate: bool | None = Field(None, description="True if the running desktop can be hibernated.")
    stopped_by: str | None = Field(
        None,
        max_length=64,
        description="The reason that the desktop stays stopped although `state` is Running, such as Idle. A"
        " new value in the annotation vdi-operator.dev/wake clears it.",
    )
    observed_wake: str | None = Field(
        None,
        max_length=64,
        description="A digest of the annotation vdi-operator.dev/wake as the operator last saw it, by which"
        " it detects a new wake request.",
    )
    observed_stops: tuple[Annotated[str, Field(max_length=64)], ...] | None = Field(
        None,
        max_length=MAX_OBSERVED_STOPS,
        description="Digests of the first and the latest values of the annotation vdi-operator.dev/stop. Each"
        " value stops the desktop once, so applying a manifest again does not.",
    )
    observed_activity: str | None = Field(
        None,
        max_length=64,
        description="A digest of the annotation vdi-operator.dev/activity as the operator last saw it, by"
        " which it detects new user activity.",
    )

    def condition(self, kind: str) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == kind), None)
