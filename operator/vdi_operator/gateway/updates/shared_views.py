"""Encodes each view once for all the streams that show it, such as when a session is shared with a large group."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from vdi_operator.api.session import Session
from vdi_operator.gateway.alarms import Alarms
from vdi_operator.gateway.api.locks import lock_views
from vdi_operator.gateway.api.views import session_view
from vdi_operator.gateway.auth.authenticator import Principal
from vdi_operator.gateway.services import Services
from vdi_operator.gateway.updates.models import ListedSession
from vdi_operator.policy.access import ConnectionPolicy, Grant


class _Views(NamedTuple):
    policy: ConnectionPolicy
    connected: frozenset[str]
    encoded: dict[tuple[Grant, str | None], str]
    """By the grant, and by the caller if they are connected, which is all that a view says about its reader."""


class SharedViews:
    def __init__(self, services: Services, on_time: Callable[[str], None]) -> None:
        """`on_time` is called with a session's UID when time alone has outdated its view."""
        self._services = services
        self._sessions: dict[str, _Views] = {}
        self._locks: str | None = None
        self._alarms = Alarms[str](on_time)

    def session(self, principal: Principal, session: Session, manages: bool, observes: bool) -> str | None:
        """Returns None if the principal may not see the session."""
        lister, uid, user = self._services.lister, session.meta.uid, principal.person.name
        if (views := self._sessions.get(uid)) is None:
            connected = frozenset(one.user for one in lister.presence.connected_to(uid))
            views = self._sessions[uid] = _Views(lister.connection_policy(session), connected, {})
        grant = self._services.authorizer.grant_without_review(
            principal, session, manages, observes, views.policy
        )
        if grant is None:
            return None
        key = grant, user if user in views.connected else None
        if key not in views.encoded:
            views.encoded[key] = self._encode(session, grant, user)
        return views.encoded[key]

    def has(self, uid: str) -> bool:
        """True if another stream has just shown this session, so that its view most likely costs nothing."""
        return uid in self._sessions

    def locks(self) -> str:
        if self._locks is None:
            views = lock_views(self._services.lister)
            self._locks = json.dumps([view.model_dump(mode="json", exclude={"overdue"}) for view in views])
        return self._locks

    def forget_session(self, uid: str) -> None:
        self._sessions.pop(uid, None)
        self._alarms.set(uid)

    def forget_all(self) -> None:
        self._sessions.clear()
        self._locks = None

    def _encode(self, session: Session, grant: Grant, user: str) -> str:
        view, now = session_view(self._services, session, grant, user), datetime.now(UTC)
        ends = [
            one.expires_at for one in session.spec.shared_with if not one.expires_at or one.expires_at > now
        ]
        self._alarms.set(session.meta.uid, view.keep_awake_until, view.next_scheduled_start, *ends)
        return ListedSession(
            **vars(view),
            status=self._services.index.entry(session.meta.key).status,
            active_shares=len(ends) if view.shared_with else 0,
        ).model_dump_json()
