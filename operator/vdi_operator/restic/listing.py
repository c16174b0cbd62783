"""Lists one folder of a backup, for a server that has other work to do.

restic holds a repository's whole index and a folder's whole contents in memory, and a home's owner decides how big
both are. A container that goes over its memory limit is killed with all its processes, so restic gets a limit of its
own, at which it fails alone.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from vdi_operator.restic.command import Restic, open_restic
from vdi_operator.restic.errors import BackupError, Fault
from vdi_operator.restic.repository import Repository
from vdi_operator.restic.snapshots import Snapshot


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    """restic puts U+FFFD in the place of each byte that is not UTF-8."""
    type: str
    """restic's word, such as "file", "dir" or "symlink"."""
    size: int | None
    modified: datetime | None


@dataclass(frozen=True, slots=True)
class Folder:
    nodes: tuple[Node, ...]
    truncated: bool


@contextlib.contextmanager
def open_small_restic(repository: Repository, mebibytes: int) -> Iterator[Restic]:
    """Like `open_restic`, but each process has one core and at most this much memory."""
    # The limit must be set before restic starts, and `preexec_fn` is not safe in a process with threads.
    script = f'ulimit -c 0; ulimit -s 1024; ulimit -d {mebibytes * 1024}; exec restic --no-cache "$@"'
    own = {"GOMAXPROCS": "1", "GOMEMLIMIT": f"{mebibytes * 2 // 3}MiB"}
    with open_restic(repository) as restic:
        yield replace(restic, command=("sh", "-c", script, "sh"), environment={**restic.environment, **own})


async def list_folder(restic: Restic, snapshot: Snapshot, names: list[str], limit: int) -> Folder:
    """Returns the first `limit` entries by name. `names` lead from the home to the folder."""
    path, found = "/" + "/".join(names), not names
    nodes: list[Node] = []
    # `ls` takes a path as it is written, and not as a pattern. It prints the folder itself, and then its entries.
    async with contextlib.aclosing(restic.stream("ls", "--no-lock", "--", snapshot.id, path)) as messages:
        async for message in messages:
            if message.get("message_type") != "node":
                continue
            if message["path"] == path:
                found = message["type"] == "dir"
            elif len(nodes) == limit:
                return Folder(tuple(nodes), truncated=True)
            elif found:
                modified = _read_time(message["mtime"])
                nodes.append(Node(message["name"], message["type"], message.get("size"), modified))
    if not found:
        raise BackupError(Fault.PATH_NOT_FOUND, "The backup has no such folder.")
    return Folder(tuple(nodes), truncated=False)


def _read_time(text: str) -> datetime | None:
    """A file can be dated to the year 0, which Python does not have."""
    try:
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        return None
