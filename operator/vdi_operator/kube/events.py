"""Writes and reads Events."""

import asyncio
import logging
from datetime import UTC, datetime
from typing import NamedTuple

from vdi_operator.api.meta import Meta, Resource
from vdi_operator.api.names import PRODUCT, digest
from vdi_operator.api.resources import EVENTS
from vdi_operator.kube.client import METADATA_ONLY, Client
from vdi_operator.kube.errors import KubeError

log = logging.getLogger(__name__)

_LONGEST_REUSE_SECONDS = 20


async def record_event(
    client: Client, resource: Resource, meta: Meta, reason: str, message: str, *, warning: bool
) -> None:
    """Writes an Event about an object. A failure is only logged, because nothing depends on Events."""
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    event = {
        "metadata": {
            "namespace": meta.namespace,
            "name": f"{meta.name}.{meta.version:012x}{digest(meta.uid + reason + message, 8)}",
        },
        "involvedObject": {
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "uid": meta.uid,
            **meta.key._asdict(),
        },
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": message,
        "source": {"component": PRODUCT},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    try:
        await client.create(EVENTS, event, headers=METADATA_ONLY)
    except KubeError as error:
        log.debug("Cannot record %s on %s: %s", reason, meta.key, error)


class _Warning(NamedTuple):
    version: int
    message: str | None


_WarningsByUid = dict[str, dict[str, _Warning]]
"""For each object, its newest Warning of each reason."""


class Warnings:
    """Reads Warning Events. Only they say why a volume does not bind or mount.

    To list one object's Events, the API server reads all that the namespace has. With 1,000 slow starts, that
    would be a million. So one list serves the whole namespace, and is used for ten times as long as it took.
    """

    def __init__(self, client: Client) -> None:
        self._client = client
        self._lists: dict[str, asyncio.Task[_WarningsByUid]] = {}

    async def latest(self, meta: Meta, reason: str | None = None) -> str | None:
        """The message of the object's newest Warning, or of its newest with this reason."""
        if meta.namespace not in self._lists:
            self._lists[meta.namespace] = asyncio.create_task(self._list(meta.namespace))
        by_reason = (await asyncio.shield(self._lists[meta.namespace])).get(meta.uid, {})
        found = by_reason.get(reason) if reason else max(by_reason.values(), default=None)
        return found.message if found else None

    async def _list(self, namespace: str) -> _WarningsByUid:
        loop, found = asyncio.get_running_loop(), _WarningsByUid()
        started = loop.time()
        # A scheduling failure is in the Pod's status while it lasts. Its Event remains after it has been solved.
        fields = "type=Warning,reason!=FailedScheduling"
        try:
            async for event in self._client.list(EVENTS, namespace, fields=fields):
                by_reason = found.setdefault(event["involvedObject"].get("uid", ""), {})
                reason = event.get("reason", "")
                warning = _Warning(int(event["metadata"]["resourceVersion"]), event.get("message"))
                by_reason[reason] = max(warning, by_reason.get(reason, _Warning(0, None)))
        finally:
            loop.call_later(
                min(10 * (loop.time() - started), _LONGEST_REUSE_SECONDS), self._lists.pop, namespace
            )
        return found
