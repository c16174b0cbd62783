"""One-time tickets, with which someone who may write a session opens it in a browser.

The CLI writes a ticket's hash, its expiry and its user into an annotation of the session, and the gateway redeems
it. The admission policy ensures that the user and the groups named there are the writer's own.
"""

import hmac
import secrets
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

from vdi_operator.actions.sessions import fetch_body, retry_on_conflict
from vdi_operator.api.meta import Json, Key, Meta
from vdi_operator.api.names import TICKET_ANNOTATION, digest
from vdi_operator.api.resources import OWN_USER_REVIEWS, SESSIONS
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import ApiError

if TYPE_CHECKING:
    from vdi_operator.policy.access import Person

TICKET_SECONDS = 60
_CLOCK_SKEW_SECONDS = 300
_SECONDS_TO_REDEEM = 5


class Caller(NamedTuple):
    name: str
    groups: tuple[str, ...]
    now: datetime
    """The time by the API server's clock, which is closer to the gateway's than a laptop's is."""


async def who_am_i(client: Client) -> Caller:
    review = await client.create(OWN_USER_REVIEWS, {})
    user = review["status"]["userInfo"]
    now = datetime.fromisoformat(review["metadata"]["creationTimestamp"])
    return Caller(user["username"], tuple(user.get("groups", ())), now)


async def issue(client: Client, session: Meta) -> str:
    """Returns a new ticket for the caller. It replaces the session's earlier ticket, if that is still unused."""
    return await _write(client, session, await who_am_i(client), if_unchanged=False)


async def issue_in_turn(client: Client, session: Meta, own_earlier: str = "") -> str:
    """Like `issue`, but gives another ticket a few seconds to be redeemed. It does not wait for `own_earlier`.

    A session holds one ticket. Commands that sign in at once would otherwise keep replacing each other's.
    """
    caller, asked_at = await who_am_i(client), time.monotonic()

    @retry_on_conflict
    async def attempt() -> str:
        live = Meta.read(await fetch_body(client, session.key, session.uid))
        now = caller.now + timedelta(seconds=time.monotonic() - asked_at)
        if _is_about_to_be_redeemed(live, now) and _recorded(live).get("hash") != [_hash(live, own_earlier)]:
            raise ApiError(
                409, "Conflict", f'Too many commands are signing in to "{session.name}". Try again.'
            )
        return await _write(client, live, caller._replace(now=now), if_unchanged=True)

    return await attempt()


def _is_about_to_be_redeemed(session: Meta, now: datetime) -> bool:
    try:
        (expires,) = _recorded(session)["expires"]
        return abs(int(expires) - TICKET_SECONDS - now.timestamp()) < _SECONDS_TO_REDEEM
    except (KeyError, ValueError, OverflowError):
        return False


async def _write(client: Client, session: Meta, caller: Caller, *, if_unchanged: bool) -> str:
    ticket = secrets.token_urlsafe(32)
    lines = [
        f"hash={_hash(session, ticket)}",
        f"expires={int(caller.now.timestamp()) + TICKET_SECONDS}",
        f"user={caller.name}",
        *(f"group={group}" for group in caller.groups),
    ]
    patch = {"metadata": {"annotations": {TICKET_ANNOTATION: "\n".join(lines)}}}
    await client.merge(SESSIONS, session, patch, if_unchanged=if_unchanged)
    return ticket


def _recorded(session: Meta) -> dict[str, list[str]]:
    recorded: dict[str, list[str]] = {}
    for line in session.annotations.get(TICKET_ANNOTATION, "").split("\n"):
        name, equals, value = line.partition("=")
        if equals:
            recorded.setdefault(name, []).append(value)
    return recorded


def holder(session: Meta, ticket: str, now: datetime) -> "Person | None":
    """Returns the user that the ticket was issued to, if it is this session's ticket and has not expired."""
    # The CLI only issues tickets, and would spend a tenth of its start on importing the template's models.
    from vdi_operator.policy.access import Person

    recorded = _recorded(session)
    try:
        (expected,), (expires,), (user,) = recorded["hash"], recorded["expires"], recorded["user"]
        left = int(expires) - now.timestamp()
    except (KeyError, ValueError, OverflowError):
        return None
    matches = hmac.compare_digest(expected.encode(), _hash(session, ticket).encode())
    if matches and 0 < left <= TICKET_SECONDS + _CLOCK_SKEW_SECONDS:
        return Person(user, tuple(recorded.get("group", ())))
    return None


@retry_on_conflict
async def redeem(
    client: Client, key: Key, ticket: str, now: datetime, vet: Callable[["Person"], None]
) -> tuple["Person", Json] | None:
    """Uses a ticket up, and returns its user and its session, or None if the ticket is not valid.

    The write has a precondition, so only one of several replicas that try at once succeeds. `vet` is called with
    the user first. If it raises, the ticket stays unused.
    """
    body = await client.get(SESSIONS, key)
    meta = Meta.read(body) if body else None
    if meta is None or (person := holder(meta, ticket, now)) is None:
        return None
    vet(person)
    used = {"metadata": {"annotations": {TICKET_ANNOTATION: None}}}
    return person, await client.merge(SESSIONS, meta, used, if_unchanged=True)


def _hash(session: Meta, ticket: str) -> str:
    return digest(f"{session.uid}/{ticket}", 64)
