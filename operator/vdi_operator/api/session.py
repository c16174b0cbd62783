"""VDISession: one person's desktop."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from pydantic import ConfigDict, Field, ValidationError

from vdi_operator.api.fields import (
    OBJECT_NAME_PATTERN,
    Bytes,
    Cpu,
    Cron,
    Deadline,
    Duration,
    Gpus,
    Model,
    Subject,
    checked,
    describe_error,
    read_leniently,
    rule,
)
from vdi_operator.api.meta import Meta
from vdi_operator.api.status import SessionStatus


class State(StrEnum):
    RUNNING = "Running"
    SUSPENDED = "Suspended"
    HIBERNATED = "Hibernated"


class ReclaimPolicy(StrEnum):
    RETAIN = "Retain"
    DELETE = "Delete"


class Access(StrEnum):
    VIEW = "View"
    CONTROL = "Control"


MAX_SHARES = 32


class Share(Model):
    model_config = ConfigDict(
        json_schema_extra=checked(rule("has(self.user) != has(self.group)", "set either user or group"))
    )

    user: Subject | None = Field(
        None, description="The exact Kubernetes name of the user to share the desktop with."
    )
    group: Subject | None = Field(
        None, description="The exact Kubernetes name of the group to share the desktop with."
    )
    access: Access = Field(
        Access.VIEW,
        description="What the user or group may do. View shows the screen, and Control also allows typing and"
        " clicking.",
    )
    expires_at: Deadline | None = Field(
        None, description="The time at which this share ends, such as 2027-07-01T00:00:00Z."
    )


class Resources(Model):
    cpu: Cpu | None = Field(
        None, description='The CPU limit in cores, from 0.001 to 9999, such as 2, 0.5, "2" or 500m.'
    )
    memory: Bytes | None = Field(None, description="The memory limit, such as 4Gi.")
    gpu: Gpus | None = Field(None, description="The number of GPUs, as a whole number.")


class Persistence(Model):
    model_config = ConfigDict(
        json_schema_extra=checked(
            rule("self.enabled == oldSelf.enabled", "is immutable", ".enabled"),
            rule(
                "self.reclaimPolicy == oldSelf.reclaimPolicy",
                "is immutable; to keep a home, delete the session with --cascade=orphan",
                ".reclaimPolicy",
            ),
        )
    )

    enabled: bool = Field(
        True,
        description="If true, the home is kept on a PersistentVolumeClaim. If false, it is temporary, and is"
        " emptied whenever the desktop stops. Immutable.",
    )
    size: Bytes | None = Field(
        None,
        description="The size of the home, such as 20Gi. The template sets the default. A home can grow, but"
        " never shrink.",
    )
    reclaim_policy: ReclaimPolicy = Field(
        ReclaimPolicy.RETAIN,
        description="What happens to a home that this session created when the session is deleted. Retain"
        " keeps it for the next session with the same name and user, and Delete deletes it. Immutable.",
    )


class Schedule(Model):
    start: Cron = Field(
        description='When to start the desktop, as a cron expression with five fields, such as "45 8 * *'
        ' 1-5".'
    )
    keep_for: Duration = Field(
        "1h",
        description="For this long after a scheduled start, the desktop is not stopped as idle. If the"
        " operator missed the start, it still starts the desktop within this period.",
    )


class SessionSpec(Model):
    model_config = ConfigDict(
        json_schema_extra=checked(
            rule(
                "self.user == oldSelf.user", "is immutable; create another session for another user", ".user"
            ),
            rule(
                "self.state != 'Hibernated' || self.persistence.enabled",
                "cannot be Hibernated with a temporary home, which goes with the Pod",
                ".state",
            ),
        )
    )

    user: Subject = Field(description="The exact Kubernetes user name of the desktop's owner. Immutable.")
    template: str = Field(
        max_length=63,
        pattern=OBJECT_NAME_PATTERN,
        description="The name of the VDITemplate to start the desktop from. A change applies at the next"
        " start.",
    )
    state: State = Field(
        State.RUNNING,
        description="Whether the desktop should run. Suspended removes its Pod and keeps its home. Hibernated"
        " (experimental) also saves its running programs, if the template allows hibernation.",
    )
    resources: Resources | None = Field(
        None,
        description="The desktop's CPU, memory and GPU limits. The template sets the defaults. A change"
        " applies at the next start.",
    )
    persistence: Persistence = Field(Persistence(), description="How the user's home folder is stored.")
    timeout: Duration | None = Field(
        None,
        description="How long the desktop may run at a time, such as 8h. It is then suspended, and opening it"
        " starts a new run.",
    )
    expires_at: Deadline | None = Field(
        None,
        description="The time at which the session expires, such as 2027-07-01T00:00:00Z. An expired session"
        " keeps its home, but its desktop cannot run until this time is moved.",
    )
    keep_awake_until: Deadline | None = Field(
        None, description="Until this time, the desktop is not stopped as idle. Use it to protect a long job."
    )
    schedule: Schedule | None = Field(
        None,
        description="Starts the desktop at set times, so that it is ready when its user needs it. The times"
        " are in `timeZone`, or in UTC if that is unset. A schedule applies only while `state` is Running.",
    )
    time_zone: str | None = Field(
        None,
        min_length=1,
        max_length=64,
        description="The desktop's time zone, such as Europe/Berlin.",
    )
    shared_with: tuple[Share, ...] = Field(
        (),
        max_length=MAX_SHARES,
        description="The other users and groups who may open the desktop while it runs. The template's"
        " `sharing` limits their access.",
    )


_OLD_SIZE, _SIZE = "oldSelf.spec.persistence.size", "self.spec.persistence.size"
_MAY_BE_LOWERED = f"!has({_OLD_SIZE}) || has(oldSelf.status.refusedSize)"

# These rules are on the whole object because they read status. A user must be able to lower a size that the
# home was not granted, or the session would be stuck with it.
SIZE_RULES = (
    rule(f"{_MAY_BE_LOWERED} || has({_SIZE})", "cannot be removed once set", ".spec.persistence.size"),
    rule(
        f"{_MAY_BE_LOWERED} || !has({_SIZE}) || !isQuantity(string({_SIZE}))"
        f" || !quantity(string({_SIZE})).isLessThan(quantity(string({_OLD_SIZE})))",
        "can grow, but never shrink",
        ".spec.persistence.size",
    ),
)


@dataclass(frozen=True, slots=True)
class Session:
    meta: Meta
    spec: SessionSpec
    status: SessionStatus


@dataclass(frozen=True, slots=True)
class UnreadableSession:
    """A session whose stored spec is not valid for this release. `problem` says what is wrong with it."""

    meta: Meta
    problem: str
    status: SessionStatus


def read_session(body: Mapping[str, Any]) -> Session | UnreadableSession:
    meta, status = Meta.read(body), read_leniently(SessionStatus, body.get("status", {}))
    try:
        return Session(meta, SessionSpec.model_validate(body.get("spec")), status)
    except ValidationError as error:
        return UnreadableSession(meta, describe_error(error, "spec"), status)
