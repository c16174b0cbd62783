"""What RBAC allows the person behind a stream. It is asked once, and again only when it may have changed."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from vdi_operator.gateway.api.catalogue import template_names
from vdi_operator.gateway.api.session_list import named_sessions
from vdi_operator.gateway.auth.authenticator import Principal
from vdi_operator.gateway.auth.discovery import NO_OVERSIGHT, Oversight, Startable
from vdi_operator.gateway.services import Services


@dataclass(frozen=True, slots=True)
class Permissions:
    asked_at: float = field(compare=False)
    oversight: Oversight = NO_OVERSIGHT
    on_sessions: Mapping[str, tuple[bool, bool]] | None = None
    """For a stream that is confined to some sessions: `Authorizer.admin_permissions` on each, by its UID."""
    may_lock: bool = False
    may_list_locks: bool = False
    startable: Startable = ()
    is_partial: bool = False
    """True if only `startable` has been asked about so far."""

    def is_privileged(self) -> bool:
        """True if losing one of them would hide something about other people."""
        return bool(self.oversight or self.may_lock or any(map(any, (self.on_sessions or {}).values())))

    def on(self, namespace: str, uid: str) -> tuple[bool, bool]:
        if self.on_sessions is None:
            return self.oversight.permissions_in(namespace)
        return self.on_sessions.get(uid, (False, False))


async def ask_startable(services: Services, principal: Principal) -> Permissions:
    """Raises KubeError if any answer is unknown."""
    asked_at, names = time.monotonic(), template_names(services.lister)
    return Permissions(
        asked_at, startable=await services.discovery.startable(principal, names), is_partial=True
    )


async def ask_permissions(
    services: Services, principal: Principal, uid: str | None, *, with_templates: bool
) -> Permissions:
    """Raises KubeError if any answer is unknown."""
    asked_at, discovery, person = time.monotonic(), services.discovery, principal.person
    if (named := named_sessions(services.lister, principal, uid)) is not None:
        on_sessions = {
            session.meta.uid: (False, False)
            if session.spec.user == person.name
            else await services.authorizer.admin_permissions(person, session.meta.key)
            for session in named
        }
        return Permissions(asked_at, on_sessions=on_sessions)
    may_lock = await discovery.may(principal, "create")
    return Permissions(
        asked_at,
        await discovery.oversight(principal),
        may_lock=may_lock,
        may_list_locks=may_lock and not with_templates and await discovery.may(principal, "list"),
        startable=await discovery.startable(principal, template_names(services.lister))
        if with_templates
        else (),
    )
