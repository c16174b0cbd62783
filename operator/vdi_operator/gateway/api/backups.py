"""The handlers that list a home's backups, and the files in one. They need no running desktop and no agent."""

import contextlib
from collections.abc import Iterator
from typing import Annotated, Literal

from aiohttp import web
from pydantic import AfterValidator, Field

from vdi_operator.api.fields import Model, Time
from vdi_operator.api.restore import MAX_PATH
from vdi_operator.gateway.api.backup_access import names_may_leave, require_source, session_with_access
from vdi_operator.gateway.api.backup_wording import FAULTS
from vdi_operator.gateway.api.call import Call, reply
from vdi_operator.gateway.api.endpoint import SESSION, Endpoint
from vdi_operator.gateway.api.models import Body
from vdi_operator.gateway.audit import audit
from vdi_operator.gateway.backup_reader import MAX_ENTRIES
from vdi_operator.gateway.errors import HttpError
from vdi_operator.restic.errors import BackupError, Fault
from vdi_operator.restic.listing import Node
from vdi_operator.restic.snapshots import last_before


def _within_home(path: str) -> str:
    if path.startswith("/") or ".." in path.split("/") or "\0" in path:
        raise ValueError("it must start in the home and stay within it, such as Documents/thesis.odt")
    return path


PathInHome = Annotated[str, Field(max_length=MAX_PATH), AfterValidator(_within_home)]


class BackupView(Model):
    time: Time = Field(description="When it began. Pass it as `at`.")
    size: int = Field(description="The size of its files in bytes.")
    earlier_volume: bool = Field(
        description="It was taken from a volume that has since been lost or replaced."
    )


class BackupList(Model):
    items: list[BackupView] = Field(description="The newest comes first.")


class BackupFolder(Body):
    at: Time | None = Field(None, description="The last backup at or before this time. Default: the newest.")
    path: PathInHome = Field("", description="Relative to the home. Default: the home itself.")


class BackupEntry(Model):
    name: str = Field(
        description="It has U+FFFD for each byte that is not UTF-8, and then is no valid `path`."
    )
    type: Literal["file", "folder", "link", "other"]
    size: int | None = Field(description="In bytes, for a file.")
    modified: Time | None


class BackupEntryList(Model):
    items: list[BackupEntry]
    truncated: bool = Field(description=f"The folder has more than these first {MAX_ENTRIES} entries.")


_TYPES: dict[str, Literal["file", "folder", "link"]] = {"file": "file", "dir": "folder", "symlink": "link"}


async def list_backups(call: Call) -> web.Response:
    """List the backups of a session's home."""
    services, session = call.services, await session_with_access(call)
    with _explained():
        snapshots = await services.backups.snapshots(call.user, require_source(services.lister, session))
    volume = home.meta.uid if (home := services.lister.home_of(session)) else None
    # A time names the last backup of that second, so an earlier one of the same second cannot be chosen.
    by_time = {
        one.time: BackupView(time=one.time, size=one.size, earlier_volume=one.is_of_another_volume(volume))
        for one in snapshots
    }
    return reply(BackupList(items=list(reversed(by_time.values()))))


async def list_backup_files(call: Call) -> web.Response:
    """List one folder of a backup. The template must let files out of the desktop."""
    services, session = call.services, await session_with_access(call)
    source, wanted = require_source(services.lister, session), call.query(BackupFolder)
    if not names_may_leave(services.lister, session):
        raise HttpError(403, "This desktop's template does not allow downloading or listing files.")
    names = [name for name in wanted.path.split("/") if name not in ("", ".")]
    # A restic that runs out of memory ends with stack frames, so that cannot be told from its other failures.
    with _explained("This folder cannot be listed, perhaps because it is too big. It can still be restored."):
        snapshot = last_before(await services.backups.snapshots(call.user, source), wanted.at)
        if snapshot is None:
            raise HttpError(404, FAULTS[Fault.NO_BACKUP])
        folder = await services.backups.folder(call.user, source, snapshot, names)
    audit(call.request, "list-backup", session=str(call.key), at=snapshot.time.isoformat(), path=wanted.path)
    return reply(BackupEntryList(items=[_entry(node) for node in folder.nodes], truncated=folder.truncated))


def _entry(node: Node) -> BackupEntry:
    kind = _TYPES.get(node.type, "other")
    return BackupEntry(name=node.name, type=kind, size=node.size, modified=node.modified)


@contextlib.contextmanager
def _explained(if_restic_fails: str = FAULTS[Fault.RESTIC_FAILED]) -> Iterator[None]:
    try:
        yield
    except TimeoutError as error:
        raise HttpError(503, "Reading the backups takes too long at the moment. Try again.") from error
    except BackupError as error:
        if error.fault is Fault.PATH_NOT_FOUND:
            raise HttpError(404, "This backup has no such folder.") from error
        if error.fault is Fault.NO_BACKUP:
            raise HttpError(404, FAULTS[error.fault]) from error
        words = if_restic_fails if error.fault is Fault.RESTIC_FAILED else FAULTS[error.fault]
        raise HttpError(503, words, detail=str(error)) from error


ENDPOINTS = (
    Endpoint("GET", f"{SESSION}/backups", list_backups, BackupList),
    Endpoint("GET", f"{SESSION}/backups/files", list_backup_files, BackupEntryList, query=BackupFolder),
)
