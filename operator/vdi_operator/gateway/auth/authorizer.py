"""Decides what a principal may do with a session.

The gateway writes with its own service account, so the chart's admission policy never sees the person. The
authorizer therefore asks RBAC the same questions through SubjectAccessReviews. Reads use cached answers, and
writes always ask again. A change to a role or a binding at once outdates the answers about those whom it names. What
owners and guests may do on a desktop follows from the session alone.
"""

import asyncio
import time
from collections import OrderedDict
from datetime import UTC, datetime

from vdi_operator.api.meta import Key
from vdi_operator.api.names import digest
from vdi_operator.api.resources import SESSIONS, TEMPLATES
from vdi_operator.api.session import Session
from vdi_operator.gateway.auth.authenticator import Principal
from vdi_operator.gateway.auth.role_bindings import RoleBindings
from vdi_operator.gateway.errors import HttpError, no_such_session
from vdi_operator.gateway.lister import Lister
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import KubeError, Unreachable
from vdi_operator.kube.permissions import Permission, user_is_allowed
from vdi_operator.policy.access import ConnectionPolicy, Grant, Person, Role, grant_for, share_has_expired

CACHE_SECONDS = 10
OUTAGE_CACHE_SECONDS = 45
_REVIEW_TIMEOUT_SECONDS = 3
_MAX_CACHED_REVIEWS = 20_000


class Authorizer:
    def __init__(self, client: Client, lister: Lister, bindings: RoleBindings) -> None:
        self._client = client
        self._lister = lister
        self._bindings = bindings
        self._in_flight: dict[tuple[tuple[str, Permission], float], asyncio.Task[bool]] = {}
        self._reviews: OrderedDict[tuple[str, Permission], tuple[float, bool]] = OrderedDict()

    async def find(self, principal: Principal, key: Key) -> tuple[Session, Grant]:
        """Returns the session and the principal's grant, or raises 404 if either is missing.

        RBAC is asked even when the session does not exist, so the response time does not reveal whether it
        does.
        """
        session = self._lister.session(key)
        if session is None:
            await self.admin_permissions(principal.person, key)
        elif grant := await self.grant(principal, session):
            return session, grant
        raise no_access(principal, session)

    async def grant(self, principal: Principal, session: Session) -> Grant | None:
        """Returns what the principal may do on this desktop, or None if they may not see it."""
        own = self.grant_without_review(principal, session)
        if own and own.role is Role.OWNER:
            return own
        try:
            manages, observes = await self.admin_permissions(principal.person, session.meta.key)
        except KubeError:
            if own is None:
                raise
            return own  # A guest's share is known without the API server.
        return self.grant_without_review(principal, session, manages, observes)

    def grant_without_review(
        self,
        principal: Principal,
        session: Session,
        manages: bool = False,
        observes: bool = False,
        policy: ConnectionPolicy | None = None,
    ) -> Grant | None:
        """Like `grant`, but takes the RBAC answers as arguments, so it needs no API server.

        A caller who asks for many people can pass the session's `policy`, which saves working it out for each.
        """
        if principal.session_uids is not None and session.meta.uid not in principal.session_uids:
            return None
        policy, now = policy or self._lister.connection_policy(session), datetime.now(UTC)
        spec = session.spec
        if spec.shared_with and self._lister.lock_of(spec.user):
            spec = spec.model_copy(
                update={"shared_with": ()}
            )  # A lock suspends the shares that its user gave.
        return grant_for(principal.person, spec, policy, now, manages=manages, observes=observes)

    async def admin_permissions(self, person: Person, key: Key) -> tuple[bool, bool]:
        """Returns whether the person may manage the session, and whether they may observe it.

        A key with an empty name stands for every session in its namespace.
        """
        manages = await self.is_allowed(person, Permission("manage", SESSIONS, *key))
        return manages, manages or await self.is_allowed(person, Permission("observe", SESSIONS, *key))

    async def require(
        self, person: Person, verb: str, key: Key, owner: str, starts: str | None = None
    ) -> None:
        """Raises 403 unless the person may make a write. `starts` names the template that it may start."""
        where = f'in namespace "{key.namespace}"'
        name = "" if verb == "create" else key.name
        if not await self.review(person, Permission(verb, SESSIONS, key.namespace, name)):
            action = "change" if verb == "patch" else verb
            raise HttpError(
                403,
                f"You cannot {action} desktops {where}. Ask an administrator for the role vdi-operator-user.",
            )
        if owner != person.name and not await self.review(person, Permission("manage", SESSIONS, *key)):
            raise HttpError(
                403, f'This desktop is someone else\'s, and you lack the permission "manage" {where}.'
            )
        if starts and not await self.review(person, Permission("use", TEMPLATES, key.namespace, starts)):
            raise HttpError(
                403,
                f'You lack the permission "use" for the template "{starts}" {where}.'
                " Pick another, or ask an administrator.",
            )

    async def is_allowed(self, person: Person, permission: Permission) -> bool:
        """Answers from the cache for CACHE_SECONDS, and for longer while the API server is unreachable."""
        asked_at, allowed = self._reviews.get(_cache_key(person, permission), (-float("inf"), False))

        def holds_for(seconds: float) -> bool:
            return time.monotonic() - asked_at < seconds and asked_at > self._bindings.changed_at(person)

        if holds_for(CACHE_SECONDS):
            return allowed
        try:
            return await self.review(person, permission)
        except KubeError:
            if holds_for(OUTAGE_CACHE_SECONDS):
                return allowed
            raise

    async def review(self, person: Person, permission: Permission) -> bool:
        """Asks the API server. Those who ask the same meanwhile share the call, unless RBAC has changed since."""
        key = _cache_key(person, permission), self._bindings.changed_at(person)

        def forget(task: asyncio.Task[bool]) -> None:
            del self._in_flight[key]
            if not task.cancelled():
                task.exception()  # If all who asked have left, asyncio would log a failure as never retrieved.

        if key not in self._in_flight:
            self._in_flight[key] = asyncio.create_task(self._ask(person, permission, key[0]))
            self._in_flight[key].add_done_callback(forget)
        return await asyncio.shield(self._in_flight[key])

    async def _ask(self, person: Person, permission: Permission, key: tuple[str, Permission]) -> bool:
        asked_at = time.monotonic()
        try:
            async with asyncio.timeout(_REVIEW_TIMEOUT_SECONDS):
                allowed = await user_is_allowed(self._client, person.name, person.groups, permission)
        except TimeoutError as error:
            raise Unreachable("The cluster did not answer an access review in time.") from error
        # Of two reviews that overlap, the one that began later counts.
        self._reviews[key] = max((asked_at, allowed), self._reviews.get(key, (asked_at, allowed)))
        self._reviews.move_to_end(key)
        if len(self._reviews) > _MAX_CACHED_REVIEWS:
            self._reviews.popitem(last=False)
        return allowed


def no_access(principal: Principal, session: Session | None) -> HttpError:
    """Only someone who has had a share learns that the session exists."""
    if (
        session
        and principal.session_uids is None
        and share_has_expired(principal.person, session.spec, datetime.now(UTC))
    ):
        return HttpError(
            404, f"The share of this desktop has ended. Ask {session.spec.user} to share it again."
        )
    return no_such_session()


def _cache_key(person: Person, permission: Permission) -> tuple[str, Permission]:
    """Holds a digest of the person, because a full cache of people with hundreds of groups would fill the memory."""
    return digest(repr((person.name, person.groups)), 64), permission
