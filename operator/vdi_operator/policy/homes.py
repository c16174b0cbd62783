"""What deleting a session does to its home. The PVC builder, the CLI and the portal all ask here."""

from enum import StrEnum

from vdi_operator.api.meta import Meta
from vdi_operator.api.resources import SESSIONS
from vdi_operator.api.session import ReclaimPolicy, Session, SessionSpec


class HomeFate(StrEnum):
    """The values appear in the JSON API and in the output of `vdi delete`."""

    KEPT = "Kept"
    DELETED = "Deleted"
    TEMPORARY = "Temporary"


def home_fate(session: SessionSpec, *, orphans: bool = False) -> HomeFate:
    """The fate of a home that this session creates. For one that exists, ask `fate_of_pvc`.

    `orphans` says that the session has the finalizer `orphan`, which keeps any PVC.
    """
    if not session.persistence.enabled:
        return HomeFate.TEMPORARY
    return (
        HomeFate.KEPT
        if orphans or session.persistence.reclaim_policy is ReclaimPolicy.RETAIN
        else HomeFate.DELETED
    )


def fate_of_pvc(session: Session, pvc: Meta) -> HomeFate:
    """The fate of the PVC that the session mounts.

    The garbage collector goes by the PVC's owners, and those are set only when the PVC is created. So a home that
    an earlier session left behind is kept, whatever this session's `reclaimPolicy` says.
    """
    is_collected = pvc.owners.keys() == {session.meta.uid} and not session.meta.orphans
    return HomeFate.DELETED if pvc.deleting or is_collected else HomeFate.KEPT


def is_garbage(pvc: Meta, session_uid: str | None) -> bool:
    """True if only a deleted session owns the PVC. `session_uid` is that of the session that has its name now."""
    return set(pvc.owners.values()) == {SESSIONS.kind} and session_uid not in pvc.owners
