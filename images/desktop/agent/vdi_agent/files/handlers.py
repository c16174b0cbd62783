"""The file routes. They refuse with the codes that the gateway has words for."""

import asyncio
import contextlib
import errno
import functools
import logging
import os
import stat
from collections.abc import AsyncIterator, Generator
from urllib.parse import unquote_to_bytes

from aiohttp import web

from vdi_agent.errors import ApiError
from vdi_agent.files.disk_thread import DiskThread
from vdi_agent.files.download import file_chunks, zip_chunks
from vdi_agent.files.home import Names, make_folder, names_in, opened
from vdi_agent.files.leftovers import remove_leftovers
from vdi_agent.files.listing import list_page
from vdi_agent.files.upload import Upload

log = logging.getLogger(__name__)
routes = web.RouteTableDef()

_ROUTE = "/files/{path:(?s:.*)}"
_BATCH_BYTES = 1024 * 1024
_CODES = {
    errno.ENOENT: "missing",
    errno.EEXIST: "exists",
    errno.ENOTDIR: "not_a_folder",
    errno.EISDIR: "not_a_file",
    errno.EACCES: "denied",
    errno.EPERM: "denied",
    errno.EROFS: "denied",
    errno.ELOOP: "link_loop",
    errno.ENAMETOOLONG: "bad_name",
    errno.EILSEQ: "bad_name",
    errno.ENOSPC: "full",
    errno.EDQUOT: "full",
    errno.EFBIG: "too_large",
}


@routes.get(_ROUTE)
async def download(request: web.Request) -> web.StreamResponse:
    path = _path(request)
    async with _disk() as disk:
        descriptor = await disk.enter(opened(path))
        status = await disk.run(os.fstat, descriptor)
        is_folder, as_zip = stat.S_ISDIR(status.st_mode), request.query.get("format") == "zip"
        if is_folder and not as_zip:
            after, contains = request.query.get("after", ""), request.query.get("contains", "")
            return web.json_response(await disk.run(list_page, descriptor, path, after, contains))
        response = web.StreamResponse()
        if is_folder:
            return await _send(request, response, disk, zip_chunks(path))
        if as_zip:
            raise ApiError("not_a_folder")
        response.content_length = status.st_size
        if status.st_mode & stat.S_IXUSR:
            response.headers["X-Executable"] = "true"
        return await _send(request, response, disk, file_chunks(descriptor, status.st_size))


# An HTTP client may repeat a PUT whose connection broke, with only what is left of a streamed body.
@routes.post(_ROUTE)
async def upload(request: web.Request) -> web.Response:
    path, query = _path(request), request.query
    async with _disk() as disk:
        if "folder" in query:
            await disk.run(make_folder, path)
            return web.Response(status=201)
        file = Upload(path, replace="replace" in query, executable="executable" in query)
        await disk.enter(file.started(int(query.get("size", "0"))))
        if "dryRun" not in query:
            await _receive(request, disk, file)
            await disk.run(file.finish)
    return web.Response(status=201)


def _path(request: web.Request) -> Names:
    return names_in(unquote_to_bytes(request.rel_url.raw_path.removeprefix("/files/")))


@functools.cache
def _leftovers_removed() -> asyncio.Future[None]:
    return asyncio.get_running_loop().run_in_executor(None, remove_leftovers)


@contextlib.asynccontextmanager
async def _disk() -> AsyncIterator[DiskThread]:
    await asyncio.shield(_leftovers_removed())
    try:
        async with DiskThread() as disk:
            yield disk
    except OSError as error:
        if error.errno not in _CODES and not isinstance(error, ConnectionError):
            log.warning("A file transfer failed: %s", error)
        raise ApiError(_CODES.get(error.errno or 0, "disk_error")) from error


async def _send(
    request: web.Request, response: web.StreamResponse, disk: DiskThread, chunks: Generator[bytes, None, None]
) -> web.StreamResponse:
    if request.method == "HEAD":
        return response
    await disk.enter(contextlib.closing(chunks))
    chunk = await disk.run(next, chunks, b"")
    await response.prepare(request)
    try:
        while chunk:
            await response.write(chunk)
            chunk = await disk.run(next, chunks, b"")
    except OSError as error:
        if not isinstance(error, ConnectionError):
            log.warning("A download failed: %s", error)
        # Ending the response in order would pass a part off as the whole.
        if request.transport:
            request.transport.abort()
    return response


async def _receive(request: web.Request, disk: DiskThread, file: Upload) -> None:
    """Raises if the body breaks off."""
    batch: list[bytes] = []
    size = 0
    async for chunk in request.content.iter_any():
        batch.append(chunk)
        if (size := size + len(chunk)) >= _BATCH_BYTES:
            await disk.run(file.write, batch)
            batch, size = [], 0
    await disk.run(file.write, batch)
