"""Keeps one cache in step with the API server, as client-go's informers do.

An informer lists its kind once, and then watches from the list's resourceVersion, so that no change falls between
the two. Each event moves that version on. So does each bookmark, which the server sends to keep the version of a
quiet kind recent. When a watch ends or breaks, the next one resumes from the last version, and nothing is lost.

Only when the server can no longer resume from there (410 Gone) does the informer list again. That list also reveals
what was deleted in the meantime, so there is no periodic list.

A connection can hang without breaking. The informer therefore asks the server to end each watch after
`watch_seconds`, and gives up on one that stays silent for longer. Failures are retried for ever, with a backoff.
`silence_seconds` says how long they have lasted, and the liveness probe reports it.
"""

import asyncio
import logging
import math
import random
import time
from collections.abc import Mapping
from typing import Any

import aiohttp

from vdi_operator.api.meta import Json, Key
from vdi_operator.api.resources import GROUP
from vdi_operator.kube.cache import Cache
from vdi_operator.kube.client import Client, has_timed_out, path_of, requested_delay
from vdi_operator.kube.errors import ApiError, EtcdRestored, KubeError
from vdi_operator.kube.watch import watch

log = logging.getLogger(__name__)

_FIRST_BACKOFF_SECONDS = 0.1
_LONGEST_BACKOFF_SECONDS = 2.0
# The API server takes 0.1 s to send an object with 10,000 annotations, and any user can make a session like that. A
# page of those must arrive before the liveness probe gives up.
_PAGE_SIZE_OF_OWN_KINDS = 100
_PAGE_SIZE_AFTER_TIMEOUT = 20


class CannotResume(KubeError):
    """The server cannot continue a watch from its resourceVersion, so the informer must list again."""


