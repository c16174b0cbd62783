"""Homes, and the sessions that they belong to."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from vdi_operator.api.fields import Model
from vdi_operator.api.names import SESSION_ANNOTATION, USER_ANNOTATION
from vdi_operator.api.session import Session
from vdi_operator.workload.claim import Claim

State = Literal["InUse", "Unused", "Retained", "Terminating"]


class Home(Model):
    namespace: str
    name: str
    session: str
    user: str
    size: str | None
    state: State
    """Unused has a session whose desktop is stopped. Retained has no session."""
    in_use: bool
    created: datetime | None = None


def homes_in(claims: Iterable[Claim], sessions: Iterable[Session]) -> list[Home]:
    holders = {(session.meta.namespace, session.status.claim_name): session for session in sessions}
    homes = []
    for claim in claims:
        meta, holder = claim.meta, holders.get(claim.meta.key)
        if {SESSION_ANNOTATION, USER_ANNOTATION} <= meta.annotations.keys():
            home = Home(
                namespace=meta.namespace,
                name=meta.name,
                session=meta.annotations[SESSION_ANNOTATION],
                user=meta.annotations[USER_ANNOTATION],
                size=claim.capacity or claim.size,
                state="Terminating" if meta.deleting else _state(holder),
                in_use=_state(holder) == "InUse",
                created=meta.created,
            )
            homes.append(home)
    return homes


def homes_named_by(sessions: Iterable[Session]) -> list[Home]:
    """As much as someone can know who may not read claims."""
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


def _state(holder: Session | None) -> State:
    if holder is None:
        return "Retained"
    return "InUse" if holder.status.pod_name else "Unused"
