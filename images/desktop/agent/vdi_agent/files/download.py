"""Produces the bytes of a download: a file, or a folder as a zip. The generators block on the disk."""

import contextlib
import errno
import io
import os
import re
import stat
import time
import zipfile
from collections.abc import Generator, Iterator
from typing import Any

from vdi_agent.errors import ApiError
from vdi_agent.files.home import Names, opened
from vdi_agent.files.leftovers import is_temporary

_CHUNK_BYTES = 1024 * 1024
_NOTE = "LEFT-OUT.txt"
_REASONS = {
    "outside": "a link that leads out of the home",
    "missing": "a broken link, or deleted meanwhile",
    "special": "neither a file nor a folder",
    "folder_link": "a link to a folder",
}
# The times that a zip can hold, less a day at each end for the time zone.
_EARLIEST, _LATEST = 315_619_200, 4_354_732_800


def file_chunks(file: int, size: int) -> Generator[bytes, None, None]:
    while size:
        if not (chunk := os.read(file, min(size, _CHUNK_BYTES))):
            raise OSError(errno.EIO, "The file became shorter while it was read")
        size -= len(chunk)
        yield chunk


def zip_chunks(path: Names) -> Generator[bytes, None, None]:
    """The zip holds one folder, and beside it a note if anything was left out. Nothing is compressed."""
    output, root = _Output(), _text(path[-1]) if path else "home"
    left_out: list[str] = []
    with zipfile.ZipFile(output, "w") as archive:
        for name, descriptor in _walk(path, root, left_out):
            info = _info(name, os.fstat(descriptor))
            if info.is_dir():
                archive.writestr(info, b"")
            else:
                with archive.open(info, "w") as member:
                    for chunk in file_chunks(descriptor, info.file_size):
                        member.write(chunk)
                        yield from output.take(_CHUNK_BYTES)
            yield from output.take(_CHUNK_BYTES)
        if left_out:
            note = "".join(f"{line}\n" for line in ["These are not in this zip:", "", *left_out])
            archive.writestr(f"_{_NOTE}" if root == _NOTE else _NOTE, note)
    yield from output.take(1)


def _walk(top: Names, root: str, left_out: list[str]) -> Iterator[tuple[str, int]]:
    """Yields the name in the zip and an open descriptor of each file and folder."""
    pending = [(top, root, False)]
    while pending:
        path, name, is_link = pending.pop()
        with contextlib.ExitStack() as stack:
            try:
                descriptor = stack.enter_context(opened(path))
                if stat.S_ISDIR(os.fstat(descriptor).st_mode):
                    # Links to folders can form circles, or repeat a tree many times.
                    if is_link:
                        raise ApiError("folder_link")
                    pending += _children(descriptor, path, name)
            except ApiError as error:
                left_out.append(f"{name}: {_REASONS[error.code]}")
            except OSError as error:
                left_out.append(f"{name}: {error.strerror}")
            else:
                yield name, descriptor


def _children(folder: int, path: Names, name: str) -> list[tuple[Names, str, bool]]:
    with os.scandir(folder) as entries:
        found = sorted(((os.fsencode(entry.name), entry.is_symlink()) for entry in entries), reverse=True)
    return [
        ([*path, child], f"{name}/{_text(child)}", is_link)
        for child, is_link in found
        if not is_temporary(child)
    ]


def _text(name: bytes) -> str:
    """Names in a zip are UTF-8, and Windows takes a backslash for a slash. Such bytes are written like %E9."""
    text = name.decode(errors="surrogateescape")
    return re.sub(r"[\\\udc80-\udcff]", lambda found: f"%{ord(found[0]) & 0xFF:02X}", text)


def _info(name: str, status: os.stat_result) -> zipfile.ZipInfo:
    is_folder = stat.S_ISDIR(status.st_mode)
    modified = time.localtime(min(max(status.st_mtime, _EARLIEST), _LATEST))
    info = zipfile.ZipInfo(f"{name}/" if is_folder else name, modified[:6])
    info.external_attr = (status.st_mode & 0xFFFF) << 16
    info.file_size = 0 if is_folder else status.st_size
    return info


class _Output(io.RawIOBase):
    """Collects what `zipfile` writes. It cannot seek, which makes `zipfile` write a stream."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []
        self._size = 0

    def write(self, data: Any) -> int:
        self._parts.append(bytes(data))
        self._size += len(data)
        return len(data)

    def take(self, at_least: int) -> Iterator[bytes]:
        if self._size >= at_least:
            parts, self._parts, self._size = self._parts, [], 0
            yield b"".join(parts)
