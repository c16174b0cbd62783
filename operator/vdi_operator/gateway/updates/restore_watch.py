"""Tells when a session's restores have changed, so that the dialog which shows them need not poll."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from vdi_operator.api.meta import Meta
from vdi_operator.api.names import digest
from vdi_operator.api.resources import RESTORES
from vdi_operator.gateway.multi_index import MultiIndex
from vdi_operator.gateway.optional_watch import OptionalWatch
from vdi_operator.kube.cache import Cache
from vdi_operator.kube.client import Client


@dataclass(frozen=True, slots=True)
class _Restore:
    meta: Meta

    @classmethod
    def read(cls, body: Mapping[str, Any]) -> Self:
        return cls(Meta.read(body))


class RestoreWatch:
    def __init__(self, client: Client, watch_seconds: int) -> None:
        self.cache = Cache(RESTORES, _Restore.read)
        self.watch = OptionalWatch(
            client, [self.cache], watch_seconds, "the portal polls a restore's progress"
        )
        self._by_session = MultiIndex(self.cache, lambda restore: restore.meta.owners)

    def version(self, session_uid: str) -> str | None:
        if not self.watch.is_current():
            return None
        return digest(str(sorted(restore.meta.version for restore in self._by_session[session_uid])), 16)
