"""What `vdi lock`, `vdi unlock` and `vdi delete` need to know about a person's locks and sessions."""

import asyncio
import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta

from vdi_operator.actions.locks import locks_on
from vdi_operator.api.fields import length_of
from vdi_operator.api.lock import fold_case
from vdi_operator.api.meta import Json
from vdi_operator.api.resources import SESSIONS
from vdi_operator.api.session import Session, read_session
from vdi_operator.cli.cluster import Cluster, unless_forbidden
from vdi_operator.cli.terminal import Failure
from vdi_operator.policy.problem import Reason

_POLL_SECONDS = 0.2


async def sessions_of(cluster: Cluster, user: str) -> list[Session] | None:
    """The sessions that a lock on `user` applies to, in every namespace. None if the caller may not list those."""

    async def everywhere() -> list[Json]:
        return [body async for body in cluster.client.list(SESSIONS)]

    bodies = await unless_forbidden(everywhere())
    if bodies is None:
        return None
    theirs = [body for body in bodies if fold_case(str(body["spec"].get("user"))) == fold_case(user)]
    return [one for one in map(read_session, theirs) if isinstance(one, Session) and not one.meta.deleting]


async def loses_files_at_a_stop(cluster: Cluster, session: Session) -> bool:
    if session.status.pod_name is None:
        return False
    return not session.spec.persistence.enabled or bool(await cluster.scratch_home_warning(session))


async def is_overdue(cluster: Cluster, session: Session) -> bool:
    """True if the session's `deleteAfterExpiry` has passed, so that only a hold keeps it."""
    expiry, now = session.status.expires_at, datetime.now(UTC)
    template = await cluster.get_template(session.spec.template) if expiry and expiry <= now else None
    delay = template.spec.lifecycle.delete_after_expiry if template else None
    return bool(expiry and delay and expiry + length_of(delay) <= now)


async def overdue_warning(cluster: Cluster, sessions: Iterable[Session]) -> str | None:
    if overdue := [session for session in sessions if await is_overdue(cluster, session)]:
        return (
            f"Only the hold keeps these expired sessions: {names_of(overdue)}. Without it they are deleted at"
            ' once, with each home whose reclaimPolicy is Delete. "kubectl vdi extend" would keep them.'
        )
    return None


def is_reported_locked(session: Session) -> bool:
    """Goes by the Ready condition, because a problem such as a missing template replaces `status.reason`."""
    ready = session.status.condition("Ready")
    return ready is not None and ready.reason == Reason.LOCKED


async def wait_for_each(
    cluster: Cluster, sessions: Iterable[Session], is_done: Callable[[Session], bool], max_wait: timedelta
) -> None:
    """A session that is deleted meanwhile counts as done. Lifting a hold may well cause that."""
    deadline = time.monotonic() + max_wait.total_seconds()
    for key in (session.meta.key for session in sessions):
        while body := await cluster.client.get(SESSIONS, key):
            session = read_session(body)
            if not isinstance(session, Session) or session.meta.deleting or is_done(session):
                break
            if time.monotonic() >= deadline:
                raise Failure(
                    f'Session {key} still says: {session.status.message} "kubectl vdi doctor" may say why.'
                )
            await asyncio.sleep(_POLL_SECONDS)


def names_of(sessions: Iterable[Session]) -> str:
    return ", ".join(str(session.meta.key) for session in sessions)


async def fail_if_held(cluster: Cluster, session: Session) -> None:
    """Holds also where the admission policy is off. That policy refuses a caller who may not list locks."""
    locks = await unless_forbidden(locks_on(cluster.client, session.spec.user))
    if held := next((one for one in locks or () if one.spec.hold), None):
        raise Failure(
            f'Session "{session.meta.name}" cannot be deleted, because VDIUserLock "{held.meta.name}" holds the'
            f" data of {session.spec.user}."
        )
