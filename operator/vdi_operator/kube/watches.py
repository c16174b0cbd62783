"""kopf runs every watch. Its handlers only feed caches: they write nothing and set no finalizer.

kopf would also spend a task on each object that it lists, half a minute in all at 10,000 sessions. So its lists
are narrowed to nothing, and only tell it where to watch from. The sweep that follows each brings the objects.
"""

import asyncio
import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any

import aiohttp
import kopf

from vdi_operator.api.meta import Key
from vdi_operator.kube.cache import Cache
from vdi_operator.kube.login import Login

_NOTHING = "metadata.name=-"


class Watches:
    def __init__(
        self, login: Login, caches: Sequence[Cache[Any]], watch_seconds: int, on_list: Callable[[], None]
    ) -> None:
        self._login = login
        self._on_list = on_list
        self._listed: set[str] = set()
        self._one_more_listed = asyncio.Event()
        self._answered: dict[str, float] = {}
        self._resources = {cache.resource.plural: cache.resource for cache in caches}
        self._fields = {cache.resource.plural: cache.fields for cache in caches}
        self.registry = kopf.OperatorRegistry()
        self.settings = _settings(watch_seconds)
        self._patience = 2 * watch_seconds + 5
        # kopf's own logins know no exec plugins, and lose to pykube wherever that is installed.
        kopf.on.login(registry=self.registry)(self._log_in)
        for cache in caches:
            self._watch(cache)

    async def until_begun(self, namespaces: Sequence[str]) -> None:
        """A list that starts after this leaves no gap before any watch."""
        while len(self._listed) < sum(len(one.scopes(namespaces)) for one in self._resources.values()):
            self._one_more_listed.clear()
            await self._one_more_listed.wait()

    def longest_silence_seconds(self) -> float:
        """Since the watch that has gone longest without it was last accepted."""
        return time.monotonic() - min(self._answered.values()) if self._answered else 0.0

    def stuck(self) -> str | None:
        if (silence := self.longest_silence_seconds()) <= self._patience:
            return None
        return f"The watch of {min(self._answered, key=self._answered.__getitem__)} has failed for {silence:.0f} s."

    def _watch(self, cache: Cache[Any]) -> None:
        resource = cache.resource
        kind = (resource.group, resource.version, resource.plural)
        if cache.selector:
            self.settings.watching.label_selectors[kind] = cache.selector

        async def remember(event: kopf.RawEvent, **_: Any) -> None:
            body: Any = event["object"]
            if event["type"] == "DELETED":
                metadata = body["metadata"]
                key = Key(metadata.get("namespace", ""), metadata["name"])
                cache.evict(key, metadata["uid"], int(metadata["resourceVersion"]))
            else:
                cache.put(body)

        kopf.on.event(*kind, id=resource.plural, registry=self.registry)(remember)

    async def _log_in(self, **_: Any) -> kopf.AiohttpSession:
        return kopf.AiohttpSession(
            server=self._login.server, aiohttp_session=self._login.new_session(self._observe)
        )

    async def _observe(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """kopf tells no handler that a watch broke or is denied, but its requests show both."""
        path = request.url.path
        if request.url.name not in self._resources:
            return await send(request)
        self._answered.setdefault(path, time.monotonic())
        if is_list := "watch" not in request.url.query:
            request.url = request.url.update_query(fieldSelector=_NOTHING)
        elif fields := self._fields[request.url.name]:
            request.url = request.url.update_query(fieldSelector=fields)
        response = await send(request)
        if response.ok:
            self._answered[path] = time.monotonic()
        if response.ok and is_list:
            self._listed.add(path)
            self._one_more_listed.set()
            self._on_list()
        return response


class _NoDiffs(kopf.DiffBaseStorage):
    """kopf would copy every object at every event, for a diff that no handler of ours reads."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


def _settings(watch_seconds: int) -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.peering.standalone = True  # Peering pauses equal replicas. A Lease elects one.
    settings.scanning.disabled = True  # It would need rights on CRDs and namespaces.
    settings.posting.enabled = False
    settings.persistence.diffbase_storage = _NoDiffs()
    # The server ends each watch on time, so a longer silence means that the connection hangs.
    settings.watching.server_timeout = watch_seconds
    settings.watching.inactivity_timeout = watch_seconds + 3
    settings.watching.connect_timeout = 5
    settings.queueing.idle_timeout = 0.2  # It keeps a task and a queue for each object this long.
    settings.queueing.exit_timeout = 0.1
    settings.networking.request_timeout = 30
    settings.networking.error_backoffs = itertools.repeat(1)  # Outlast any outage.
    return settings
