"""Removes the checkpoints that no session names any more."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from vdi_operator.api.meta import Key, Meta
from vdi_operator.api.resources import SESSIONS
from vdi_operator.hibernation.host import in_background
from vdi_operator.hibernation.node.store import NAME, Store
from vdi_operator.kube.cache import Cache
from vdi_operator.kube.client import Client

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Holder:
    """As little of a session as will do, since every node holds all of them."""

    meta: Meta
    pods: tuple[str | None, ...]
    """Whose checkpoints it may need: that of its hibernation, and one that is being taken."""

    @classmethod
    def read(cls, body: Mapping[str, Any]) -> Self:
        status, metadata = body.get("status", {}), body["metadata"] | {"labels": {}, "annotations": {}}
        pods = status.get("checkpoint", {}).get("podUid"), status.get("podUid")
        return cls(Meta.read({"metadata": metadata}), pods)


class Leftovers:
    def __init__(self, client: Client, store: Store) -> None:
        self._client = client
        self._store = store
        self.sessions = Cache(SESSIONS, Holder.read)

    async def remove(self) -> None:
        for name in await in_background(self._store.names):
            if await self._is_left_over(name):
                await in_background(partial(self._store.remove, name))
                log.info("Removed checkpoint %s", name)

    async def _is_left_over(self, name: str) -> bool:
        parts = NAME.fullmatch(name)
        assert parts
        key = Key(parts["namespace"], parts["session"])

        def needs_it(holder: Holder | None) -> bool:
            return holder is not None and holder.meta.uid == parts["uid"] and parts["pod"] in holder.pods

        if needs_it(self.sessions.get(key)):
            return False
        # Another node may have written it while this one's watch lagged.
        live = await self._client.get(SESSIONS, key)
        return not needs_it(Holder.read(live) if live else None)
