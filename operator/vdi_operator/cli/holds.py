"""Tells `vdi purge` whose data a VDIUserLock with `hold` protects."""

import math
import time

from vdi_operator.actions.locks import list_locks
from vdi_operator.api.lock import fold_case
from vdi_operator.cli.terminal import Failure
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import ApiError

# A hold that is placed during a long purge takes effect this soon, without one list for each delete.
_MAX_AGE_SECONDS = 0.5


class Holds:
    def __init__(self, client: Client) -> None:
        self.are_visible = True
        self._client = client
        self._lock_names: dict[str, str] = {}
        self._read_at = -math.inf

    async def refresh(self) -> None:
        """Raises if the locks cannot be read for now, so that nothing is deleted without knowing.

        No RoleBinding lets a namespace's administrator list locks. For them, the admission policy refuses each
        delete of a held person's data, and purge's dry run meets that before anything is removed.
        """
        if not self.are_visible:
            return
        try:
            locks = await list_locks(self._client)
        except ApiError as error:
            if error.code == 403:
                self.are_visible = False
                return
            raise Failure(
                f"Cannot tell whose data is under a hold, so the purge stops: {str(error).rstrip('.')}."
            ) from error
        self._lock_names = {fold_case(lock.spec.user): lock.meta.name for lock in locks if lock.spec.hold}
        self._read_at = time.monotonic()

    async def refresh_if_old(self) -> None:
        if time.monotonic() - self._read_at > _MAX_AGE_SECONDS:
            await self.refresh()

    def on(self, user: str) -> str | None:
        """A sentence that names the hold on this user's data, if there is one."""
        lock = self._lock_names.get(fold_case(user))
        return lock and f'The data of "{user}" is under a hold, by VDIUserLock "{lock}".'
