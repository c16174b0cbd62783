"""Leader election on a Lease.

Two replicas must never write at the same time, and their clocks need not agree, so each one measures only its own
time. A standby takes over once it has itself seen the Lease unchanged for the duration that the holder wrote in it.
The leader may write for two thirds of that duration, counted from just before it sent its last successful renewal.
The last third is the margin in which its final writes reach the API server.
"""

import asyncio
import contextlib
import logging
import socket
import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime

from vdi_operator.api.meta import Json, Key
from vdi_operator.api.resources import LEASES
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import ApiError, KubeError

log = logging.getLogger(__name__)

LEASE_SECONDS = 15
"""The default duration, and the longest: `vdi doctor` and standbys of older releases wait no longer than this."""

_POLL_SECONDS = 0.5
_ATTEMPT_SECONDS = 4


class Elector:
    def __init__(self, client: Client, key: Key, on_elected: Callable[[], None], lease_seconds: int) -> None:
        self._client = client
        self._key = key
        self._on_elected = on_elected
        self._lease_seconds = lease_seconds
        self._write_seconds = lease_seconds * 2 / 3
        self._renew_seconds = self._write_seconds / 5
        self._identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
        self._renewed_at = -float("inf")
        self._elected = asyncio.Event()
        self._held: Json | None = None
        """The reply to the last attempt, if that succeeded."""
        self._seen_version = ""
        self._seen_holder = ""
        self._seen_duration = LEASE_SECONDS
        self._seen_at = 0.0

    def write_window(self) -> float:
        """The number of seconds for which this process may still write."""
        return self._renewed_at + self._write_seconds - time.monotonic()

    @property
    def leading(self) -> bool:
        return self.write_window() > 0

    async def wait_until_leading(self) -> None:
        while not self.leading:
            self._elected.clear()
            await self._elected.wait()

    async def run(self) -> None:
        while True:
            pause = _POLL_SECONDS
            try:
                async with asyncio.timeout(_ATTEMPT_SECONDS):
                    if await self._acquire_or_renew():
                        pause = self._renew_seconds
            except (KubeError, TimeoutError) as error:
                if isinstance(error, ApiError) and error.code == 404 and "namespaces" in str(error):
                    raise KubeError(
                        f'Namespace "{self._key.namespace}" does not exist. Create it.'
                    ) from error
                if not (isinstance(error, ApiError) and error.code == 409):  # 409: another replica won.
                    log.warning("Cannot update Lease %s: %s", self._key, str(error) or "no answer")
                    pause = 1
            await asyncio.sleep(pause)

    async def resign(self) -> None:
        """Lets a standby take over at once. Call it after the last write."""
        self._renewed_at = -float("inf")
        with contextlib.suppress(KubeError, TimeoutError):
            async with asyncio.timeout(2):
                lease = await self._client.get(LEASES, self._key)
                if lease and lease["spec"].get("holderIdentity") == self._identity:
                    await self._client.replace(
                        LEASES, lease | {"spec": lease["spec"] | {"holderIdentity": ""}}
                    )

    async def _acquire_or_renew(self) -> bool:
        """Acquires or renews the Lease if this process may, and returns whether it did."""
        # A renewal needs no read: its resourceVersion makes it fail if anyone else has written since the last.
        held, self._held = self._held, None
        lease = held if held and self.leading else await self._client.get(LEASES, self._key)
        if not self._may_take(lease):
            if self.leading:
                log.warning("Lost Lease %s to %s", self._key, self._seen_holder)
            self._renewed_at = -float("inf")
            return False
        sent_at = time.monotonic()
        if lease:
            self._held = await self._client.replace(
                LEASES, lease | {"spec": self._spec_as_holder(lease["spec"])}
            )
        else:
            self._held = await self._client.create(
                LEASES, {"metadata": self._key._asdict(), "spec": self._spec_as_holder({})}
            )
        was_leading, self._renewed_at = self.leading, sent_at
        if not was_leading:
            self._elected.set()
            self._on_elected()
        return True

    def _may_take(self, lease: Json | None) -> bool:
        version = lease["metadata"]["resourceVersion"] if lease else ""
        if version != self._seen_version:
            self._seen_version, self._seen_at = version, time.monotonic()
        if lease:  # The holder of a deleted Lease goes on writing, so it is remembered.
            self._seen_holder = lease["spec"].get("holderIdentity") or ""
            self._seen_duration = lease["spec"].get("leaseDurationSeconds") or LEASE_SECONDS
        has_expired = time.monotonic() - self._seen_at > self._seen_duration
        return self._seen_holder in ("", self._identity) or has_expired

    def _spec_as_holder(self, spec: Json) -> Json:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        held = spec | {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": self._lease_seconds,
            "renewTime": now,
        }
        if spec.get("holderIdentity") != self._identity:
            held |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        return held
