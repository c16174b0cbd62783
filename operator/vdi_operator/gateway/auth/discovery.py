"""Finds out where a person may oversee sessions and start templates, in as few access reviews as will do.

Every function raises KubeError if a review fails, because an unknown answer must not pass for "no".
"""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from vdi_operator.api.meta import Key, Resource
from vdi_operator.api.resources import LOCKS, SESSIONS, TEMPLATES
from vdi_operator.gateway.auth.authenticator import Principal
from vdi_operator.gateway.auth.authorizer import Authorizer
from vdi_operator.gateway.auth.role_bindings import RoleBindings
from vdi_operator.gateway.lister import Lister
from vdi_operator.kube.permissions import Permission

T = TypeVar("T")

# Hundreds of reviews at once would use up their time limit while they wait for a connection.
_REVIEWS_AT_ONCE = 8

Usable = frozenset[str] | None
"""The names of the templates that a person may use. None stands for all of them, including future ones."""
Startable = tuple[tuple[str, Usable], ...]
"""Each namespace in which a person may create sessions, with the templates that they may use there."""


@dataclass(frozen=True, slots=True)
class Oversight:
    """Where a person may see every session. Each value says whether they also manage them."""

    namespaces: Mapping[str, bool] = field(default_factory=dict)
    everywhere: bool | None = None

    def __bool__(self) -> bool:
        return self.everywhere is not None or bool(self.namespaces)

    def permissions_in(self, namespace: str) -> tuple[bool, bool]:
        """Answers like `Authorizer.admin_permissions`."""
        manages = self.namespaces.get(namespace, self.everywhere)
        return bool(manages), manages is not None

    def covers_a_session(self, lister: Lister) -> bool:
        if self.everywhere is not None:
            return len(lister.sessions) > 0
        return any(map(lister.has_sessions_in, self.namespaces))


NO_OVERSIGHT = Oversight()


class Discovery:
    def __init__(
        self, authorizer: Authorizer, bindings: RoleBindings, lister: Lister, offered: tuple[str, ...]
    ) -> None:
        """`offered` are the namespaces in which the gateway creates sessions."""
        self._authorizer = authorizer
        self._bindings = bindings
        self._lister = lister
        self._offered = offered

    async def oversight(self, principal: Principal) -> Oversight:
        if principal.session_uids is not None:
            return NO_OVERSIGHT
        person = principal.person

        async def manages(namespace: str) -> bool | None:
            answers = await self._authorizer.admin_permissions(person, Key(namespace, ""))
            return answers[0] if answers[1] else None

        if everywhere := await manages(""):
            return Oversight(everywhere=True)
        candidates = self._bindings.namespaces_for(person, SESSIONS, "manage", "observe")
        if not self._bindings.hints_are_complete():
            candidates.update(self._lister.namespaces_with_sessions())
        answers = await _ask_each(candidates, manages)
        overseen = {namespace: answer for namespace, answer in answers.items() if answer is not None}
        return Oversight(overseen, everywhere) or NO_OVERSIGHT

    async def may(self, principal: Principal, verb: str) -> bool:
        """Whether the principal has this verb on locks."""
        return principal.session_uids is None and await self._authorizer.is_allowed(
            principal.person, Permission(verb, LOCKS)
        )

    async def startable(self, principal: Principal, templates: Collection[str]) -> Startable:
        """`templates` are the names to ask about, if the person may not use all templates."""
        if principal.session_uids is not None:
            return ()
        person, bindings = principal.person, self._bindings
        is_allowed = functools.partial(self._authorizer.is_allowed, person)

        async def usable_in(namespace: str) -> Usable:
            if await is_allowed(Permission("use", TEMPLATES, namespace)):
                return None
            answers = await _ask_each(
                templates, lambda name: is_allowed(Permission("use", TEMPLATES, namespace, name))
            )
            return frozenset(name for name, allowed in answers.items() if allowed)

        async def where_creates(namespaces: Iterable[str]) -> list[str]:
            answers = await _ask_each(
                namespaces, lambda name: is_allowed(Permission("create", SESSIONS, name))
            )
            return [namespace for namespace, allowed in answers.items() if allowed]

        def worth_asking(resource: Resource, verb: str) -> Collection[str]:
            if not bindings.hints_are_complete():
                return self._offered
            return bindings.namespaces_for(person, resource, verb).intersection(self._offered)

        if len(self._offered) == 1:
            usable = await _ask_each(await where_creates(self._offered), usable_in)
        elif await where_creates([""]):
            usable = dict.fromkeys(self._offered, everywhere := await usable_in(""))
            if everywhere is not None:
                usable |= await _ask_each(worth_asking(TEMPLATES, "use"), usable_in)
        else:
            usable = await _ask_each(await where_creates(worth_asking(SESSIONS, "create")), usable_in)
        return _shared(
            tuple((namespace, usable[namespace]) for namespace in self._offered if namespace in usable)
        )


@functools.lru_cache(maxsize=256)
def _shared(startable: Startable) -> Startable:
    """Most people get the same answer, and every open portal keeps its own, so equal answers are one object."""
    return startable


async def _ask_each(names: Iterable[str], ask: Callable[[str], Awaitable[T]]) -> dict[str, T]:
    remaining, answers = list(names), dict[str, T]()
    while remaining:
        batch, remaining = remaining[:_REVIEWS_AT_ONCE], remaining[_REVIEWS_AT_ONCE:]
        answers |= zip(batch, await asyncio.gather(*map(ask, batch)), strict=True)
    return answers
