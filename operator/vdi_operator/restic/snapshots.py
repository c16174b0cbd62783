"""Lists a home's backups, which restic calls snapshots. It takes no lock, so it needs no room in the repository."""

from dataclasses import dataclass
from datetime import UTC, datetime

from vdi_operator.restic.command import Restic
from vdi_operator.restic.errors import NoRepository

VOLUME_TAG = "volume="


@dataclass(frozen=True, slots=True)
class Snapshot:
    id: str
    time: datetime
    """When the backup began, in whole seconds, so that a time which was shown can be used to name it."""
    size: int
    """The size of its files in bytes."""
    volume: str | None = None
    """The UID of the PVC that it was taken from, unless someone made it with restic alone."""

    def is_of_another_volume(self, volume: str | None) -> bool:
        return self.volume not in (None, volume)


async def list_snapshots(restic: Restic) -> list[Snapshot]:
    """Returns the oldest first."""
    try:
        listed = await restic.run("snapshots", "--no-lock")
    except NoRepository:
        return []
    timed = [(datetime.fromisoformat(one["time"]).astimezone(UTC), one) for page in listed for one in page]
    return [
        Snapshot(
            one["id"],
            time.replace(microsecond=0),
            one.get("summary", {}).get("total_bytes_processed", 0),
            next(
                (tag.removeprefix(VOLUME_TAG) for tag in one.get("tags", ()) if tag.startswith(VOLUME_TAG)),
                None,
            ),
        )
        for time, one in sorted(timed, key=lambda entry: entry[0])
    ]


def last_before(snapshots: list[Snapshot], at: datetime | None) -> Snapshot | None:
    """The last backup at or before this time, or the newest if no time is given."""
    return next((one for one in reversed(snapshots) if at is None or one.time <= at), None)
