"""What an open connection depends on, and the checks that end it.

Whatever a check reads must be among its connection's topics, in its `is_due`, or in `Checks._shared_state`.
Otherwise a change to it would go unnoticed.
"""

import asyncio
import time
from collections.abc import Hashable
from typing import TYPE_CHECKING

from aiohttp import web

from vdi_operator.api.leases import Kind
from vdi_operator.api.lock import fold_case
from vdi_operator.api.names import USER_ANNOTATION
from vdi_operator.gateway.auth.authenticator import Principal
from vdi_operator.gateway.auth.authorizer import Authorizer
from vdi_operator.gateway.auth.locks import Locks
from vdi_operator.gateway.auth.sign_outs import SignOuts
from vdi_operator.gateway.lister import Lister
from vdi_operator.gateway.presence.writer import PresenceWriter
from vdi_operator.gateway.records import Record, Records
from vdi_operator.gateway.streams.close_reasons import CloseReason
from vdi_operator.gateway.streams.supervisor import Supervisor
from vdi_operator.kube.errors import KubeError
from vdi_operator.policy.access import Role
from vdi_operator.workload.pod_state import Pod

if TYPE_CHECKING:
    from vdi_operator.gateway.streams.connections import Connection

# A webhook has no watch. With the authorizer's cache, even in an outage, a lost verb ends a connection within a minute.
_REVIEW_SECONDS = 2
_TEMPLATES = "templates"


def _locks_of(user: str) -> Hashable:
    return "locks", fold_case(user)


def _session(uid: str) -> Hashable:
    return "session", uid


class Checks:
    """Holds what the checks read, and tells the supervisor when any of it changes."""

    def __init__(
        self,
        lister: Lister,
        authorizer: Authorizer,
        sign_outs: SignOuts,
        locks: Locks,
        presence: PresenceWriter,
        records: Records,
    ) -> None:
        self.lister = lister
        self.authorizer = authorizer
        self.sign_outs = sign_outs
        self.locks = locks
        self.stopping = False
        self.supervisor: Supervisor[CloseReason] = Supervisor(self._shared_state)
        self._presence = presence
        changed = self.supervisor.changed
        lister.sessions.on_change(lambda session: changed(_session(session.meta.uid)))
        lister.pods.on_change(self._note_pod)
        lister.templates.on_change(lambda _: changed(_TEMPLATES))
        lister.locks.on_change(lambda lock: changed(_locks_of(lock.spec.user)))
        records.cache.on_change(self._note_record)

    def is_out_of_touch(self) -> bool:
        return self.lister.is_stale() or self._presence.has_lapsed()

    def _shared_state(self) -> object:
        return self.stopping, self.is_out_of_touch()

    def _note_pod(self, pod: Pod) -> None:
        for uid in pod.meta.owners:
            self.supervisor.changed(_session(uid))

    def _note_record(self, record: Record) -> None:
        """Another replica's record may be all that this one ever sees of a lock that came and went."""
        if record.kind == Kind.LOCK:
            self.supervisor.changed(_locks_of(record.meta.annotations.get(USER_ANNOTATION, "")))


class SignIn:
    """A connection that lasts for as long as its sign-in does."""

    def __init__(self, checks: Checks, request: web.Request, principal: Principal) -> None:
        self._checks = checks
        self._transport = request.transport
        self._principal = principal
        self._due_at = principal.expires

    def topics(self) -> list[Hashable]:
        return [_locks_of(self._principal.person.name)]

    def is_due(self, now: float) -> bool:
        # A sign-out that the cluster has not accepted yet is in no cache, so sign-outs are not a topic.
        return (
            now >= self._due_at
            or self._client_has_left()
            or self._checks.sign_outs.has_ended(self._principal.sign_in_id)
        )

    def reason_to_close(self) -> CloseReason | None:
        checks, principal = self._checks, self._principal
        if self._client_has_left():
            return CloseReason.CLIENT_LEFT
        if checks.sign_outs.has_ended(principal.sign_in_id):
            return CloseReason.SIGNED_OUT
        if checks.locks.is_locked(principal.person.name):
            return CloseReason.LOCKED
        if checks.locks.has_ended(principal.person.name, principal.began):
            return CloseReason.SIGNED_OUT  # The lock came and went between two checks.
        if checks.stopping:
            return CloseReason.GATEWAY_STOPPING
        if time.time() >= principal.expires:
            return CloseReason.SIGN_IN_EXPIRED
        return None

    def _client_has_left(self) -> bool:
        return self._transport is None or self._transport.is_closing()


class DesktopAccess(SignIn):
    """A connection that also needs its desktop's Pod, and the grant with which it was admitted."""

    def __init__(self, checks: Checks, connection: "Connection") -> None:
        super().__init__(checks, connection.request, connection.principal)
        self._connection = connection
        self._session = connection.session
        # Owners and guests are checked without RBAC, so a slow API server cannot prolong a share.
        self.depends_on_rbac = connection.grant.role not in (Role.OWNER, Role.GUEST)

    def topics(self) -> list[Hashable]:
        session = self._session
        return [*super().topics(), _session(session.meta.uid), _locks_of(session.spec.user), _TEMPLATES]

    def reason_to_close(self) -> CloseReason | None:
        if reason := super().reason_to_close():
            return reason
        checks, connection, now = self._checks, self._connection, time.time()
        role = connection.grant.role
        session = checks.lister.session_with_uid(connection.session.meta.uid)
        pod = checks.lister.pod_of(session) if session else None
        if session is None or pod is None or pod.meta.uid != connection.pod_uid:
            return CloseReason.DESKTOP_CLOSED
        if checks.locks.is_locked(session.spec.user):
            return CloseReason.DESKTOP_CLOSED
        if role is not Role.OWNER and checks.is_out_of_touch():
            return CloseReason.CLUSTER_UNREACHABLE
        self._session = session
        share_ends = [share.expires_at.timestamp() for share in session.spec.shared_with if share.expires_at]
        self._due_at = min([self._principal.expires, *(end for end in share_ends if end > now)])
        # The role stands for RBAC's last answer, which `keep_reviewing` checks.
        grant = checks.authorizer.grant_without_review(
            self._principal, session, manages=role is Role.MANAGER, observes=role is Role.OBSERVER
        )
        return None if connection.is_allowed_by(grant) else CloseReason.ACCESS_CHANGED

    async def keep_reviewing(self) -> CloseReason:
        """Returns once RBAC no longer gives the grant. It runs apart, so that a slow review delays no other check."""
        while True:
            await asyncio.sleep(_REVIEW_SECONDS)
            try:
                grant = await self._checks.authorizer.grant(self._principal, self._session)
            except KubeError:
                return self.reason_to_close() or CloseReason.CLUSTER_UNREACHABLE
            if not self._connection.is_allowed_by(grant):
                return self.reason_to_close() or CloseReason.ACCESS_CHANGED
