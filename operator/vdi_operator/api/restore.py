"""VDIRestore: brings files back from a home's backups. It runs once, like a Job."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import ConfigDict, Field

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
from vdi_operator.api.status import MAX_MESSAGE, Condition

COMPLETE, FAILED = "Complete", "Failed"
MAX_PATH = 4096


class RestoreSpec(Model):
    model_config = ConfigDict(
        json_schema_extra=checked(rule("self == oldSelf", "is immutable; create another VDIRestore"))
    )

    session: str = Field(
        max_length=63,
        pattern=OBJECT_NAME_PATTERN,
        description="The session whose home gets the files, from that same home's backups.",
    )
    user: Subject | None = Field(
        None,
        description="If set, the restore fails unless this is the session's user. Without the verb `manage` on the"
        " session, you must set it to your own name.",
    )
    at: Deadline | None = Field(
        None,
        description="The last backup at or before this time is used, such as 2027-01-07T12:00:00Z. If unset, it is"
        " the newest that has `path`.",
    )
    path: str | None = Field(
        None,
        min_length=1,
        max_length=MAX_PATH,
        json_schema_extra=checked(
            rule(
                r"!self.matches(r'^/|(^|/)\.\.(/|$)|\x00')",
                'must be relative to the home and stay within it, such as "Documents/thesis.odt"',
            )
        ),
        description="The file or folder to restore, relative to the home. If unset, the whole home is restored.",
    )
    in_place: bool = Field(
        False,
        description="If false, the files go into a new folder in ~/Restored. If true, they replace those in the"
        " home, which needs a suspended desktop. Files that the backup lacks stay.",
    )


class RestoreStatus(Model):
    observed_generation: int = Field(
        -1, description="The `metadata.generation` that this status describes, or -1 until there is one."
    )
    reason: str | None = Field(
        None,
        max_length=64,
        description="Waiting, Restoring, Restored, or why it failed, as a stable CamelCase word for scripts.",
    )
    message: str | None = Field(
        None, max_length=MAX_MESSAGE, description="The state of the restore, in words for people."
    )
    conditions: tuple[Condition, ...] = Field(
        (),
        max_length=16,
        description="Complete or Failed once the restore has ended, and Reconciling until then.",
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
    )
    job_uid: str | None = Field(None, max_length=64, description="The UID of the Job that is running.")
    backup_time: Time | None = Field(None, description="The time of the backup that was restored.")
    folder: str | None = Field(
        None,
        max_length=128,
        description="The folder that holds the restored files, relative to the home. It is unset with `inPlace`.",
    )
    size: int | None = Field(
        None, description="The size of the restored files in bytes.", json_schema_extra={"format": "int64"}
    )

    @property
    def outcome(self) -> str | None:
        """Complete or Failed, or None until the restore has ended."""
        return next((one.type for one in self.conditions if one.type in (COMPLETE, FAILED)), None)


@dataclass(frozen=True, slots=True)
class Restore:
    meta: Meta
    spec: RestoreSpec | None
    """None if the stored spec is not valid for this release."""
    status: RestoreStatus

    @classmethod
    def read(cls, body: Mapping[str, Any]) -> Self:
        status = read_leniently(RestoreStatus, body.get("status", {}))
        return cls(Meta.read(body), read_if_valid(RestoreSpec, body.get("spec")), status)
