"""What `vdi lock`, `vdi unlock` and `vdi delete` need to know about a person's locks and sessions."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta

from vdi_operator.actions.locks import locks_on
from vdi_operator.actions.sessions import title_of
from vdi_operator.actions.summaries import SessionSummary
from vdi_operator.api.fields import length_of
from vdi_operator.api.lock import LockSpec, fold_case
from vdi_operator.api.meta import Json, Resource
from vdi_operator.api.resources import LOCKS, SESSIONS
from vdi_operator.api.session import Session, UnreadableSession, read_session
from vdi_operator.cli.cluster import Cluster, unless_forbidden
from vdi_operator.cli.terminal import Failure
from vdi_operator.kube.errors import ApiError
from vdi_operator.policy.problem import Reason
from vdi_operator.policy.user_names import UserNames, quote_names

HOLD_LIFTED = "The hold on their data is lifted."
_POLL_SECONDS = 0.2


@contextlib.contextmanager
def naming_the_role() -> Iterator[None]:
    """Replaces RBAC's refusal of a request for VDIUserLocks with the role to ask for."""
    try:
        yield
    except ApiError as error:
        if error.code != 403 or f'resource "{LOCKS.plural}"' not in str(error):
            raise
        raise Failure(
            'You may not lock or unlock people. That needs the role "vdi-operator-locker", bound across the'
            " cluster. Ask an administrator."
        ) from error


async def list_everywhere(cluster: Cluster, resource: Resource, labels: str = "") -> list[Json] | None:
    """None if the caller may not list the resource in all namespaces."""

    async def everywhere() -> list[Json]:
        return [body async for body in cluster.client.list(resource, labels=labels)]

    return await unless_forbidden(everywhere())


def sessions_of(bodies: Iterable[Json], user: str) -> list[Session]:
    """The sessions that a lock on `user` applies to."""
    theirs = [body for body in bodies if fold_case(str(body["spec"].get("user"))) == fold_case(user)]
    return [one for one in map(read_session, theirs) if isinstance(one, Session) and not one.meta.deleting]


def mistaken_name_warning(
    name: str, sessions: Iterable[SessionSummary], home_owners: Iterable[str] = ()
) -> str | None:
    """Says who was probably meant, if nothing belongs to `name` and it resembles a user or names a session."""
    users, owners = set(home_owners), set()
    for session in sessions:
        users.update([session.user], (share.user for share in session.shares if share.user))
        if name in (session.meta.name, str(session.meta.key), title_of(session.meta.name, session.user)):
            owners.add(session.user)
    if fold_case(name) in map(fold_case, users):
        return None
    if owners:
        return (
            f'"{name}" is the name of a session, not of its user. Did you mean {quote_names(sorted(owners))}?'
        )
    if near := UserNames(users).near(name):
        return f'Nothing belongs to "{name}". Did you mean {quote_names(near)}?'
    return None


def describe_change(user: str, before: LockSpec | None, after: LockSpec) -> str:
    """Says what `vdi lock` did. `before` is None if the user was not locked."""
    held = ", and their data is on hold" if after.hold else ""
    if before is None:
        return f'"{user}" is locked{held}.'
    changes = []
    if after.hold != before.hold:
        held = ""
        changes.append("Their data is now on hold." if after.hold else HOLD_LIFTED)
    if after.message != before.message:
        changes.append(f"The message is {'changed' if after.message else 'removed'}.")
    return f'"{user}" is still locked{held}. {" ".join(changes) or "Nothing changed."}'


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


def is_reported_locked(session: Session | UnreadableSession) -> bool:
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
