"""Live reads for what the caches cannot say: Events, Nodes, a session's past, and a brand-new Pod or lock."""

import asyncio
import time

from vdi_operator.api.meta import Key
from vdi_operator.api.names import STORE_LABEL
from vdi_operator.api.resources import LOCKS, NODES, PODS, SESSIONS
from vdi_operator.api.session import Session
from vdi_operator.kube.client import Client, path_of
from vdi_operator.kube.errors import ApiError, KubeError
from vdi_operator.kube.events import Warnings
from vdi_operator.kube.history import recent_versions
from vdi_operator.session.caches import Caches, is_watched
from vdi_operator.session.steps import FindResume, FindStore, Lookup, ReadWarning
from vdi_operator.workload.child import name_of_children


async def read_pod_live(client: Client, caches: Caches, session: Session) -> None:
    """Puts the Pod that the session may have created into the cache, without waiting for the watch to bring it."""
    body = await client.get(PODS, Key(session.meta.namespace, name_of_children(session)))
    if body and is_watched(body):
        caches.pods.put(body)


class LiveLocks:
    """Brings the cache of locks up to date. Callers that ask at about the same time share one list."""

    def __init__(self, client: Client, caches: Caches) -> None:
        self._client = client
        self._locks = caches.locks
        self._listing = asyncio.Lock()
        self._current_at = 0.0

    async def read(self) -> None:
        asked_at = time.monotonic()
        async with self._listing:
            if self._current_at <= asked_at:
                started = time.monotonic()
                async for body in self._client.list(LOCKS):
                    self._locks.put(body)
                self._current_at = started


class Lookups:
    """Makes the reads that a plan asks for, and keeps the answers for the rest of one reconcile."""

    def __init__(self, client: Client, warnings: Warnings) -> None:
        self._client = client
        self._warnings = warnings
        self.warnings: dict[str, str | None] = {}
        self.stores: dict[str, bool] = {}
        self.resumes: dict[int, bool] = {}

    async def read(self, step: Lookup) -> None:
        match step:
            case FindStore(store):
                self.stores[store] = await self._some_node_has(store)
            case FindResume(session):
                self.resumes[session.meta.generation] = await self._state_has_changed(session)
            case ReadWarning(meta, reason):
                try:
                    self.warnings[meta.uid] = await self._warnings.latest(meta, reason)
                except KubeError:
                    self.warnings[meta.uid] = None

    async def _state_has_changed(self, session: Session) -> bool:
        return any(
            body["metadata"]["generation"] > session.status.observed_generation
            and body["spec"].get("state") != session.spec.state
            for body in await recent_versions(self._client, SESSIONS, session.meta)
        )

    async def _some_node_has(self, store: str) -> bool:
        query = {"labelSelector": f"{STORE_LABEL}={store}", "limit": "1"}
        try:
            found = await self._client.call("GET", path_of(NODES), query=query)
        except ApiError as error:
            if error.code != 403:
                raise
            return True  # A missing permission is no reason to discard someone's unsaved work.
        return bool(found["items"] or found["metadata"].get("continue"))
