"""What the operator and a Job tell each other. The task arrives in a Secret, and the result is the termination message.

A Job may outlast an upgrade of the operator, so fields are only ever added to the result.
"""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from vdi_operator.api.fields import Model


class BackupTask(Model):
    kind: Literal["backup"] = "backup"
    volume: str
    """The UID of the PVC."""
    keep: dict[str, int] | None
    """How many backups to keep of each period, such as "daily". None removes no backup."""


class RestoreTask(Model):
    kind: Literal["restore"] = "restore"
    at: datetime | None
    path: str | None
    in_place: bool


class EraseTask(Model):
    kind: Literal["erase"] = "erase"


Task = Annotated[BackupTask | RestoreTask | EraseTask, Field(discriminator="kind")]


class JobInput(Model):
    task: Task
    variables: dict[str, str] = Field(repr=False)
    files: dict[str, str] = Field(repr=False)


class JobResult(Model):
    fault: str | None = None
    message: str = ""
    """It goes into a status that others can read, so it never has the name of a file that the Job found."""
    time: datetime | None = None
    """The time of the backup that was made or restored. A backup can be made, and its retention still fail."""
    size: int = 0
    unreadable: int = 0
    """How many files and folders a backup had to leave out."""
    folder: str | None = None
    """Where in the home a restore put its files, unless that was in place."""
