"""Runs one request for a file while its access holds, counts its bytes as activity, and audits it."""

import time
from collections.abc import Awaitable, Callable

from vdi_operator.gateway.audit import Uncut, audit
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.services import Services
from vdi_operator.gateway.streams.agent.files.paths import HomePath
from vdi_operator.gateway.streams.connections import CloseReason, Connection, error_for


class Transfer:
    def __init__(self, services: Services, connection: Connection, path: HomePath, event: str) -> None:
        self.request = connection.request
        self.path = path
        self.event = event
        """The audit event."""
        self.details: dict[str, object] = {}
        self._services = services
        self._connection = connection
        self._bytes = 0

    def count(self, size: int) -> None:
        """Only moving data is activity, so a paused download does not keep a desktop running."""
        self._bytes += size
        self._services.activity.record_input(self._connection.session.meta.uid)

    async def run(self, exchange: Callable[[], Awaitable[None]]) -> None:
        """Raises unless `exchange` ran to its end."""
        started, outcome = time.monotonic(), str(CloseReason.GATEWAY_STOPPING)
        complete = False

        async def pump() -> CloseReason:
            nonlocal complete
            await exchange()
            complete = True
            return CloseReason.CLIENT_LEFT

        try:
            outcome = reason = await self._services.connections.supervise(self._connection, pump())
        except Exception as error:
            transport = self.request.transport
            if transport is None or transport.is_closing():
                outcome = CloseReason.CLIENT_LEFT
                raise ConnectionResetError from error
            outcome = "Failed"
            if isinstance(error, HttpError):
                self.details["code"] = error.code
            raise
        finally:
            self._audit("Complete" if complete else outcome, time.monotonic() - started)
        if not complete:
            raise ConnectionResetError if reason is CloseReason.CLIENT_LEFT else error_for(reason)

    def _audit(self, outcome: str, seconds: float) -> None:
        audit(
            self.request,
            self.event,
            session=str(self._connection.session.meta.key),
            role=self._connection.grant.role,
            path=Uncut(self.path.text),
            **self.details,
            bytes=self._bytes,
            outcome=outcome,
            seconds=round(seconds, 1),
        )
