"""Restarts each chosen desktop when its turn comes, and stops at the first that does not come back.

Each session has a task of its own. A restart names the Pod that was chosen and wakes nothing, so a desktop that
has stopped or been restarted in the meantime is left as it is.
"""

import asyncio
import time
from dataclasses import dataclass, field
from datetime import timedelta

from vdi_operator.actions import sessions
from vdi_operator.api.meta import Json, Meta
from vdi_operator.api.resources import SESSIONS
from vdi_operator.api.session import Session, State
from vdi_operator.api.status import STOPPED_PHASES, Phase
from vdi_operator.cli.cluster import Cluster
from vdi_operator.cli.progress import until_running
from vdi_operator.cli.rollout.idleness import LOSS_CHECKS, USE_CHECKS
from vdi_operator.cli.rollout.observer import Observer
from vdi_operator.cli.selection import Outcome
from vdi_operator.cli.terminal import Failure, note
from vdi_operator.kube.errors import ApiError
from vdi_operator.policy.chain import first_finding

_AT_ONCE = 10


@dataclass(kw_only=True)
class Rollout:
    cluster: Cluster
    only_outdated: bool
    max_wait: timedelta
    """How long to wait for a restarted desktop."""
    observer: Observer | None = None
    """Set if a desktop must be idle first."""
    idle_deadline: float | None = None
    """When to stop waiting for idleness, by the monotonic clock."""
    _slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_AT_ONCE))
    _halted_by: str | None = None

    async def restart(self, chosen: Session) -> Outcome:
        while True:
            if self.observer:
                await self._until_idle(self.observer, chosen)
            async with self._slots:
                if outcome := await self._attempt(chosen):
                    return outcome
            await asyncio.sleep(self.observer.period if self.observer else 0.1)

    async def _until_idle(self, observer: Observer, chosen: Session) -> None:
        """Also returns once there is nothing left to restart."""
        shown = None
        while True:
            await observer.refresh()
            body = (observer.sessions or {}).get(chosen.meta.uid)
            if body is None or self._why_unnecessary(chosen, live := sessions.readable(body)):
                return
            self._fail_if_halted()
            if (use := await _why_in_use(observer, live)) is None:
                return
            if self.idle_deadline and time.monotonic() >= self.idle_deadline:
                raise Failure(
                    f'Session "{live.meta.name}" is left running, as it did not become idle in time. {use}'
                )
            if use != shown:
                note(f"Waiting. {use}")
                shown = use
            await asyncio.sleep(observer.period)

    async def _attempt(self, chosen: Session) -> Outcome | None:
        """Decides again on what is true now. Returns None if the desktop has come into use, or has changed."""
        client, name = self.cluster.client, chosen.meta.name
        if self.observer:
            await self.observer.refresh()
            await self.observer.read_connections()
        body = await client.get(SESSIONS, chosen.meta.key)
        if body is None or Meta.read(body).uid != chosen.meta.uid:
            raise Failure(f'Session "{name}" was deleted meanwhile.')
        live = sessions.readable(body)
        if reason := self._why_unnecessary(chosen, live):
            return Outcome(body, f'Session "{name}" {reason}.')
        self._fail_if_halted()
        if self.observer and await _why_in_use(self.observer, live):
            return None
        try:
            written = await sessions.replace_pod(client, live)
        except ApiError as error:
            if error.code != 409:
                raise
            return None
        return Outcome(await self._until_back(written, self.max_wait), f'Session "{name}" has restarted.')

    async def _until_back(self, written: Json, max_wait: timedelta) -> Json:
        try:
            return await until_running(self.cluster.client, written, max_wait)
        except Failure:
            # A desktop that someone stopped or deleted meanwhile says nothing about the new image.
            key = Meta.read(written).key
            body = await self.cluster.client.get(SESSIONS, key)
            if body and sessions.readable(body).status.phase not in (*STOPPED_PHASES, Phase.TERMINATING):
                self._halted_by = self._halted_by or key.name
            raise

    def _fail_if_halted(self) -> None:
        if self._halted_by:
            raise Failure(f'It is left running, because session "{self._halted_by}" did not come back.')

    def _why_unnecessary(self, chosen: Session, live: Session) -> str | None:
        status = live.status
        if status.pod_uid is None or status.phase in STOPPED_PHASES or live.spec.state is not State.RUNNING:
            return "is not running, and is left so"
        if status.pod_uid != chosen.status.pod_uid:
            return "has started anew meanwhile"
        if self.only_outdated and not status.condition("RestartRequired"):
            return "is up to date"
        return None


async def _why_in_use(observer: Observer, session: Session) -> str | None:
    """Raises if no amount of waiting would make a restart harmless."""
    inputs, name = await observer.inputs_for(session), session.meta.name
    if loss := first_finding(LOSS_CHECKS, inputs):
        raise Failure(
            f'Session "{name}" is left running. {loss} Restart it without --when-idle if that is fine.'
        )
    return first_finding(USE_CHECKS, inputs)
