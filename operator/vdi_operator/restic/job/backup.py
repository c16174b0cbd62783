"""The tasks that write to a repository: a backup with its retention, and erasing every backup."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from vdi_operator.restic.command import Restic
from vdi_operator.restic.errors import BackupError, Fault, NoRepository
from vdi_operator.restic.job.restore import STAGING
from vdi_operator.restic.job.task import BackupTask, JobResult
from vdi_operator.restic.snapshots import VOLUME_TAG, list_snapshots

# The first two are not a person's files. Programs refill the third, which changes by gigabytes a day.
_LEFT_OUT = ("lost+found", STAGING, ".cache")
# Each period keeps its last backup. So without this, a backup made just after a file was deleted would at once
# push out that morning's, which has the file.
_KEEP_ALL_WITHIN = "2d"


async def back_up(restic: Restic, task: BackupTask, home: Path) -> JobResult:
    # An empty home is new, or replaces a lost volume. Its backup would be the one that a restore picks.
    if all(entry.name in _LEFT_OUT for entry in home.iterdir()):
        return JobResult(message="The home is empty, so there is nothing to back up.")
    excluded = [f"--exclude={home / name}" for name in _LEFT_OUT]
    command = ["backup", "--host=vdi", f"--tag={VOLUME_TAG}{task.volume}", "--no-scan", *excluded, "."]
    is_first = False
    try:
        messages = await _run_past_stale_locks(restic, *command, cwd=home)
    except NoRepository:
        is_first = True
        await restic.run("init")
        messages = await restic.run(*command, cwd=home)

    result = _result_of(messages)
    if task.keep is not None and not is_first:
        try:
            await _apply_retention(restic, task.volume, task.keep)
        except BackupError as error:
            message = f"The backup was made, but old ones were not removed. {error}"
            return result.model_copy(update={"fault": Fault.RETENTION_FAILED, "message": message})
    return result


def _result_of(messages: list[Any]) -> JobResult:
    summary = next(message for message in messages if message["message_type"] == "summary")
    # A running desktop deletes files while they are being read, and those are not missing from the backup.
    unreadable = {
        message["item"]
        for message in messages
        if message["message_type"] == "error" and "no such file" not in message["error"]["message"]
    }
    warning = (
        f"The backup lacks {len(unreadable)} of the home's files and folders, which could not be read."
        ' In the desktop, "find ~ ! -readable" lists them.'
    )
    return JobResult(
        message=warning if unreadable else "",
        time=datetime.fromisoformat(summary["backup_start"]).astimezone(UTC).replace(microsecond=0),
        size=summary["total_bytes_processed"],
        unreadable=len(unreadable),
    )


async def _apply_retention(restic: Restic, volume: str, keep: dict[str, int]) -> None:
    """Looks only at this volume's backups, so that a replacement never pushes out those of a lost volume."""
    counts = [f"--keep-{period}={count}" for period, count in keep.items() if count]
    policy = ["--keep-last=1", f"--keep-within={_KEEP_ALL_WITHIN}", *counts]
    listed = await _run_past_stale_locks(
        restic, "forget", f"--tag={VOLUME_TAG}{volume}", "--group-by=tags", *policy
    )
    if removed := {one["id"] for groups in listed for group in groups for one in group["remove"] or ()}:
        await _prune_after_forgetting(restic, removed)


async def erase(restic: Restic) -> JobResult:
    """Removes every backup and all their data. restic cannot delete the repository's key and configuration."""
    if removed := {snapshot.id for snapshot in await list_snapshots(restic)}:
        await _run_past_stale_locks(restic, "forget", *removed)
    try:
        await _prune_after_forgetting(restic, removed, "--max-unused=0")
    except NoRepository:
        return JobResult(message="There were no backups.")
    return JobResult(message="The backups are erased.")


async def _prune_after_forgetting(restic: Restic, removed: set[str], *flags: str) -> None:
    """`restic forget` exits with 0 even if the storage has refused to delete a snapshot."""
    if removed and removed & {snapshot.id for snapshot in await list_snapshots(restic)}:
        raise BackupError(
            Fault.ACCESS_DENIED, "The storage refuses to delete backups. It may be append-only."
        )
    await _run_past_stale_locks(restic, "prune", *flags)


async def _run_past_stale_locks(restic: Restic, *arguments: str, cwd: Path | None = None) -> list[Any]:
    """A Job that was killed leaves its lock. `restic unlock` removes only locks whose process is gone."""
    try:
        return await restic.run(*arguments, cwd=cwd)
    except BackupError as error:
        if error.fault is not Fault.REPOSITORY_LOCKED:
            raise
    await restic.run("unlock")
    return await restic.run(*arguments, cwd=cwd)
