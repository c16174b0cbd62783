"""Describes homes for `vdi homes`, by matching PVCs with the sessions that they belong to."""

from collections.abc import Container, Iterable
from datetime import datetime
from typing import Literal, NamedTuple

from vdi_operator.api.fields import Model
from vdi_operator.api.meta import Key
from vdi_operator.api.names import SESSION_ANNOTATION, USER_ANNOTATION
from vdi_operator.api.session import Session, UnreadableSession
from vdi_operator.policy.last_use import is_stopped, last_sign_of_use
from vdi_operator.workload.child import name_of_children
from vdi_operator.workload.pvc import Pvc

State = Literal["InUse", "Unused", "Retained", "Terminating"]


class Home(Model):
    namespace: str
    name: str
    session: str
    user: str
    size: str | None
    state: State
    """An Unused home has a session whose desktop is stopped. A Retained home has no session."""
    in_use: bool
    created: datetime | None = None


class Owner(NamedTuple):
    session: str
    user: str


def owner_of(pvc: Pvc) -> Owner | None:
    """Reads from a PVC's annotations whose home it is."""
    session, user = map(pvc.meta.annotations.get, (SESSION_ANNOTATION, USER_ANNOTATION))
    return Owner(session, user) if session and user else None


def homes_from_pvcs(pvcs: Iterable[Pvc], sessions: Iterable[Session | UnreadableSession]) -> list[Home]:
    session_by_pvc = {Key(session.meta.namespace, pvc_name_of(session)): session for session in sessions}
    homes = []
    for pvc in pvcs:
        meta, session = pvc.meta, session_by_pvc.get(pvc.meta.key)
        if owner := owner_of(pvc):
            home = Home(
                namespace=meta.namespace,
                name=meta.name,
                session=owner.session,
                user=owner.user,
                size=pvc.capacity or pvc.size,
                state="Terminating" if meta.deleting else _state(session),
                in_use=_state(session) == "InUse",
                created=meta.created,
            )
            homes.append(home)
    return homes


class HomeUse(NamedTuple):
    """What shows whether a home is still wanted."""

    pvc: Pvc
    session: Session | UnreadableSession | None
    mounted: bool

    @property
    def in_use(self) -> bool:
        """True also while its desktop is only waiting to start."""
        return self.mounted or (self.session is not None and not is_stopped(self.session))

    @property
    def unused_since(self) -> datetime | None:
        """None if it is in use, or if it has no session and the operator has not yet noted that."""
        witnessed = last_sign_of_use(self.session) if self.session else self.pvc.unused_since
        if self.in_use or witnessed is None:
            return None
        return max(witnessed, self.pvc.last_used or witnessed, self.pvc.meta.created)

    def is_unused_since(self, cutoff: datetime) -> bool:
        return (since := self.unused_since) is not None and since <= cutoff


def home_uses(
    pvcs: Iterable[Pvc], sessions: Iterable[Session | UnreadableSession], mounted: Container[Key]
) -> dict[Key, HomeUse]:
    session_by_pvc = {Key(session.meta.namespace, pvc_name_of(session)): session for session in sessions}
    return {
        pvc.meta.key: HomeUse(pvc, session_by_pvc.get(pvc.meta.key), pvc.meta.key in mounted)
        for pvc in pvcs
        if owner_of(pvc)
    }


def homes_from_sessions(sessions: Iterable[Session]) -> list[Home]:
    """Describes homes from their sessions alone, for a caller who may not list PVCs."""
    return [
        Home(
            namespace=session.meta.namespace,
            name=session.status.claim_name,
            session=session.meta.name,
            user=session.spec.user,
            size=None if session.status.refused_size else session.spec.persistence.size,
            state=_state(session),
            in_use=_state(session) == "InUse",
        )
        for session in sessions
        if session.status.claim_name
    ]


def pvc_name_of(session: Session | UnreadableSession) -> str:
    """The name of a session's PVC, which is known even before the operator has put it into the status."""
    if isinstance(session, Session) and session.spec.persistence.enabled:
        return name_of_children(session)
    return session.status.claim_name or ""


def _state(session: Session | UnreadableSession | None) -> State:
    if session is None:
        return "Retained"
    return "InUse" if session.status.pod_name else "Unused"
