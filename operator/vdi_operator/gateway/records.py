"""The Leases through which gateway replicas tell each other of sign-outs, ended sign-ins and connections.

Each fact is one small Lease in the system namespace, which every replica watches. So a change costs the same however
many people there are, reaches all replicas at once, and outlasts a restart. The chart's admission policy lets the
gateway write only Leases whose names begin with `vdi-gateway`.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

from vdi_operator.api.leases import Kind
from vdi_operator.api.meta import Json, Key, Meta
from vdi_operator.api.names import GATEWAY_LEASE, GATEWAY_RECORD_LABEL
from vdi_operator.api.resources import LEASES
from vdi_operator.kube.cache import Cache
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import ApiError, Unreachable

WRITE_TIMEOUT_SECONDS = 3


@dataclass(frozen=True, slots=True)
class Record:
    meta: Meta
    seconds: int
    """The Lease's duration."""

    @classmethod
    def read(cls, body: Mapping[str, Any]) -> Self:
        return cls(Meta.read(body), body.get("spec", {}).get("leaseDurationSeconds", 0))

    @property
    def kind(self) -> str:
        return self.meta.labels[GATEWAY_RECORD_LABEL]

    @property
    def id(self) -> str:
        return self.meta.name.removeprefix(f"{GATEWAY_LEASE}-{self.kind}-")


class Records:
    """Reads come from the cache. A write that succeeds shows in the cache at once."""

    def __init__(self, client: Client, namespace: str) -> None:
        self.cache = Cache(LEASES, Record.read, GATEWAY_RECORD_LABEL)
        self._client = client
        self._namespace = namespace
        self._by_id: dict[tuple[str, str], Record] = {}
        self.cache.track(self._index)

    def get(self, kind: Kind, record_id: str) -> Record | None:
        """This is asked every second for each open connection's sign-in, so it builds no name."""
        return self._by_id.get((kind, record_id))

    async def create(
        self, kind: Kind, record_id: str, *, seconds: int | None = None, **metadata: object
    ) -> None:
        """Succeeds if the record exists already, as it does after a write whose answer was lost."""
        metadata |= self._key(kind, record_id)._asdict() | {"labels": {GATEWAY_RECORD_LABEL: kind}}
        async with _write(ignoring=409):
            body = {"metadata": metadata, "spec": {"leaseDurationSeconds": seconds} | _renewed_now()}
            self.cache.put(await self._client.create(LEASES, body))

    async def renew(self, record: Record) -> None:
        async with _write():
            self.cache.put(await self._client.merge(LEASES, record.meta, {"spec": _renewed_now()}))

    async def delete(self, record: Record) -> None:
        """Succeeds if the record is gone already, because every replica cleans up."""
        async with _write(ignoring=404):
            await self._client.delete(LEASES, record.meta)
        self.cache.evict(record.meta.key, record.meta.uid, record.meta.version)

    def _index(self, old: Record | None, new: Record | None) -> None:
        if old:
            self._by_id.pop((old.kind, old.id), None)
        if new:
            self._by_id[new.kind, new.id] = new

    def _key(self, kind: Kind, record_id: str) -> Key:
        return Key(self._namespace, f"{GATEWAY_LEASE}-{kind}-{record_id}")


@contextlib.asynccontextmanager
async def _write(ignoring: int | None = None) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(WRITE_TIMEOUT_SECONDS):
            yield
    except TimeoutError as error:
        raise Unreachable("The cluster did not answer in time.") from error
    except ApiError as error:
        if error.code != ignoring:
            raise


def _renewed_now() -> Json:
    return {"renewTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"}
