"""Restores files into a home.

restic first writes them to a staging folder in the home, and only a complete restore is moved from there, by
renaming. So a full home, a broken connection or a killed Job leaves no half-written file among a person's own.
"""

import errno
import itertools
import os
import re
import shutil
from datetime import datetime
from pathlib import Path

from vdi_operator.policy.formatting import format_time
from vdi_operator.restic.command import Restic
from vdi_operator.restic.errors import BackupError, Fault
from vdi_operator.restic.job.choice import choose, note_on_earlier_volume
from vdi_operator.restic.job.merge import check_merge, merge_into, remove_tree
from vdi_operator.restic.job.task import JobResult, RestoreTask
from vdi_operator.restic.snapshots import Snapshot, list_snapshots

STAGING = ".vdi-restore"
RESTORED = "Restored"

_NO_ROOM = re.compile("no space left on device|disk quota exceeded")
_ADVICE_ON_FOLDERS = 'In the desktop, "find ~ -type d ! -user $(id -u)" lists those of other users.'
_ADVICE_ON_ROOM = "Nothing was changed. Delete some files, enlarge the home, or restore less."


async def restore(restic: Restic, task: RestoreTask, home: Path) -> JobResult:
    staging, wanted = home / STAGING, _parts_of(task.path)
    try:
        remove_tree(staging)  # A Job that was killed may have left it.
        snapshots = await list_snapshots(restic)
        snapshot = await choose(restic, snapshots, task.at, "/".join(wanted))
        try:
            size = await _download(restic, snapshot, wanted, staging, check_room=not task.in_place)
            # Nothing below awaits, so a request to stop cannot cut the renaming short.
            if task.in_place:
                _replace_files(staging, home, len(wanted))
            folder = None if task.in_place else _move_to_restored(staging, home, snapshot.time)
        finally:
            remove_tree(staging)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise BackupError(Fault.HOME_FULL, f"The home is full. {_ADVICE_ON_ROOM}") from error
        message = f"Cannot write to a folder of the home: {error.strerror}. {_ADVICE_ON_FOLDERS}"
        raise BackupError(Fault.HOME_NOT_WRITABLE, message) from error
    where = f"to {folder} in the home" if folder else "in place"
    message = f"Restored the backup of {format_time(snapshot.time)} {where}."
    if not (task.at or wanted):
        message += note_on_earlier_volume(snapshots, snapshot)
    return JobResult(message=message, time=snapshot.time, size=size, folder=folder)


def _parts_of(path: str | None) -> list[str]:
    parts = [part for part in (path or "").removeprefix("~/").split("/") if part not in ("", ".")]
    if ".." in parts:  # The CRD refuses this too.
        raise BackupError(Fault.PATH_NOT_FOUND, "The path must lie within the home.")
    return parts


async def _download(
    restic: Restic, snapshot: Snapshot, wanted: list[str], staging: Path, *, check_room: bool
) -> int:
    """Returns the size of the files. `check_room` spares a running desktop the moment in which its home is full."""
    command = ["restore", "--no-lock", "--sparse", f"--target={staging}", snapshot.id]
    if wanted:
        # --include takes a pattern, so the characters that have a meaning in one are escaped.
        command.append("--include=/" + re.sub(r"([\\*?[\]])", r"\\\1", "/".join(wanted)))
    if check_room:
        needed, free = (
            await _restored_size(restic, *command, "--dry-run"),
            shutil.disk_usage(staging.parent).free,
        )
        if needed > free:
            message = f"This needs {needed / 1e6:,.0f} MB, and the home has {free / 1e6:,.0f} MB free."
            raise BackupError(Fault.HOME_FULL, f"{message} {_ADVICE_ON_ROOM}")
    staging.mkdir(mode=0o700)
    try:
        return await _restored_size(restic, *command)
    except BackupError as error:
        if _NO_ROOM.search(str(error)):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from error
        raise


async def _restored_size(restic: Restic, *command: str) -> int:
    return sum(
        one.get("total_bytes", 0) for one in await restic.run(*command) if one["message_type"] == "summary"
    )


def _replace_files(staging: Path, home: Path, depth: int) -> None:
    check_merge(staging, home)
    try:
        merge_into(staging, home, depth)
    except OSError as error:
        message = f"Only some files were replaced: {error.strerror}. Correct that, and restore again."
        raise BackupError(Fault.HOME_NOT_WRITABLE, message) from error


def _move_to_restored(staging: Path, home: Path, time: datetime) -> str:
    parent = home / RESTORED
    if parent.is_symlink() or (parent.exists() and not parent.is_dir()):
        raise BackupError(Fault.HOME_NOT_WRITABLE, f"~/{RESTORED} is not a folder. Rename it, and try again.")
    parent.mkdir(exist_ok=True)
    stem = f"{time:%Y-%m-%d_%H%M%S}Z"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    name = next(name for name in names if not os.path.lexists(parent / name))
    shutil.copymode(parent, staging)
    staging.rename(parent / name)
    return f"{RESTORED}/{name}"
