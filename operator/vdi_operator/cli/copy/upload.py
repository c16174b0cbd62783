"""Copies from this computer to a desktop."""

import asyncio
import functools
import os
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import aiohttp
from aiohttp.abc import AbstractStreamWriter

from vdi_operator.cli import gateway_client
from vdi_operator.cli.copy.batch import LINK_TO_FOLDER, Batch, Skipped
from vdi_operator.cli.copy.remote_path import RemotePath
from vdi_operator.cli.gateway_client import GatewayError
from vdi_operator.cli.terminal import Failure

_MIN_CHUNK_BYTES, _MAX_CHUNK_BYTES = 256 * 1024, 1024 * 1024
_DRY_RUN_FROM_BYTES = 1024 * 1024


def check_source(source: str, recursive: bool) -> bool:
    """Returns whether the source is a folder. It runs before a stopped desktop is started."""
    try:
        is_folder = stat.S_ISDIR(os.stat(source).st_mode)  # noqa: PTH116 - Path drops a trailing slash.
    except OSError as error:
        raise Failure(f"{source}: {error.strerror}.") from error
    if is_folder and not recursive:
        raise Failure(f"{source} is a folder. Pass -r to copy it.")
    return is_folder


async def add_uploads(batch: Batch, sources: Mapping[str, bool], destination: RemotePath) -> RemotePath:
    """Adds every file of the sources to the batch, and returns where they will go.

    `sources` says for each whether it is a folder.
    """
    names_a_folder = not destination.names or len(sources) > 1
    for source, is_folder in sources.items():
        name = _name_of(source)
        goes_inside = names_a_folder or (destination.ends_in_slash and not is_folder)
        target = destination
        if name and (goes_inside or await _is_folder(batch, destination)):
            target /= name
        _add_tree(batch, Path(source), target)
    return target if len(sources) == 1 else destination


def add_uploads_into(batch: Batch, sources: Mapping[str, bool], destination: RemotePath) -> RemotePath:
    """Like `add_uploads`, but only a trailing slash makes the destination a folder that the sources go into."""
    for source in sources:
        name = _name_of(source)
        target = destination / name if name and destination.ends_in_slash else destination
        _add_tree(batch, Path(source), target)
    return target if len(sources) == 1 else destination


def _name_of(source: str) -> bytes | None:
    """Returns None for a source such as "folder/.", which stands for what the folder holds."""
    name = source.replace(os.sep, "/").rstrip("/").rpartition("/")[2]
    return None if name in ("", ".", "..") else os.fsencode(name)


def _add_tree(batch: Batch, path: Path, destination: RemotePath) -> None:
    pending = [(path, destination)]
    while pending:
        local, remote = pending.pop()
        with batch.attempt(local):
            status = local.stat()
            if stat.S_ISREG(status.st_mode):
                batch.add(remote, functools.partial(_send, batch, local, remote), status.st_size)
            elif not stat.S_ISDIR(status.st_mode):
                raise Skipped("It is neither a file nor a folder.")
            elif local != path and local.is_symlink():
                raise Skipped(LINK_TO_FOLDER)
            elif children := sorted(local.iterdir(), reverse=True):
                pending += [(child, remote / os.fsencode(child.name)) for child in children]
            elif remote.names:
                batch.add(remote, functools.partial(_put, batch, f"{remote.route}/"), None)


async def _is_folder(batch: Batch, path: RemotePath) -> bool:
    """Asks by a dry run, because a template may allow uploads and no listing."""
    try:
        await _put(batch, f"{path.route}?dryRun=true&replace=true")
    except GatewayError as error:
        if error.field is None:
            raise
        return True  # If something else is wrong with the path, the upload into it says what.
    return False


async def _send(batch: Batch, local: Path, remote: RemotePath) -> None:
    try:
        file = local.open("rb", buffering=0)
    except OSError as error:
        raise Skipped(f"Cannot read {local}: {error.strerror}.") from error
    with file:
        status = os.fstat(file.fileno())
        route = f"{remote.route}?replace={batch.replace}&executable={bool(status.st_mode & stat.S_IXUSR)}"
        # A proxy may take in a whole body before it passes on the refusal.
        if status.st_size >= _DRY_RUN_FROM_BYTES:
            await _put(batch, f"{route}&dryRun=true&size={status.st_size}")
        body = _FileBody(file, status.st_size, batch)
        try:
            await _put(batch, route, body)
        except Failure as error:
            if body.read_error:
                raise Skipped(f"Cannot read {local}: {body.read_error}.") from error
            raise


async def _put(batch: Batch, route: str, body: aiohttp.Payload | None = None) -> None:
    async with batch.gateway.request("PUT", route, data=body):
        pass


class _FileBody(aiohttp.Payload):
    """Sends exactly `size` bytes or fails. It starts anew each time, as aiohttp may repeat a request."""

    def __init__(self, file: BinaryIO, size: int, batch: Batch) -> None:
        super().__init__(file, content_type="application/octet-stream")
        self.read_error: str | None = None
        self._size = self._length = size
        self._batch = batch

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        raise TypeError("A file is not text.")

    async def write(self, writer: AbstractStreamWriter) -> None:
        self._value.seek(0)
        left = self._length
        # Large chunks take less CPU, but a slow link must still take each one before the timeout.
        step = min(max(left // 100, _MIN_CHUNK_BYTES), _MAX_CHUNK_BYTES)
        while left:
            chunk = self._read(min(left, step))
            # aiohttp's read timeout starts only once the body is sent.
            async with asyncio.timeout(gateway_client.SILENCE_SECONDS):
                await writer.write(chunk)
            left -= len(chunk)
            self._batch.moved_bytes += len(chunk)

    def _read(self, size: int) -> bytes:
        try:
            chunk: bytes = self._value.read(size)
            if not chunk:
                raise OSError(0, "It became shorter meanwhile")
        except OSError as error:
            self.read_error = error.strerror
            raise
        return chunk
