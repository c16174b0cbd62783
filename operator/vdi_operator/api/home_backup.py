"""VDIHomeBackup: the operator's record of one home's backups.

It has no owner, so it outlives the session and the PVC, as the backups do. That is how `vdi purge` finds the
backups of a home that is gone.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import ConfigDict, Field

from vdi_operator.api.backup_policy import SecretName
from vdi_operator.api.fields import (
    OBJECT_NAME_PATTERN,
    Deadline,
    Model,
    Subject,
    Time,
    checked,
    read_if_valid,
    read_leniently,
    rule,
)
from vdi_operator.api.meta import Meta
from vdi_operator.api.status import MAX_MESSAGE, Condition, LastBackup

MAX_REPOSITORIES = 32


class HomeBackupSpec(Model):
    model_config = ConfigDict(
        json_schema_extra=checked(
            rule("self.session == oldSelf.session", "is immutable", ".session"),
            rule("self.user == oldSelf.user", "is immutable", ".user"),
        )
    )

    session: str = Field(
        max_length=63, pattern=OBJECT_NAME_PATTERN, description="The name of the home's session. Immutable."
    )
    user: Subject = Field(description="The user whose home it is. Immutable.")
    erase_requested_at: Deadline | None = Field(
        None,
        description="If set, the operator erases every backup of this home now, and then deletes this object. After"
        " a failure, a new value makes it try again at once. `vdi purge` sets it. Deleting this object erases nothing.",
    )

    @property
    def erase(self) -> bool:
        return self.erase_requested_at is not None


class BackupFailure(Model):
    reason: str = Field(max_length=64, description="Why it failed, as a stable CamelCase word for scripts.")
    message: str = Field(max_length=MAX_MESSAGE, description="Why it failed, in words for people.")
    time: Time = Field(description="The time at which it failed.")
    count: int = Field(description="How many attempts in a row have failed.")


class HomeBackupStatus(Model):
    observed_generation: int = Field(
        -1, description="The `metadata.generation` that this status describes, or -1 until there is one."
    )
    reason: str | None = Field(
        None, max_length=64, description="The state of the backups, as a stable CamelCase word for scripts."
    )
    message: str | None = Field(
        None, max_length=MAX_MESSAGE, description="The state of the backups, in words for people."
    )
    conditions: tuple[Condition, ...] = Field(
        (),
        max_length=16,
        description="BackupFailed and BackupOverdue, each present only while it is true. The session shows them too.",
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
    )
    last_backup: LastBackup | None = Field(None, description="The newest backup that the operator has made.")
    last_failure: BackupFailure | None = Field(
        None, description="How the last attempt failed. The next success removes it."
    )
    changed_since: Time | None = Field(
        None,
        description="Since when the home may have changes that no backup holds. It is backed up at the first"
        " scheduled time after this.",
    )
    home_missing_since: Time | None = Field(
        None, description="When the operator found the home's PersistentVolumeClaim gone."
    )
    claim_uid: str | None = Field(
        None, max_length=64, description="The UID of the home's PersistentVolumeClaim."
    )
    template: str | None = Field(
        None,
        max_length=63,
        description="The template that the session last named. A home that outlives its session follows that one.",
    )
    repository_secrets: tuple[SecretName, ...] = Field(
        (),
        max_length=MAX_REPOSITORIES,
        description="The Secrets of the repositories that may hold backups of this home.",
    )
    job_uid: str | None = Field(None, max_length=64, description="The UID of the Job that is running.")
    observed_request: str | None = Field(
        None,
        max_length=64,
        description="A digest of the last value of the session's annotation vdi-operator.dev/backup that the"
        " operator has answered.",
    )


@dataclass(frozen=True, slots=True)
class HomeBackup:
    meta: Meta
    spec: HomeBackupSpec | None
    """None if the stored spec is not valid for this release."""
    status: HomeBackupStatus

    @classmethod
    def read(cls, body: Mapping[str, Any]) -> Self:
        status = read_leniently(HomeBackupStatus, body.get("status", {}))
        return cls(Meta.read(body), read_if_valid(HomeBackupSpec, body.get("spec")), status)
