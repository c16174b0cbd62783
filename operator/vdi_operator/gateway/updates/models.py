"""What a client asks of the websocket `updates`, and what it gets."""

from typing import Literal

from pydantic import Field

from vdi_operator.api.fields import Model
from vdi_operator.gateway.api.locks import LockSummary
from vdi_operator.gateway.api.models import Account, HomeView, SessionView, TemplateView
from vdi_operator.gateway.api.session_list import MAX_LIMIT, Narrowing, key_in_token
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.updates.paging import Position


class Subscription(Narrowing):
    view: Literal["home", "overview"] = Field(
        "home",
        description="`home` pages the sessions that are shared with you, and has `own`, `homes` and `templates`."
        " `overview` pages all that you may see, and has `locks`. With `uid`, only `page` has that session.",
    )
    limit: int = Field(50, ge=1, le=MAX_LIMIT, description="The size of the page.")
    until: str = Field(
        "", max_length=320, description="In place of `continue`: the `previous` of the page after this one."
    )

    def position(self) -> Position:
        if self.until and self.continue_:
            raise HttpError(422, 'Pass either "continue" or "until", but not both.', "until")
        return Position(self.after(), key_in_token(self.until, "until"), self.limit)


class ListedSession(SessionView):
    status: str = Field(description="The portal's word for its state, such as Running or Stuck.")
    active_shares: int = Field(description="How many of `sharedWith` have not ended.")


class PermissionsView(Model):
    oversees: bool = Field(
        description="Whether you manage or observe a session. For `overview`, an empty namespace counts too."
    )
    may_lock: bool


class Summary(Model):
    total: int = Field(description="How many sessions match, on all pages.")
    counts: dict[str, int] | None = Field(None, description="For `overview`, as in a list of sessions.")
    rosters: list[str] | None = Field(None, description="For `overview`, as in a list of sessions.")


class PageView(Model):
    uids: list[str]
    continue_: str | None = Field(alias="continue", description="Pass it to get the next page.")
    previous: str | None = Field(
        None, description="Pass it as `until` to get the page before. The first page has none."
    )


class Update(Model):
    """A message has only the fields that have changed. Null means that the gateway cannot tell."""

    heartbeat_seconds: int | None = Field(
        None, description="A message, if only `{}`, comes at least this often."
    )
    account: Account | None = None
    permissions: PermissionsView | None = None
    problem: str | None = Field(None, description="Why something is null, or may be out of date.")
    announcement: str | None = None
    own: list[str] | None = Field(None, description="The UIDs of your own sessions.")
    page: PageView | None = None
    summary: Summary | None = None
    sessions: list[ListedSession] = Field(
        [], description="Those of `own` and `page` that are new or have changed."
    )
    homes: list[HomeView] | None = None
    templates: list[TemplateView] | None = None
    locks: list[LockSummary] | None = Field(None, description="Null also if you may not list locks.")
    restores_version: str | None = Field(
        None, description="With `uid`: it changes when the session's restores do."
    )
