"""Copies from a desktop to this computer.

Whoever controls the desktop controls its listings. So each name must be a single name on this computer too, and
no local link below the destination is followed.
"""

import contextlib
import functools
import os
import secrets
import stat
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote_to_bytes

from vdi_operator.cli.copy.batch import LINK_TO_FOLDER, Batch, Exists, Skipped
from vdi_operator.cli.copy.remote_path import RemotePath
from vdi_operator.cli.gateway_client import GatewayError
from vdi_operator.cli.terminal import Failure

_FILE_TYPE = "application/octet-stream"
_MAX_DEPTH = 200
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)


async def add_downloads(batch: Batch, sources: Sequence[RemotePath], destination: str) -> Path:
    """Adds every file of the sources to the batch, and returns where they will go."""
    if len(sources) > 1:
        _require_folder(Path(destination))
    targets = [await _add_tree(batch, source, destination) for source in sources]
    return targets[0] if len(targets) == 1 else Path(destination)


async def _add_tree(batch: Batch, source: RemotePath, destination: str) -> Path:
    size = await _size_of(batch, source)
    if size is None and not batch.recursive:
        raise Failure(f"{source} is a folder. Pass -r to copy it.")
    target = _target(source, destination, is_folder=size is None)
    if size is not None:
        batch.add(target, functools.partial(_fetch, batch, source, target), size)
    pending = [(source, target)] if size is None else []
    while pending:
        remote, local = pending.pop()
        if len(remote.names) - len(source.names) > _MAX_DEPTH:
            raise Failure(f"{source} has folders more than {_MAX_DEPTH} levels deep. No file was copied.")
        with batch.attempt(remote):
            _make_folder(local)
            async for entry in _entries(batch, remote):
                name = unquote_to_bytes(entry["segment"])
                with batch.attempt(child := remote / name):
                    path = _inside(local, name)
                    if entry["type"] == "File":
                        batch.add(child, functools.partial(_fetch, batch, child, path), entry["size"])
                    elif entry["type"] != "Folder":
                        raise Skipped(
                            "It is a link that is broken or leads out of the home."
                            if entry["link"]
                            else "It is neither a file nor a folder."
                        )
                    elif entry["link"]:
                        raise Skipped(LINK_TO_FOLDER)
                    else:
                        pending.append((child, path))
    return target


async def _size_of(batch: Batch, path: RemotePath) -> int | None:
    """Returns None for a folder."""

    async def ask(method: str) -> int | None:
        async with batch.gateway.request(method, path.route) as response:
            return (response.content_length or 0) if response.content_type == _FILE_TYPE else None

    with contextlib.suppress(Failure):
        return await ask("HEAD")
    try:
        return await ask("GET")  # The refusal of a HEAD has no body to say why.
    except GatewayError as error:
        advice = " Wildcards are not expanded in a desktop. Use rsync for those." * ("*" in str(path))
        raise Failure(f"{path}: {error.message}{advice}") from error


def _target(source: RemotePath, destination: str, *, is_folder: bool) -> Path:
    path = Path(destination)
    try:
        if path.is_dir() and source.names and not source.ends_in_dot:
            return _inside(path, source.names[-1])
        folder = path if destination.endswith(("/", os.sep)) and not is_folder else path.parent
        _require_folder(folder)
        return Path(os.path.realpath(path)) if path.is_symlink() else path
    except Skipped as error:
        raise Failure(f"{source}: {error}") from error
    except OSError as error:
        raise Failure(f"{destination}: {error.strerror}.") from error


def _require_folder(path: Path) -> None:
    if not os.path.isdir(path):  # noqa: PTH112 - Path raises if a parent cannot be read.
        raise Failure(f"There is no folder {path} on this computer.")


def _inside(folder: Path, name: bytes) -> Path:
    text = name.decode(errors="surrogateescape") if os.name == "nt" else os.fsdecode(name)
    path = folder / text
    if path.name != text or text in ("", "..") or "\0" in text or (os.name == "nt" and _is_reserved(path)):
        raise Skipped("A file on this computer cannot have this name.")
    return path


def _is_reserved(path: Path) -> bool:
    """Windows drops trailing dots and spaces, and reads a colon as the start of a stream's name."""
    return ":" in path.name or path.name.endswith((".", " "))


def _make_folder(path: Path) -> None:
    if path.is_symlink() or (path.exists() and not path.is_dir()):
        raise Skipped(f"{path} is in the way, as it is not a folder.")
    path.mkdir(exist_ok=True)


async def _entries(batch: Batch, folder: RemotePath) -> AsyncIterator[dict[str, Any]]:
    query = ""
    seen: set[tuple[str, str]] = set()

    def refuse_repeat(kind: str, value: str) -> None:
        if (kind, value) in seen:
            raise Failure(f"{folder}: The desktop's listing repeats a {kind}. No file was copied.")
        seen.add((kind, value))

    while True:
        async with batch.gateway.request("GET", folder.route + query) as response:
            if response.content_type == _FILE_TYPE:
                raise Skipped("It is no longer a folder.")
            page = await response.json()
        for entry in page["entries"]:
            refuse_repeat("name", entry["segment"])
            yield entry
        if page["next"] is None:
            return
        refuse_repeat("page", page["next"])
        query = f"?after={quote(page['next'])}"


async def _fetch(batch: Batch, remote: RemotePath, local: Path) -> None:
    old_mode = _replaced_mode(batch, local)
    temporary = local.with_name(f".vdi-download-{secrets.token_hex(8)}")
    try:
        async with batch.gateway.request("GET", remote.route) as response:
            if response.content_type != _FILE_TYPE:
                raise Skipped("It is no longer a file.")
            mode = 0o777 if "X-Executable" in response.headers else 0o666
            with os.fdopen(os.open(temporary, _NEW_FILE, mode), "wb") as file:
                if old_mode is not None:
                    temporary.chmod(old_mode)
                async for chunk in response.content.iter_any():
                    file.write(chunk)
                    batch.moved_bytes += len(chunk)
                # Without a sync, a power cut could lose both the old file and the new one.
                if old_mode is not None:
                    file.flush()
                    os.fsync(file.fileno())
        _replaced_mode(batch, local)  # The name may have been taken meanwhile.
        temporary.replace(local)
    finally:
        temporary.unlink(missing_ok=True)


def _replaced_mode(batch: Batch, path: Path) -> int | None:
    """Returns the mode of the file that has this name, or None. Raises if it must not be replaced."""
    try:
        status = path.lstat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode):
        raise Skipped(f"{path} is in the way, as it is not a regular file.")
    if not batch.replace:
        raise Exists(path)
    return status.st_mode & 0o777
