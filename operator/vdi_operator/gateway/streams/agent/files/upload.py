"""Relays a request's body to the agent, which stores it whole or not at all."""

import asyncio
from collections.abc import AsyncIterator

from aiohttp import AsyncIterablePayload
from aiohttp.abc import AbstractStreamWriter
from pydantic import Field

from vdi_operator.api.fields import Model
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.streams.agent.client import Agent, Refusals
from vdi_operator.gateway.streams.agent.files.transfer import Transfer

# A client that has vanished would otherwise hold its part of a file, and the room for it, for hours.
_SILENCE_SECONDS = 120


class UploadOptions(Model):
    replace: bool = Field(False, description="Replace a file of this name. It keeps its mode.")
    executable: bool = Field(False, description="Make a new file executable.")
    dry_run: bool = Field(False, description="Store nothing, and answer as the upload would be answered.")
    size: int = Field(0, ge=0, lt=2**63, description="With `dryRun`, the size of the file in bytes.")


class _Body(AsyncIterablePayload):
    """A stream that may know its length, which saves the copying that chunked encoding takes."""

    def __init__(self, chunks: AsyncIterator[bytes], size: int | None) -> None:
        super().__init__(chunks)
        self._size = size

    async def write_with_length(self, writer: AbstractStreamWriter, content_length: int | None) -> None:
        # aiohttp holds the headers back for the first chunk, and the agent could not refuse before the body.
        writer.send_headers()
        await super().write_with_length(writer, content_length)


async def relay_upload(transfer: Transfer, agent: Agent, options: UploadOptions, refusals: Refusals) -> None:
    request, is_folder = transfer.request, transfer.path.ends_in_slash
    if "Content-Range" in request.headers:
        raise HttpError(400, "A file is uploaded in one request. Leave out Content-Range.")
    if is_folder and (request.content_length or "Transfer-Encoding" in request.headers):
        raise HttpError(422, "A path that ends in a slash makes a folder, and takes no body.", "path")
    if is_folder and options.dry_run:
        raise HttpError(422, "Only the upload of a file has a dry run.", "dryRun")
    size = options.size if options.dry_run else request.content_length
    flags = [name for name, value in (options.to_json() | {"folder": is_folder}).items() if value is True]
    target = f"{transfer.path.at_agent}?{'&'.join([*flags, f'size={size or 0}'])}"
    if options.dry_run:
        transfer.event = "check-upload"
    transfer.details |= {"size": size, "replace": options.replace or None, "folder": is_folder or None}

    broke_off = False

    async def chunks() -> AsyncIterator[bytes]:
        nonlocal broke_off
        while not request.content.at_eof():
            try:
                async with asyncio.timeout(_SILENCE_SECONDS):
                    chunk = await request.content.readany()
            except Exception:
                broke_off = True
                raise
            if chunk:
                transfer.count(len(chunk))
                yield chunk

    async def exchange() -> None:
        body = _Body(chunks(), size) if request.body_exists and not options.dry_run else None
        try:
            async with agent.request("POST", target, refusals, body):
                transfer.count(0)
        except HttpError as error:
            if broke_off:
                raise HttpError(400, "The upload broke off, and nothing was stored.") from error
            raise

    await transfer.run(exchange)
