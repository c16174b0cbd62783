"""What the API makes of a request's query parameters."""

import pytest
from aiohttp.test_utils import make_mocked_request

from vdi_operator.api.meta import Key
from vdi_operator.api.status import Phase
from vdi_operator.gateway.api.backups import BackupFolder
from vdi_operator.gateway.api.call import Call
from vdi_operator.gateway.api.locks import LockedUser
from vdi_operator.gateway.api.session_list import Selection
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.listing.entries import Entry
from vdi_operator.gateway.streams.agent.files.download import DownloadOptions
from vdi_operator.gateway.streams.agent.files.upload import UploadOptions
from vdi_operator.gateway.updates.models import Subscription


def parse(model, query):
    return Call(make_mocked_request("GET", f"/?{query}")).query(model)


@pytest.mark.parametrize(
    ("model", "query", "message"),
    [
        (Selection, "limit=0", "The limit must be from 1 to 500."),
        (Subscription, "limit=501", "The limit must be from 1 to 500."),
        (Selection, "limit=many", "The limit must be a whole number."),
        (Selection, "phase=Up", 'The phase must be "Pending", '),
        (Selection, "all=maybe", 'The value of "all" must be true or false.'),
        (Selection, "search=" + "x" * 257, "The search may have at most 256 characters."),
        (Subscription, "view=list", 'The view must be "home" or "overview".'),
        (LockedUser, "user=", "The user must not be empty."),
        (BackupFolder, "at=noon", 'The value of "at" must be a time with its zone'),
        (DownloadOptions, "format=tar", 'The format must be "zip".'),
        (DownloadOptions, "after=!", 'The value of "after" must be one that an earlier page gave.'),
        (UploadOptions, "size=-1", "The size must be at least 0."),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else None,
)
def test_an_invalid_parameter_is_named_as_the_field_and_explained_in_plain_words(model, query, message):
    with pytest.raises(HttpError) as refusal:
        parse(model, query)

    assert (refusal.value.status, refusal.value.field) == (422, query.partition("=")[0])
    assert str(refusal.value).startswith(message)


@pytest.mark.parametrize(
    "token", ["a", "a/", "/b", "a/b/c", "A/b", "a.b/c", "a/b%0A", "a/-b", "a" * 64 + "/b"]
)
def test_a_continue_token_that_no_page_can_have_given_is_refused(token):
    with pytest.raises(HttpError) as refusal:
        parse(Selection, f"continue={token}").after()

    assert refusal.value.field == "continue"


def test_the_key_of_any_session_is_a_continue_token():
    assert parse(Selection, "continue=lab-1/ada.2").after() == Key("lab-1", "ada.2")


@pytest.mark.parametrize(
    ("search", "matches"),
    [("Physics/lab", True), ("physics/", True), ("lab+physics", True), ("desktops/lab", False)],
)
def test_a_search_finds_a_session_by_its_namespace_and_name_as_they_are_printed(search, matches):
    entry = Entry(Key("physics", "lab"), "uid", "ada", frozenset(), (), Phase.RUNNING, "Running", "Xfce", {})

    assert parse(Selection, f"search={search}").filter().matches(entry) is matches
