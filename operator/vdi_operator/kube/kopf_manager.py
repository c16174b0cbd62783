"""The operator's manager: kopf watches the operator's own kinds, and plain informers watch their children.

kopf's handlers only feed caches. They write nothing and set no finalizer, because the reconcilers do all writing.

kopf lacks three things that a cache needs. It does not say when its first list is complete, nor what was deleted
while a watch was broken, nor that a watch keeps failing. It also spends a task on each object that it lists, which
takes half a minute at 10,000 sessions. So this module gives kopf an HTTP session that observes kopf's requests:

- A list is narrowed to match nothing, so it only tells kopf which resourceVersion to watch from. A `KopfInformer`
  then makes the real list. That one is the later of the two, so no change falls between it and kopf's watch.
- Each accepted request is recorded, so that the liveness probe notices when there are none.
- A watch's events pass through `echoes.py`, which leaves out what the cache already has.

This is the only module that imports kopf. tests/integration/replicas/test_kopf_contract.py has a test for each thing
that it assumes of kopf. Run those first when you upgrade kopf.
"""

import asyncio
import itertools
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import kopf

from vdi_operator.kube.cache import Cache
from vdi_operator.kube.client import CONNECT_SECONDS, REQUEST_SECONDS, Client
from vdi_operator.kube.echoes import WithoutEchoes
from vdi_operator.kube.informer import Informer, apply_event
from vdi_operator.kube.manager import Manager
from vdi_operator.kube.watch import OVERDUE_SECONDS

MATCHES_NOTHING = "metadata.name=-"


class KopfInformer(Informer):
    """An informer that leaves the watching to kopf, and lists whenever kopf has."""

    def __init__(self, client: Client, cache: Cache[Any], namespace: str, watch_seconds: int) -> None:
        super().__init__(client, cache, namespace, watch_seconds)
        self.kopf_has_listed = asyncio.Event()

    async def run(self, session: aiohttp.ClientSession) -> None:
        while True:
            await self.kopf_has_listed.wait()
            self.kopf_has_listed.clear()
            await self.list_until_done()


class KopfManager(Manager):
    """kopf watches the kinds in the API group `own_group`. Their caches must have no selectors."""

    def __init__(
        self, client: Client, caches: Sequence[Cache[Any]], watch_seconds: int, own_group: str
    ) -> None:
        super().__init__(client, caches, watch_seconds)
        self._own_caches = [cache for cache in caches if cache.resource.group == own_group]
        self._by_path: dict[str, KopfInformer] = {}

    def _new_informer(self, cache: Cache[Any], namespace: str) -> Informer:
        if cache not in self._own_caches:
            return super()._new_informer(cache, namespace)
        informer = KopfInformer(self._client, cache, namespace, self._watch_seconds)
        self._by_path[informer.path] = informer
        return informer

    async def _start_framework(self, namespaces: Sequence[str]) -> list[asyncio.Task[Any]]:
        registry = kopf.OperatorRegistry()
        # kopf's own logins know no exec plugins, and lose to pykube wherever that is installed.
        kopf.on.login(registry=registry)(self._log_in)
        for cache in self._own_caches:
            _feed(cache, registry)
        tasks = await kopf.spawn_tasks(
            registry=registry,
            settings=kopf_settings(self._watch_seconds),
            clusterwide=not namespaces,
            namespaces=namespaces,
        )
        return list(tasks)

    async def _log_in(self, **_: Any) -> kopf.AiohttpSession:
        login = self._client.login
        return kopf.AiohttpSession(server=login.server, aiohttp_session=login.new_session(self._observe))

    async def _observe(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        # The server's address may have a path of its own, as it does behind Rancher.
        path = request.url.path.removeprefix(urlsplit(self._client.login.server).path.rstrip("/"))
        if (informer := self._by_path.get(path)) is None:
            return await send(request)
        if is_list := "watch" not in request.url.query:
            # Only with a namespace does the server look the name up. Otherwise it reads every object to compare.
            in_one_namespace = ",metadata.namespace=default" if informer.cache.resource.namespaced else ""
            request.url = request.url.update_query(fieldSelector=MATCHES_NOTHING + in_one_namespace)
        response = await send(request)
        if response.ok:
            informer.record_answer()
            if is_list:
                informer.kopf_has_listed.set()
            else:
                response.content = WithoutEchoes(response.content, informer.cache)  # type: ignore[assignment]
        else:
            informer.record_failure(response.status)
        if response.status == 404:
            # On a 404, kopf ends one watch and abandons the others, which then block the exit. It retries this
            # error instead, until the manager has found that the CRD is gone.
            response.close()
            raise aiohttp.ClientConnectionError(f"The server does not serve {informer.path}.")
        return response


def _feed(cache: Cache[Any], registry: kopf.OperatorRegistry) -> None:
    async def on_event(event: kopf.RawEvent, **_: Any) -> None:
        apply_event(cache, event["type"], event["object"])

    resource = cache.resource
    kopf.on.event(resource.group, resource.version, resource.plural, id=resource.plural, registry=registry)(
        on_event
    )


class _NoDiffs(kopf.DiffBaseStorage):
    """Stops kopf from copying every object at every event, for a diff that no handler of ours reads."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


def kopf_settings(watch_seconds: int) -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.peering.standalone = True  # kopf's peering pauses equal replicas. We elect one with a Lease.
    settings.scanning.disabled = True  # Scanning would need permissions on CRDs and namespaces.
    settings.posting.enabled = False  # The reconcilers write their own Events.
    settings.persistence.diffbase_storage = _NoDiffs()
    # The server ends each watch on time, so a longer silence means that the connection hangs.
    settings.watching.server_timeout = watch_seconds
    settings.watching.inactivity_timeout = watch_seconds + OVERDUE_SECONDS
    settings.watching.connect_timeout = CONNECT_SECONDS
    settings.queueing.idle_timeout = 0.2  # kopf keeps a task and a queue for each changed object this long.
    settings.queueing.exit_timeout = 0.1
    settings.networking.request_timeout = REQUEST_SECONDS
    settings.networking.error_backoffs = itertools.repeat(1)  # Retry for ever, to outlast any outage.
    return settings
