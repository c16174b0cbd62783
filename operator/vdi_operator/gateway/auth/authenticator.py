"""Finds out who a request comes from, by its bearer token or its sign-in cookie."""

import secrets
import time
from dataclasses import dataclass, field
from typing import Self

from aiohttp import web

from vdi_operator.api.meta import Json
from vdi_operator.api.names import digest
from vdi_operator.gateway.audit import USER
from vdi_operator.gateway.auth.cookies import Cookies
from vdi_operator.gateway.auth.locks import Locks
from vdi_operator.gateway.auth.oidc import Provider
from vdi_operator.gateway.auth.sign_outs import SignOuts
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.sites import SITE, changes_state, check_origin
from vdi_operator.policy.access import Person

_COOKIE = "user"


@dataclass(frozen=True, slots=True)
class Principal:
    """An authenticated person, with the end of their sign-in as a Unix time."""

    person: Person
    expires: float
    session_uids: tuple[str, ...] | None = None
    """The only sessions that this principal may reach, as after a ticket. None after a full sign-in."""
    sign_in_id: str = field(default_factory=lambda: secrets.token_hex(16))
    """Shared by all cookies and connections that one sign-out ends."""
    logout_hint: str | None = field(default=None, repr=False)
    """The ID token, by which the identity provider knows whom to sign out."""
    began: float = field(default_factory=time.time)
    """When the sign-in began. A lock ends those that began before it."""

    def to_json(self) -> Json:
        """The keys are stored in cookies, so they must stay readable by other versions of the gateway."""
        return {
            "user": self.person.name,
            "groups": self.person.groups,
            "until": self.expires,
            "only": self.session_uids,
            "id": self.sign_in_id,
            "hint": self.logout_hint,
            "since": self.began,
        }

    @classmethod
    def from_json(cls, content: Json) -> Self:
        session_uids = None if content["only"] is None else tuple(content["only"])
        # An earlier release's cookies have no ID. Those of one sign-in share their expiry, to the microsecond.
        sign_in_id = content.get("id") or digest(f"{content['user']} {content['until']}", 32)
        person = Person(content["user"], tuple(content["groups"]))
        return cls(
            person, content["until"], session_uids, sign_in_id, content.get("hint"), content.get("since", 0)
        )


class Authenticator:
    def __init__(
        self, cookies: Cookies, provider: Provider | None, sign_outs: SignOuts, locks: Locks
    ) -> None:
        self._locks = locks
        self._sign_outs = sign_outs
        self._cookies = cookies
        self._provider = provider

    async def authenticate(self, request: web.Request) -> Principal:
        """Returns the principal of a request to the portal or the API, or raises 401. A locked person gets 403."""
        principal = await self.identify(request)
        self._locks.refuse(principal.person.name)
        return principal

    async def identify(self, request: web.Request) -> Principal:
        """Like `authenticate`, but also returns a locked person, who may still sign out."""
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self._provider:
            person, issued, expires = await self._provider.verify(token)
            # The signature is left out, because one token's signature can be written in several ways.
            sign_in_id = digest(token.rpartition(".")[0], 32)
            principal = self.unless_signed_out(
                Principal(person, expires, sign_in_id=sign_in_id, began=issued)
            )
        elif (principal := await self.read_cookie(request)) and changes_state(request):
            request[USER] = principal.person.name
            check_origin(request, request[SITE].portal)
        if principal is None:
            raise HttpError(401, "You are not signed in, or your sign-in has expired.")
        request[USER] = principal.person.name
        return principal

    async def read_cookie(self, request: web.Request) -> Principal | None:
        content = await self._cookies.read(request, _COOKIE)
        return self.unless_signed_out(Principal.from_json(content)) if content else None

    def unless_signed_out(self, principal: Principal) -> Principal | None:
        """A person who is still locked is returned, so that the caller can refuse them with the lock's message."""
        user = principal.person.name
        ended_by_lock = not self._locks.is_locked(user) and self._locks.has_ended(user, principal.began)
        return None if ended_by_lock or self._sign_outs.has_ended(principal.sign_in_id) else principal

    async def write_cookie(
        self, request: web.Request, response: web.StreamResponse, principal: Principal
    ) -> None:
        request[USER] = principal.person.name
        await self._cookies.write(request, response, _COOKIE, principal.to_json(), principal.expires)

    def remove_cookie(self, request: web.Request, response: web.StreamResponse) -> None:
        self._cookies.remove(request, response, _COOKIE)
