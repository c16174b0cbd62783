"""One watch request, as a stream of events."""

import contextlib
from collections.abc import AsyncIterator, Mapping

import aiohttp
from pydantic_core import from_json

from vdi_operator.api.meta import Json
from vdi_operator.kube.client import CONNECT_SECONDS, api_error
from vdi_operator.kube.errors import KubeError, Unreachable

OVERDUE_SECONDS = 3
"""How long after its timeout a silent watch is taken to hang."""


@contextlib.asynccontextmanager
async def watch(
    session: aiohttp.ClientSession, url: str, query: Mapping[str, str], seconds: int
) -> AsyncIterator[AsyncIterator[Json]]:
    """Enters once the server has accepted the watch. The events end when the server ends it, after `seconds`."""
    params = {**query, "watch": "true", "timeoutSeconds": str(seconds)}
    timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=seconds + OVERDUE_SECONDS)
    try:
        async with session.get(url, params=params, timeout=timeout) as response:
            if not response.ok:
                raise api_error(response.status, response.headers, await response.read())
            yield _events(response)
    except (aiohttp.ClientError, OSError) as error:
        raise Unreachable(str(error) or "The server did not answer in time.") from error


async def _events(response: aiohttp.ClientResponse) -> AsyncIterator[Json]:
    async for line in lines_of(response.content):
        try:
            event = from_json(line)
        except ValueError as error:
            raise KubeError(f"The server sent an event that is not JSON: {error}") from error
        yield event


async def lines_of(body: aiohttp.StreamReader) -> AsyncIterator[bytes]:
    """aiohttp's own line reader refuses a line as long as a large object."""
    unfinished = b""
    async for chunk in body.iter_any():
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        for line in filter(None, lines):
            yield line
