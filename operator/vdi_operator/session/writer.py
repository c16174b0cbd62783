"""Writes a session's children during one reconcile, and keeps the replies and errors for the next snapshot."""

import asyncio
from collections.abc import Sequence
from typing import Any

from vdi_operator.api.meta import Json, Key, Meta, Resource
from vdi_operator.api.resources import PODS
from vdi_operator.kube.apply import apply_write, is_conflict
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import ApiError, Unreachable
from vdi_operator.kube.retries import Blocker
from vdi_operator.kube.writes import Create, Delete, MergeMetadata, Patch, Write
from vdi_operator.session.caches import Caches, is_watched
from vdi_operator.workload.secret import Secret
from vdi_operator.workload.write_errors import blocker_in


class StaleSnapshot(Exception):
    """A write failed because the snapshot was out of date. The object has been read again, so plan again."""


class ChildWriter:
    def __init__(self, client: Client, caches: Caches) -> None:
        self._client = client
        self._caches = {cache.resource: cache for cache in caches.children}
        # Secrets, and objects that lack the operator's label, are kept only for this reconcile. No watch covers
        # them, so nothing would ever update or evict them in a cache.
        self._unwatched: dict[Resource, Any] = {}
        self._created_uids: set[str] = set()
        self.errors: dict[Resource, ApiError] = {}
        """For each kind, the error with which the API server refused a write."""
        self._blockers: dict[str, Blocker] = {}

    @property
    def blocker(self) -> Blocker | None:
        """What is behind one of the errors. The choice does not depend on which reply came first."""
        return self._blockers[min(self._blockers)] if self._blockers else None

    def get(self, resource: Resource, key: Key) -> Any:
        cached = self._caches[resource].get(key) if resource in self._caches else None
        return cached or self._unwatched.get(resource)

    async def write(self, step: Write, *, read_before_create: bool) -> None:
        """Sends one write. `read_before_create` spends a read to avoid creating an object that already exists."""
        if isinstance(step, Create) and read_before_create and await self._read_live(step.resource, step.key):
            return
        try:
            await self._send(step)
        except Unreachable:
            self._record_error(step, ApiError(504, "Timeout", "no answer came; a webhook may be hanging"))
        except ApiError as error:
            if is_conflict(error, step):
                await self._read_live(step.resource, step.key)
                raise StaleSnapshot from error
            self._record_error(step, error)

    async def create_together(self, steps: Sequence[Create], *, read_before_create: bool) -> None:
        """Lets every write end before it raises, so that none is still under way when the next plan is made."""
        writes = (self.write(step, read_before_create=read_before_create) for step in steps)
        for outcome in await asyncio.gather(*writes, return_exceptions=True):
            if outcome:
                raise outcome

    def _record_error(self, step: Write, error: ApiError) -> None:
        self.errors[step.resource] = error
        self._blockers[step.resource.kind] = blocker_in(error, step)

    async def _send(self, step: Write) -> None:
        # Deleting what this reconcile has just created means that a webhook changed it. Pods are exempt, because
        # a session can be suspended right after its Pod was created.
        if isinstance(step, Delete) and step.meta.uid in self._created_uids and step.resource is not PODS:
            raise _undone_by_webhook()
        reply = await apply_write(self._client, step)
        metadata = reply.get("metadata", {})
        if isinstance(step, Create):
            self._created_uids.add(metadata["uid"])
        if isinstance(step, Patch | MergeMetadata) and int(metadata["resourceVersion"]) == step.meta.version:
            raise _undone_by_webhook()
        is_terminating = metadata.get("finalizers") or metadata.get("deletionGracePeriodSeconds")
        if isinstance(step, Delete) and not is_terminating:
            self._forget(step.resource, step.meta, int(metadata.get("resourceVersion") or step.meta.version))
        else:
            self._remember(step.resource, reply)

    async def _read_live(self, resource: Resource, key: Key) -> bool:
        """Replaces what is known about the object by a live read, and returns whether it exists."""
        known = self.get(resource, key)
        body = await self._client.get(resource, key)
        if known and not (body and is_watched(body)):
            self._forget(resource, known.meta, known.meta.version)
        if body:
            self._remember(resource, body)
        return body is not None

    def _remember(self, resource: Resource, body: Json) -> None:
        cache = self._caches.get(resource)
        if cache is not None and is_watched(body):
            self._unwatched.pop(resource, None)
            cache.put(body, notify=False)
        else:
            self._unwatched[resource] = Secret.read(body) if cache is None else cache.read(body)

    def _forget(self, resource: Resource, meta: Meta, version: int) -> None:
        self._unwatched.pop(resource, None)
        if resource in self._caches:
            self._caches[resource].evict(meta.key, meta.uid, version, notify=False)


def _undone_by_webhook() -> ApiError:
    """Treats an undone write as a refused one, so that it is retried with a backoff and not in a tight loop."""
    return ApiError(403, "Undone", "something in the cluster, such as a webhook, undoes what is written")
