"""Decides who may connect to a desktop and what they may do there. Every route into a desktop asks here."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from vdi_operator.api.session import Access, SessionSpec, Share
from vdi_operator.api.template import Clipboard, Connection, Protocol, Sharing, Template, TemplateSpec
from vdi_operator.policy.per_template import connection_of
from vdi_operator.policy.problem import Problem, Reason, stalled

_INWARD = (Clipboard.BOTH, Clipboard.TO_DESKTOP)
OUTWARD = (Clipboard.BOTH, Clipboard.FROM_DESKTOP)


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


class Capability(StrEnum):
    """A way for data to cross a desktop's edge. Seeing the screen takes none, because all access includes it."""

    INPUT = "Input"
    PASTE_IN = "PasteIn"
    COPY_OUT = "CopyOut"
    UPLOAD = "Upload"
    DOWNLOAD = "Download"
    LISTEN = "Listen"
    SPEAK = "Speak"
    TUNNEL = "Tunnel"


@dataclass(frozen=True, slots=True)
class ConnectionPolicy:
    """What a template allows on a connection."""

    protocol: Protocol
    sharing: Sharing
    capabilities: frozenset[Capability]


@dataclass(frozen=True, slots=True)
class Grant:
    """What one person may do on one desktop."""

    role: Role
    access: Access | None
    """The access is None for an observer of an HTTP desktop, which cannot be made view-only."""
    capabilities: frozenset[Capability] = frozenset()

    def allows(self, capability: Capability) -> bool:
        return capability in self.capabilities


def capabilities_of(connection: Connection) -> frozenset[Capability]:
    """What a template allows someone who has control."""
    allowed = {
        Capability.INPUT: True,
        Capability.PASTE_IN: connection.clipboard in _INWARD,
        Capability.COPY_OUT: connection.clipboard in OUTWARD,
    }
    if agent := connection.agent:
        allowed |= {
            Capability.UPLOAD: agent.files in _INWARD,
            Capability.DOWNLOAD: agent.files in OUTWARD,
            Capability.LISTEN: agent.audio.output,
            Capability.SPEAK: agent.audio.microphone,
            Capability.TUNNEL: agent.tunnels,
        }
    return frozenset(capability for capability, is_allowed in allowed.items() if is_allowed)


def connection_policy(
    template: TemplateSpec | None, started_with: Connection | None = None
) -> ConnectionPolicy:
    """Combines the template as it is now with what the Pod recorded of it when the desktop started.

    A running desktop never gets a capability that it did not start with. Without its template, the agent's
    channels are closed, because the template may have closed them before it was deleted.
    Sharing does not depend on the Pod, so it follows the template in both directions.
    """
    if started_with and not template:
        started_with = started_with.model_copy(update={"agent": None})
    sources = [source for source in (started_with, template and connection_of(template)) if source]
    return ConnectionPolicy(
        protocol=sources[0].display.protocol if sources else Protocol.VNC,
        sharing=template.sharing if template else Sharing.NONE,
        capabilities=frozenset.intersection(*map(capabilities_of, sources)) if sources else frozenset(),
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
        return Grant(role, Access.CONTROL, policy.capabilities)

    def view(role: Role) -> Grant:
        access = _view_access(policy)
        return Grant(role, access, policy.capabilities & {Capability.LISTEN} if access else frozenset())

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
        return view(Role.GUEST)
    return view(Role.OBSERVER) if observes else None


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
