"""A page of a folder's listing. The gateway rebuilds it from the agent's, which it bounds and validates."""

import asyncio
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal
from urllib.parse import quote, unquote_to_bytes

import aiohttp
from pydantic import AfterValidator, Field

from vdi_operator.api.fields import Model
from vdi_operator.gateway.errors import HttpError

_MAX_BYTES = 1024 * 1024
_READ_SECONDS = 15
_EPOCH = datetime.fromtimestamp(0, UTC)
_LAST_SECOND = 253_402_214_400  # A file's time can be any number, and a date ends with the year 9999.

Cursor = Annotated[str, Field(max_length=2049, pattern=r"^[df]([0-9a-f]{2})+$")]
_Kind = Literal["File", "Folder", "Other"]
_Count = Annotated[int, Field(ge=0, lt=2**63)]


class FileEntry(Model):
    name: str = Field(description="The name to show. Bytes that are not UTF-8 are replaced.")
    segment: str = Field(description="The name's bytes, percent-encoded for use in a URL.")
    type: _Kind = Field(description="A link has its target's type, if that is in the home.")
    size: int
    modified: datetime
    link: bool


class FileList(Model):
    entries: list[FileEntry]
    total: int
    next: str | None = Field(description="The value of `after` that gets the next page.")


def _one_name(segment: str) -> str:
    name = unquote_to_bytes(segment)
    if name in (b"", b".", b"..") or b"/" in name or b"\0" in name:
        raise ValueError("not a file's name")
    return quote(name, safe="")


class _AgentEntry(Model):
    segment: Annotated[str, Field(max_length=3 * 1024), AfterValidator(_one_name)]
    type: _Kind
    size: _Count
    modified: int
    link: bool


class _AgentList(Model):
    entries: list[_AgentEntry] = Field(max_length=1000)
    total: _Count
    next: Cursor | None


async def read_listing(answer: aiohttp.ClientResponse) -> FileList:
    if answer.content_length is None or answer.content_length > _MAX_BYTES:
        raise HttpError(502, "The desktop agent sent a listing that is too long.")
    async with asyncio.timeout(_READ_SECONDS):
        page = _AgentList.model_validate_json(await answer.read())
    entries = [
        FileEntry(
            name=unquote_to_bytes(entry.segment).decode(errors="replace"),
            segment=entry.segment,
            type=entry.type,
            size=entry.size,
            modified=_EPOCH + timedelta(seconds=min(max(entry.modified, 0), _LAST_SECOND)),
            link=entry.link,
        )
        for entry in page.entries
    ]
    return FileList(entries=entries, total=page.total, next=page.next)
