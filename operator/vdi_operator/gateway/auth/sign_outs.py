"""Remembers which sign-ins have been ended.

A cookie cannot be taken back from a browser that copied it, or from a desktop's own host. So every cookie that stems
from one sign-in carries that sign-in's ID, and a sign-out records the ID until the last of them has expired.
"""

import asyncio
import contextlib
import logging
import math
import time

from vdi_operator.api.leases import LONGEST_SECONDS, Kind
from vdi_operator.gateway.records import Records
from vdi_operator.kube.errors import KubeError

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1
_CLEAN_UP_SECONDS = 60
_CLOCK_SKEW_SECONDS = 300


class SignOuts:
    def __init__(self, records: Records, sign_in_seconds: int) -> None:
        self._records = records
        self._sign_in_seconds = sign_in_seconds
        self._unrecorded: dict[str, int] = {}
        """The sign-outs that only this replica knows of so far, with how many seconds each must last."""

    def has_ended(self, sign_in_id: str) -> bool:
        return sign_in_id in self._unrecorded or self._records.get(Kind.SIGN_OUT, sign_in_id) is not None

    async def end(self, sign_in_id: str, expires: float) -> bool:
        """Ends a sign-in on this replica at once. Returns False if the other replicas cannot be told yet."""
        # A copy of the cookie may have been extended since, but not by more than one whole sign-in.
        seconds = max(expires - time.time(), self._sign_in_seconds)
        self._unrecorded[sign_in_id] = min(math.ceil(seconds) + _CLOCK_SKEW_SECONDS, LONGEST_SECONDS)
        # Flushing here would have each of many simultaneous sign-outs write all the others too.
        return await self._record(sign_in_id)

    async def flush(self) -> bool:
        for sign_in_id in list(self._unrecorded):
            if not await self._record(sign_in_id):
                return False
        return True

    async def _record(self, sign_in_id: str) -> bool:
        if (seconds := self._unrecorded.get(sign_in_id)) is None:
            return True
        try:
            await self._records.create(Kind.SIGN_OUT, sign_in_id, seconds=seconds)
        except KubeError as error:
            log.warning("Cannot tell the other replicas of a sign-out yet: %s", error)
            return False
        if self._records.get(Kind.SIGN_OUT, sign_in_id):
            self._unrecorded.pop(sign_in_id, None)
        return True

    async def run(self) -> None:
        cleaned_at = -math.inf
        while True:
            await asyncio.sleep(_RETRY_SECONDS)
            if await self.flush() and time.monotonic() - cleaned_at >= _CLEAN_UP_SECONDS:
                cleaned_at = time.monotonic()
                with contextlib.suppress(KubeError):  # The next round tries again.
                    await self._delete_expired()

    async def _delete_expired(self) -> None:
        for record in list(self._records.cache):
            if (
                record.kind == Kind.SIGN_OUT
                and record.meta.created.timestamp() + record.seconds < time.time()
            ):
                await self._records.delete(record)
