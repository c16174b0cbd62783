"""Keeps the echoes of the operator's own writes away from kopf.

The reply to a write goes straight into the cache, and the watch then brings the same state again. Two of a new
session's three events are such echoes. kopf would spend a task, three loggers and a pass through its handlers on
each, which is a tenth of the operator's CPU. So each becomes a bookmark, which only moves kopf's resourceVersion on.
"""

from collections.abc import AsyncIterator
from typing import Any

import aiohttp
from pydantic_core import from_json, to_json

from vdi_operator.kube.cache import Cache
from vdi_operator.kube.watch import lines_of


class WithoutEchoes:
    """Takes the place of the body of a watch's response."""

    def __init__(self, body: aiohttp.StreamReader, cache: Cache[Any]) -> None:
        self._body = body
        self._cache = cache

    def __getattr__(self, name: str) -> object:
        return getattr(self._body, name)

    async def iter_chunked(self, _size: int) -> AsyncIterator[bytes]:
        async for line in lines_of(self._body):
            yield (self._bookmark_for(line) or line) + b"\n"

    def _bookmark_for(self, line: bytes) -> bytes | None:
        event = from_json(line)
        if event["type"] not in ("ADDED", "MODIFIED") or self._cache.is_news(event["object"]["metadata"]):
            return None
        metadata = {"resourceVersion": event["object"]["metadata"]["resourceVersion"]}
        return to_json({"type": "BOOKMARK", "object": {"metadata": metadata}})
