"""The handler that lists sessions, and the query that narrows and pages a list."""

import re
import sys

from aiohttp import web
from pydantic import Field

from vdi_operator.api.fields import OBJECT_NAME_PATTERN
from vdi_operator.api.meta import Key
from vdi_operator.api.session import Session
from vdi_operator.api.status import Phase
from vdi_operator.gateway.api.call import Call
from vdi_operator.gateway.api.models import Body, SessionList
from vdi_operator.gateway.api.views import session_view
from vdi_operator.gateway.auth.authenticator import Principal
from vdi_operator.gateway.auth.discovery import NO_OVERSIGHT
from vdi_operator.gateway.errors import HttpError, quoted
from vdi_operator.gateway.lister import Lister
from vdi_operator.gateway.listing.entries import NO_FILTER, Entry, Filter
from vdi_operator.gateway.listing.person_list import Page, PersonList, audiences_of
from vdi_operator.gateway.services import Services
from vdi_operator.kube.label_selector import InvalidSelector, LabelSelector

MAX_LIMIT = 500
# A filter is applied to every session of a list in one go, and then to each change.
_MAX_TERMS = 16
_COMPRESS_FROM_SESSIONS = 10


class Narrowing(Body):
    label_selector: str = Field("", max_length=2048, description="As for `kubectl get -l`.")
    search: str = Field(
        "",
        max_length=256,
        description="Words that must each be part of the user, `namespace/name`, `displayName` or the portal's"
        " word for the status, in any letter case.",
    )
    namespace: str | None = Field(None, max_length=63)
    phase: Phase | None = None
    uid: str | None = Field(
        None, max_length=64, description="Only this session, by whichever right you may see it."
    )
    continue_: str = Field("", alias="continue", max_length=320, description="From the page before.")

    def filter(self, *, paged: bool = True) -> Filter:
        """An unpaged list has always taken a selector of any number of requirements, and still does."""
        words = tuple(sorted(set(self.search.lower().split())))
        if len(words) > _MAX_TERMS:
            raise HttpError(422, f"A search can have at most {_MAX_TERMS} words.", "search")
        selector = _parse_selector(self.label_selector)
        if paged and len(selector.requirements) > _MAX_TERMS:
            raise HttpError(
                422, f"A label selector can have at most {_MAX_TERMS} requirements.", "labelSelector"
            )
        wanted = Filter(selector, self.namespace or None, self.phase, words)
        return NO_FILTER if wanted == NO_FILTER else wanted  # Most portals then share one object.

    def after(self) -> Key | None:
        return key_in_token(self.continue_, "continue")


class Selection(Narrowing):
    all: bool = False
    limit: int | None = Field(
        None,
        ge=1,
        le=MAX_LIMIT,
        description="The size of a page. With it, the answer has `total`, `counts` and `continue`.",
    )


async def list_sessions(call: Call) -> web.Response:
    """Your sessions and those shared with you. With `all`, also those that you manage or observe."""
    services, principal, selection = call.services, await call.principal(), call.query(Selection)
    wanted, after, lister, authorizer = (
        selection.filter(paged=selection.limit is not None),
        selection.after(),
        services.lister,
        services.authorizer,
    )
    await services.request_pacer.pause()
    named, oversight = named_sessions(lister, principal, selection.uid), NO_OVERSIGHT
    if named is None:
        oversight = await services.discovery.oversight(principal) if selection.all else NO_OVERSIGHT
        grants, audiences = {}, audiences_of(principal.person, oversight)
        singles = lister.sessions_of(call.user)
    else:
        grants, audiences = {one.meta.uid: await authorizer.grant(principal, one) for one in named}, []
        singles = [one for uid, grant in grants.items() if grant and (one := lister.session_with_uid(uid))]

    listed = PersonList(services.index, wanted, audiences, entries_of(services, singles), [])
    page = listed.page(after, selection.limit or sys.maxsize)
    summary: dict[str, object] = {"rosters": rosters} if (rosters := listed.rosters()) else {}
    if selection.limit:
        summary |= {"total": listed.total(), "counts": listed.counts(), "continue": continue_token(page)}
    del listed  # The index would keep its filter up to date for as long as this request waits for its turns.
    items = []
    for entry in page.entries:
        await services.request_pacer.pause()
        if session := lister.session_with_uid(entry.uid):
            permissions = oversight.permissions_in(entry.key.namespace)
            if grant := grants.get(entry.uid) or authorizer.grant_without_review(
                principal, session, *permissions
            ):
                items.append(session_view(services, session, grant, call.user).model_dump_json())

    # The items are encoded one by one, because encoding thousands at once would hold up the event loop.
    envelope = SessionList.model_validate({"items": [], **summary}).model_dump_json(exclude_unset=True)
    response = web.json_response(
        text=envelope.replace('"items":[]', f'"items":[{",".join(items)}]', 1),
    )
    if len(items) >= _COMPRESS_FROM_SESSIONS:
        response.enable_compression()
    return response


def named_sessions(lister: Lister, principal: Principal, uid: str | None) -> list[Session] | None:
    """The sessions that a ticket or the query's `uid` confines a list to. None if neither does."""
    uids = principal.session_uids if uid is None else [uid]
    return None if uids is None else list(filter(None, map(lister.session_with_uid, uids)))


def entries_of(services: Services, sessions: list[Session]) -> list[Entry]:
    return [services.index.entry(session.meta.key) for session in sessions]


def continue_token(page: Page) -> str | None:
    """A page begins after a name, and not at a position, so sessions that come and go shift nothing past a reader."""
    return str(page.entries[-1].key) if page.next_key else None


def key_in_token(token: str, parameter: str) -> Key | None:
    if not token:
        return None
    namespace, _, name = token.partition("/")
    if "." in namespace or not (_is_name(namespace, 63) and _is_name(name, 253)):
        raise HttpError(422, f'The value of "{parameter}" must be one that an earlier page gave.', parameter)
    return Key(namespace, name)


def _is_name(text: str, max_length: int) -> bool:
    return len(text) <= max_length and re.fullmatch(OBJECT_NAME_PATTERN, text) is not None


def _parse_selector(text: str) -> LabelSelector:
    try:
        return LabelSelector.parse(text)
    except InvalidSelector as error:
        fault = f"cannot have {quoted(error.requirement)}" if error.requirement else "has a comma too many"
        forms = "key=value, key!=value, key in (a,b), key notin (a,b), key>1, key<9, key or !key"
        raise HttpError(422, f"The label selector {fault}. Write {forms}.", "labelSelector") from error
