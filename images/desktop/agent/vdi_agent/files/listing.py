"""Lists a folder a page at a time: folders first, then by name."""

import contextlib
import heapq
import os
import stat
import unicodedata
from typing import Any
from urllib.parse import quote

from vdi_agent.errors import ApiError
from vdi_agent.files.home import Names, locate
from vdi_agent.files.leftovers import is_temporary

_PAGE_ENTRIES = 1000

_Position = tuple[bool, str, bytes]
"""An entry's place in the order: whether it is no folder, its name without letter case, and its name."""


def list_page(folder: int, path: Names, after: str, contains: str) -> dict[str, Any]:
    """`after` names the previous page's last entry, so a change between pages repeats and skips no other."""
    with os.scandir(folder) as entries:
        positions = [
            _position(_is_folder(entry, path), os.fsencode(entry.name))
            for entry in entries
            if not is_temporary(os.fsencode(entry.name))
        ]
    start = _position(after[0] == "d", bytes.fromhex(after[1:])) if after else (False, "", b"")
    wanted = _folded(contains)
    matches = (position for position in positions if position > start and wanted in position[1])
    page = heapq.nsmallest(_PAGE_ENTRIES + 1, matches)
    following = None
    if len(page) > _PAGE_ENTRIES:
        page.pop()
        following = ("f" if page[-1][0] else "d") + page[-1][2].hex()
    described = []
    for _, _, name in page:
        with contextlib.suppress(FileNotFoundError):
            described.append(_describe(folder, path, name))
    return {"entries": described, "total": len(positions), "next": following}


def _position(is_folder: bool, name: bytes) -> _Position:
    return not is_folder, _folded(name.decode(errors="replace")), name


def _folded(text: str) -> str:
    """macOS writes an accent as a character of its own."""
    return unicodedata.normalize("NFC", text.casefold())


def _is_folder(entry: os.DirEntry[str], path: Names) -> bool:
    if not entry.is_symlink():
        return entry.is_dir(follow_symlinks=False)
    target = _target([*path, os.fsencode(entry.name)])
    return target is not None and stat.S_ISDIR(target.st_mode)


def _target(link: Names) -> os.stat_result | None:
    """Returns None for a link that is broken or leads out of the home."""
    with contextlib.suppress(OSError, ApiError), locate(link) as place:
        return place.status
    return None


def _describe(folder: int, path: Names, name: bytes) -> dict[str, Any]:
    status = os.stat(name, dir_fd=folder, follow_symlinks=False)
    if is_link := stat.S_ISLNK(status.st_mode):
        status = _target([*path, name]) or status
    kind = {stat.S_IFREG: "File", stat.S_IFDIR: "Folder"}.get(stat.S_IFMT(status.st_mode), "Other")
    return {
        "segment": quote(name, safe=""),
        "type": kind,
        "size": status.st_size if kind == "File" else 0,
        "modified": int(status.st_mtime),
        "link": is_link,
    }