class Backoff:
    """Pauses that double. They are partly random, so that replicas do not all retry at the same instant."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._seconds = _FIRST_BACKOFF_SECONDS

    async def wait(self, error: KubeError) -> None:
        """Waits longer if the server has asked for that with Retry-After."""
        await asyncio.sleep(max(self._seconds * random.uniform(0.5, 1), requested_delay(error)))
        self._seconds = min(2 * self._seconds, _LONGEST_BACKOFF_SECONDS)


class Informer:
    """Fills `cache` with the objects of one namespace, or of the whole cluster if `namespace` is empty."""

    def __init__(self, client: Client, cache: Cache[Any], namespace: str, watch_seconds: int) -> None:
        self.cache = cache
        self.path = path_of(cache.resource, namespace)
        self.synced = asyncio.Event()
        """Set once the cache holds the first list."""
        self.version = 0
        """The resourceVersion of the last list or event."""
        self.failed_at = -math.inf
        """When a request last failed. The manager then checks whether etcd was restored."""
        self.not_found_in_a_row = 0
        self._client = client
        self._namespace = namespace
        self._watch_seconds = watch_seconds
        self._selectors = {"labelSelector": cache.selector, "fieldSelector": cache.fields}
        self._answered_at = time.monotonic()

    def silence_seconds(self) -> float:
        """The time since the server last accepted a watch or answered a list."""
        return time.monotonic() - self._answered_at

    def is_failing(self) -> bool:
        """True from a failed request until the server next accepts one."""
        return self.failed_at > self._answered_at

    def record_answer(self) -> None:
        self._answered_at, self.not_found_in_a_row = time.monotonic(), 0

    def record_failure(self, status_code: int | None) -> None:
        self.failed_at = time.monotonic()
        self.not_found_in_a_row = self.not_found_in_a_row + 1 if status_code == 404 else 0

    async def run(self, session: aiohttp.ClientSession) -> None:
        """Runs until it is cancelled. `session` carries the watches."""
        backoff = Backoff()
        while True:
            await self.list_until_done()
            await self._watch_until_expired(session, backoff)

    async def list_until_done(self) -> None:
        """Brings the cache up to date with a list, and tries again for as long as that fails."""
        backoff = Backoff()
        page_size = _PAGE_SIZE_OF_OWN_KINDS if self.cache.resource.group == GROUP else None
        while True:
            try:
                await self._list(page_size)
            except EtcdRestored:
                raise
            except KubeError as error:
                self.record_failure(error.code if isinstance(error, ApiError) else None)
                page_size = _PAGE_SIZE_AFTER_TIMEOUT if has_timed_out(error) else page_size
                log.warning("Cannot list %s; will try again: %s", self.path, error)
                await backoff.wait(error)
            else:
                self.synced.set()
                return

    async def _list(self, page_size: int | None) -> None:
        cache, listed, expected = self.cache, set(), self.cache.oldest_listable_versions()
        cache.begin_list(self._namespace)
        pages = self._client.pages(
            cache.resource, self._namespace, labels=cache.selector, fields=cache.fields, size=page_size
        )
        async for page in pages:
            self.record_answer()
            for body in page.get("items") or ():
                metadata = body["metadata"]
                # A restore that raises the resourceVersion, as etcd's --bump-revision does, shows only here.
                if int(metadata["resourceVersion"]) < expected.get(metadata["uid"], 0):
                    raise EtcdRestored(
                        f'{cache.resource.kind} "{metadata["name"]}" is back at an earlier version'
                    )
                listed.add(metadata["uid"])
                cache.put(body)
            self.version = int(page["metadata"]["resourceVersion"])
        cache.end_list(self._namespace, listed, self.version)

    async def fetch_current_version(self) -> int:
        """The server's newest resourceVersion. A selector would make the server search for its one object."""
        page = await self._client.call("GET", self.path, query={"limit": "1"})
        return int(page["metadata"]["resourceVersion"])

    async def _watch_until_expired(self, session: aiohttp.ClientSession, backoff: Backoff) -> None:
        while True:
            started = time.monotonic()
            try:
                await self._watch(session)
            except KubeError as error:
                self.record_failure(error.code if isinstance(error, ApiError) else None)
                if time.monotonic() - started > _LONGEST_BACKOFF_SECONDS:
                    backoff.reset()
                expired = isinstance(error, CannotResume)
                level = logging.DEBUG if expired else logging.WARNING
                log.log(level, "The watch of %s failed; will try again: %s", self.path, error)
                await backoff.wait(error)
                if expired:
                    return
            else:
                backoff.reset()
                # A server that is shutting down ends each watch at once, which must not become a busy loop.
                await asyncio.sleep(started + _FIRST_BACKOFF_SECONDS - time.monotonic())

    async def _watch(self, session: aiohttp.ClientSession) -> None:
        """Applies the events of one watch request, and returns when the server ends it."""
        query = {name: value for name, value in self._selectors.items() if value} | {
            "allowWatchBookmarks": "true",
            "resourceVersion": str(self.version),
        }
        try:
            async with watch(
                session, self._client.login.server + self.path, query, self._watch_seconds
            ) as events:
                self.record_answer()
                async for event in events:
                    self._apply(event)
        except ApiError as error:
            if error.code == 410:
                raise CannotResume(str(error)) from error
            raise

    def _apply(self, event: Json) -> None:
        body = event["object"]
        if event["type"] == "ERROR":  # Nearly always 410 Gone. A new list is a safe answer to any other too.
            raise CannotResume(body.get("message", ""))
        apply_event(self.cache, event["type"], body)
        self.version = int(body["metadata"]["resourceVersion"])


def apply_event(cache: Cache[Any], event_type: str | None, body: Mapping[str, Any]) -> None:
    """Stores or evicts the object of one watch event. A bookmark holds no object."""
    if event_type == "DELETED":
        metadata = body["metadata"]
        key = Key(metadata.get("namespace", ""), metadata["name"])
        cache.evict(key, metadata["uid"], int(metadata["resourceVersion"]))
    elif event_type != "BOOKMARK":
        cache.put(body)
