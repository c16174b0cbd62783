"""Writes a session's children, for the length of one reconcile, and remembers how that went."""

from typing import Any

from vdi_operator.api.meta import Json, Key, Meta, Resource
from vdi_operator.api.names import MANAGED_BY_LABEL, PRODUCT
from vdi_operator.api.resources import PODS
from vdi_operator.api.session import Session
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import ApiError, Unreachable
from vdi_operator.kube.writes import Create, Delete, Patch, Write
from vdi_operator.session.caches import Caches
from vdi_operator.workload.child import name_of_children
from vdi_operator.workload.secret import Secret


class Stale(Exception):
    """The snapshot was out of date. A new one will be better."""


class Children:
    def __init__(self, client: Client, caches: Caches) -> None:
        self._client = client
        self._caches = {cache.resource: cache for cache in caches.children}
        # Secrets, and objects without our label. No watch would ever take these out of a cache.
        self._unwatched: dict[Resource, Any] = {}
        self._created: set[str] = set()
        self.refusals: dict[Resource, ApiError] = {}

    def get(self, resource: Resource, key: Key) -> Any:
        cached = self._caches[resource].get(key) if resource in self._caches else None
        return cached or self._unwatched.get(resource)

    async def write(self, step: Write, *, look_first: bool) -> None:
        """`look_first` spares a create that is bound to fail, at the price of a read."""
        if isinstance(step, Create) and look_first and await self._look(step.resource, step.key):
            return
        try:
            await self._send(step)
        except Unreachable:
            self.refusals[step.resource] = ApiError(
                504, "Timeout", "no answer came; a webhook may be hanging"
            )
        except ApiError as error:
            if error.code == 409 or (error.code == 404 and not isinstance(step, Create)):
                await self._look(step.resource, step.key)
                raise Stale from error
            self.refusals[step.resource] = error

    async def _send(self, step: Write) -> None:
        match step:
            case Create(resource, body):
                created = await self._client.create(resource, body)
                self._created.add(created["metadata"]["uid"])
                self._remember(resource, created)
            case Patch(resource, meta, fields):
                patched = await self._client.set_fields(resource, meta, fields)
                if int(patched["metadata"]["resourceVersion"]) == meta.version:
                    raise _undone()
                self._remember(resource, patched)
            case Delete(resource, meta, if_unchanged):
                if meta.uid in self._created and resource is not PODS:  # A Pod may be suspended at once.
                    raise _undone()
                reply = await self._client.delete(resource, meta, if_unchanged=if_unchanged)
                left = reply.get("metadata", {})
                if left.get("finalizers") or left.get("deletionGracePeriodSeconds"):
                    self._remember(resource, reply)
                else:
                    self._forget(resource, meta, int(left.get("resourceVersion") or meta.version))

    async def _look(self, resource: Resource, key: Key) -> bool:
        known = self.get(resource, key)
        body = await self._client.get(resource, key)
        if known and not (body and _is_labelled(body)):
            self._forget(resource, known.meta, known.meta.version)
        if body:
            self._remember(resource, body)
        return body is not None

    def _remember(self, resource: Resource, body: Json) -> None:
        cache = self._caches.get(resource)
        if cache is not None and _is_labelled(body):
            self._unwatched.pop(resource, None)
            cache.put(body, notify=False)
        else:
            self._unwatched[resource] = Secret.read(body) if cache is None else cache.read(body)

    def _forget(self, resource: Resource, meta: Meta, version: int) -> None:
        self._unwatched.pop(resource, None)
        if resource in self._caches:
            self._caches[resource].evict(meta.key, meta.uid, version, notify=False)


async def look_for_pod(client: Client, caches: Caches, session: Session) -> None:
    """Ahead of the watch."""
    body = await client.get(PODS, Key(session.meta.namespace, name_of_children(session)))
    if body and _is_labelled(body):
        caches.pods.put(body)


def _is_labelled(body: Json) -> bool:
    return bool(body["metadata"].get("labels", {}).get(MANAGED_BY_LABEL) == PRODUCT)


def _undone() -> ApiError:
    """Reported as a refusal, so that a fight with a webhook goes at the pace of the backoff."""
    return ApiError(403, "Undone", "something in the cluster, such as a webhook, undoes what is written")
