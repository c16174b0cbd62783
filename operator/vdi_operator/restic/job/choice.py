"""Chooses the backup that a restore uses."""

import contextlib
from datetime import datetime

from vdi_operator.policy.formatting import format_time
from vdi_operator.restic.command import Restic
from vdi_operator.restic.errors import BackupError, Fault
from vdi_operator.restic.snapshots import Snapshot, last_before

# Each one that is searched costs a start of restic.
_MOST_SEARCHED = 40


async def choose(restic: Restic, snapshots: list[Snapshot], at: datetime | None, path: str) -> Snapshot:
    """Without a time, that is the newest backup that has the path, because a deleted file is not in the newest."""
    chosen = last_before(snapshots, at)
    if chosen is None:
        if at and snapshots:
            oldest = format_time(snapshots[0].time)
            message = f"There is no backup from before {format_time(at)}. The oldest is of {oldest}."
            raise BackupError(Fault.NO_BACKUP, message)
        raise BackupError(Fault.NO_BACKUP, "This home has no backups.")
    if not path:
        return chosen
    searched = [chosen] if at else snapshots[::-1][:_MOST_SEARCHED]
    for snapshot in searched:
        if await _has(restic, snapshot, f"/{path}"):
            return snapshot
    if at:
        message = (
            f'The backup of {format_time(chosen.time)} has no "{path}".'
            " Give no time to get the newest that has it."
        )
    else:
        message = f'No backup since {format_time(searched[-1].time)} has "{path}". Check its spelling and letter case.'
    raise BackupError(Fault.PATH_NOT_FOUND, message)


async def _has(restic: Restic, snapshot: Snapshot, path: str) -> bool:
    async with contextlib.aclosing(restic.stream("ls", "--no-lock", "--", snapshot.id, path)) as messages:
        async for message in messages:
            if message.get("path") == path:
                return True
    return False


def note_on_earlier_volume(snapshots: list[Snapshot], chosen: Snapshot) -> str:
    """Someone who has lost a volume wants its last backup, and not the newest, which is of the replacement."""
    earlier = [one for one in snapshots if one.time < chosen.time and one.is_of_another_volume(chosen.volume)]
    if not (earlier and chosen.volume):
        return ""
    return f" The home had another volume before, whose last backup is of {format_time(earlier[-1].time)}."
