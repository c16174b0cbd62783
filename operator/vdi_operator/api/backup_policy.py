"""The part of a VDITemplate that turns on backups of its homes."""

from typing import Annotated

from pydantic import Field

from vdi_operator.api.fields import OBJECT_NAME_PATTERN, Cron, Model

SecretName = Annotated[str, Field(max_length=253, pattern=OBJECT_NAME_PATTERN)]


class Keep(Model):
    hourly: int = Field(0, ge=0, le=1000, description="For how many hours to keep each hour's last backup.")
    daily: int = Field(7, ge=0, le=1000, description="For how many days to keep each day's last backup.")
    weekly: int = Field(4, ge=0, le=1000, description="For how many weeks to keep each week's last backup.")
    monthly: int = Field(
        0, ge=0, le=1000, description="For how many months to keep each month's last backup."
    )
    yearly: int = Field(0, ge=0, le=1000, description="For how many years to keep each year's last backup.")


class BackupPolicy(Model):
    schedule: Cron = Field(
        "0 3 * * *",
        description="When to back up the homes that have been used since their last backup, as a cron expression"
        " with five fields, in UTC.",
    )
    keep: Keep = Field(
        Keep(),
        description="Which backups to keep. Only periods that have a backup count. The newest backup and those of"
        " the two days before it are always kept.",
    )
    repository_secret: SecretName = Field(
        description="The Secret in the operator's namespace that holds RESTIC_REPOSITORY, RESTIC_PASSWORD and the"
        " storage's credentials."
    )
