"""Decides who may connect to a desktop and what they may do there. Every route into a desktop asks here."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from vdi_operator.api.session import Access, SessionSpec, Share
from vdi_operator.api.template import Clipboard, Connection, Protocol, Sharing, Template, TemplateSpec
from vdi_operator.policy.problem import Problem, Reason, stalled

_ALLOWS_PASTE_IN = (Clipboard.BOTH, Clipboard.TO_DESKTOP)
_ALLOWS_COPY_OUT = (Clipboard.BOTH, Clipboard.FROM_DESKTOP)


@dataclass(frozen=True, slots=True)
class Person:
    """A user name and its groups, as the API server would see them."""

    name: str
    groups: tuple[str, ...] = ()


class Role(StrEnum):
    OWNER = "Owner"
    MANAGER = "Manager"
    GUEST = "Guest"
    OBSERVER = "Observer"


@dataclass(frozen=True, slots=True)
class ConnectionPolicy:
    """What a template allows on a connection."""

    protocol: Protocol
    sharing: Sharing
    paste_in: bool
    copy_out: bool


@dataclass(frozen=True, slots=True)
class Grant:
    """What one person may do on one desktop."""

    role: Role
    access: Access | None
    """The access is None for an observer of an HTTP desktop, which cannot be made view-only."""
    paste_in: bool = False
    copy_out: bool = False


def connection_policy(
    template: TemplateSpec | None, started_with: Connection | None = None
) -> ConnectionPolicy:
    """Combines the template as it is now with what the Pod recorded of it when the desktop started.

    Editing or deleting a template can tighten a running desktop's clipboard rules, and never loosens them.
    Sharing does not depend on the Pod, so it follows the template in both directions.
    """
    sources = [source for source in (started_with, template) if source]
    return ConnectionPolicy(
        protocol=sources[0].display.protocol if sources else Protocol.VNC,
        sharing=template.sharing if template else Sharing.NONE,
        paste_in=all(source.clipboard in _ALLOWS_PASTE_IN for source in sources),
        copy_out=all(source.clipboard in _ALLOWS_COPY_OUT for source in sources),
    )


def grant_for(
    person: Person,
    session: SessionSpec,
    policy: ConnectionPolicy,
    now: datetime,
    *,
    manages: bool = False,
    observes: bool = False,
) -> Grant | None:
    """What the person may do with the session, or None if they may not even know that it exists.

    `manages` and `observes` say whether RBAC gives the person the verbs `manage` and `observe` on it.
    """

    def control(role: Role) -> Grant:
        return Grant(role, Access.CONTROL, policy.paste_in, policy.copy_out)

    if person.name == session.user:
        return control(Role.OWNER)
    if manages:
        return control(Role.MANAGER)
    shared = {
        allowed_access(share.access, policy) for share in session.shared_with if _applies(share, person, now)
    }
    if Access.CONTROL in shared:
        return control(Role.GUEST)
    if Access.VIEW in shared:
        return Grant(Role.GUEST, Access.VIEW)
    return Grant(Role.OBSERVER, _view_access(policy)) if observes else None


def grantable(policy: ConnectionPolicy) -> list[Access]:
    """The kinds of access that a share can give in full."""
    return [access for access in Access if allowed_access(access, policy) is access]


def share_exceeds_template(session: SessionSpec, template: Template) -> Problem | None:
    policy = connection_policy(template.spec)
    for share in session.shared_with:
        if fault := share_fault(share, policy, template.meta.name):
            gets = allowed_access(share.access, policy) or "no"
            message = f'{fault} "{share.user or share.group}" gets {gets} access. Correct spec.sharedWith.'
            return stalled(Reason.SHARE_NOT_ALLOWED, message)
    return None


def share_fault(share: Share, policy: ConnectionPolicy, template: str) -> str | None:
    """Why the template does not allow this share, or None if it does."""
    if share.access in grantable(policy):
        return None
    if policy.sharing is Sharing.NONE:
        return f'Template "{template}" allows no sharing.'
    if share.access is Access.VIEW:
        return f'Template "{template}" is an HTTP desktop, which cannot be made view-only.'
    return f'Template "{template}" allows sharing only with View access.'


def share_has_expired(person: Person, session: SessionSpec, now: datetime) -> bool:
    return any(_names(share, person) and not _applies(share, person, now) for share in session.shared_with)


def _names(share: Share, person: Person) -> bool:
    return share.user == person.name or share.group in person.groups


def _applies(share: Share, person: Person, now: datetime) -> bool:
    return _names(share, person) and (share.expires_at is None or now < share.expires_at)


def allowed_access(asked: Access, policy: ConnectionPolicy) -> Access | None:
    """The access that was asked for, reduced to what the template allows."""
    if policy.sharing is Sharing.NONE:
        return None
    if asked is Access.CONTROL and policy.sharing is Sharing.CONTROL:
        return Access.CONTROL
    return _view_access(policy)


def _view_access(policy: ConnectionPolicy) -> Access | None:
    return Access.VIEW if policy.protocol is Protocol.VNC else None
