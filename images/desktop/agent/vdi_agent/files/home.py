"""Finds and opens paths without leaving the home.

A path is walked one name at a time, each relative to the descriptor of the folder before it, and the kernel
never follows a link. A link is read and its target walked in the same way. So a folder that is swapped for a
link in the middle of a request cannot lead anywhere else.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from vdi_agent.errors import ApiError

Names = Sequence[bytes]

_MAX_LINKS = 40
_FOLDER = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW


@dataclass(frozen=True, slots=True)
class Place:
    """Where a path leads: `name` in the open `folder`. The name is "." for the folder itself."""

    folder: int
    name: bytes
    status: os.stat_result | None
    """None if nothing has this name. It may be the name of a missing parent."""


def names_in(path: bytes) -> list[bytes]:
    return [name for name in path.split(b"/") if name not in (b"", b".")]


@contextlib.contextmanager
def locate(path: Names, *, make_parents: bool = False) -> Iterator[Place]:
    """Follows links, and stops at the first name that is missing unless it is a parent to make."""
    folders = [os.open(Path.home(), os.O_PATH | os.O_DIRECTORY)]
    try:
        yield _walk(folders, list(reversed(path)), make_parents)
    finally:
        for folder in folders:
            os.close(folder)


@contextlib.contextmanager
def opened(path: Names) -> Iterator[int]:
    """Opens a file or a folder for reading."""
    with locate(path) as place:
        if place.status is None:
            raise ApiError("missing", 404)
        _require_file_or_folder(place.status)
        # The name may be a FIFO's by now, whose opening would block.
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
        descriptor = os.open(place.name, flags, dir_fd=place.folder)
    try:
        _require_file_or_folder(os.fstat(descriptor))
        yield descriptor
    finally:
        os.close(descriptor)


def make_folder(path: Names) -> None:
    with locate([*path, b"."], make_parents=True):
        pass


def _walk(folders: list[int], pending: list[bytes], make_parents: bool) -> Place:
    links = 0
    while pending and (name := pending.pop()) != b".":
        if name == b"..":
            if len(folders) == 1:
                raise ApiError("outside", 403)
            os.close(folders.pop())
            continue
        try:
            status = os.stat(name, dir_fd=folders[-1], follow_symlinks=False)
        except FileNotFoundError:
            if not (pending and make_parents):
                return Place(folders[-1], name, None)
            with contextlib.suppress(FileExistsError):
                os.mkdir(name, dir_fd=folders[-1])
            status = os.stat(name, dir_fd=folders[-1], follow_symlinks=False)
        if stat.S_ISLNK(status.st_mode):
            if (links := links + 1) > _MAX_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
            target = os.readlink(name, dir_fd=folders[-1])
            if target.startswith(b"/"):
                pending += [*reversed(_relative_to_home(target)), *[b".."] * (len(folders) - 1)]
            else:
                pending += reversed(names_in(target))
        elif pending:
            folders.append(os.open(name, _FOLDER, dir_fd=folders[-1]))
        else:
            return Place(folders[-1], name, status)
    return Place(folders[-1], b".", os.fstat(folders[-1]))


def _relative_to_home(target: bytes) -> list[bytes]:
    names = names_in(target)
    for home in (Path.home(), Path.home().resolve()):
        prefix = names_in(bytes(home))
        if names[: len(prefix)] == prefix:
            return names[len(prefix) :]
    raise ApiError("outside", 403)


def _require_file_or_folder(status: os.stat_result) -> None:
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        raise ApiError("special")
