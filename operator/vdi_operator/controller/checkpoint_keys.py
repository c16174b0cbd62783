"""Keeps the password keys that hibernated desktops need, in a Secret of their own.

Restored programs still expect their old password, and a restore needs a token that is derived from the same key. So
a key must outlive its rotation for as long as a checkpoint, or a desktop that was restored from one, uses it. The
gateway derives only passwords from these keys, so removing an old key from the main Secret still ends its sign-ins.
"""

import base64
import logging

from vdi_operator.api.meta import Json, Key
from vdi_operator.api.names import CHECKPOINT_KEYS_SECRET, MANAGED_BY_LABEL, PRODUCT, RESTORES_ANNOTATION
from vdi_operator.api.resources import SECRETS
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import KubeError
from vdi_operator.kube.index import Index
from vdi_operator.kube.lease import Elector
from vdi_operator.session.caches import Caches
from vdi_operator.workload.password import KeyRing

log = logging.getLogger(__name__)


class CheckpointKeys:
    def __init__(self, client: Client, elector: Elector, namespace: str, caches: Caches) -> None:
        self._client = client
        self._elector = elector
        self._key = Key(namespace, CHECKPOINT_KEYS_SECRET)
        self._sessions = Index(
            caches.sessions, lambda one: one.status.checkpoint and one.status.checkpoint.key
        )
        self._pods = Index(
            caches.pods, lambda pod: pod.password_key if RESTORES_ANNOTATION in pod.meta.annotations else None
        )
        self._is_empty = False
        """True if the Secret had no keys when it was last read, and has not been written since."""

    async def sync(self, known: KeyRing) -> dict[str, bytes]:
        """Returns the keys to keep, by their ids. The leader also stores those in use, and drops the others."""
        if self._elector.leading and self._is_empty and not (self._sessions or self._pods):
            return {}  # There is nothing to store or to drop, as on every cluster without hibernation.
        secret = await self._client.get(SECRETS, self._key)
        stored = dict(KeyRing.of_secret(secret or {}).keys)
        self._is_empty = not stored
        if not self._elector.leading:  # A standby's caches may still be empty.
            return stored
        candidates = {**known.keys, **stored}
        in_use = {
            name: key for name, key in candidates.items() if name in self._sessions or name in self._pods
        }
        if in_use != stored:
            self._is_empty = False
            try:
                await self._store(secret, in_use)
            except KubeError as error:
                log.warning("Cannot write Secret %s: %s", self._key, error)
        return in_use

    async def _store(self, secret: Json | None, keys: dict[str, bytes]) -> None:
        data = {name: base64.b64encode(key).decode() for name, key in keys.items()}
        if secret:
            await self._client.replace(SECRETS, secret | {"data": data})
        else:
            metadata = {**self._key._asdict(), "labels": {MANAGED_BY_LABEL: PRODUCT}}
            await self._client.create(SECRETS, {"metadata": metadata, "data": data})
