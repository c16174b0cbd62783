"""Who reaches a desktop, and who an ID token names."""

from datetime import timedelta

import pytest
import samples
from hypothesis import given
from hypothesis import strategies as st

from vdi_operator.api.session import Access
from vdi_operator.gateway.auth.claims import person_of
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.settings import OidcSettings
from vdi_operator.policy.access import Person, connection_policy, grant_for

BOB = Person("bob", ("staff",))
ORDER = [None, Access.VIEW, Access.CONTROL]
ISSUER = "https://id.example.com"

shares = st.lists(
    st.builds(
        lambda whom, access, seconds: (
            whom | {"access": access, "expiresAt": (samples.NOW + timedelta(seconds=seconds)).isoformat()}
        ),
        st.sampled_from([{"user": "bob"}, {"user": "staff"}, {"group": "staff"}, {"group": "bob"}]),
        st.sampled_from(["View", "Control"]),
        st.integers(-1, 1),
    ),
    max_size=4,
)


def access_of(person, shared, **template):
    terms = connection_policy(samples.template(**template).spec)
    grant = grant_for(person, samples.session(sharedWith=shared).spec, terms, samples.NOW)
    return grant and grant.access


@given(shares, st.sampled_from(["None", "View", "Control"]))
def test_a_guest_gets_the_best_live_share_up_to_the_templates_limit(shared, limit):
    live = [
        share["access"]
        for share in shared
        if (share.get("user") == "bob" or share.get("group") == "staff")
        and share["expiresAt"] > samples.NOW.isoformat()
    ]
    best = max(live, key=ORDER.index, default=None)
    expected = min(best, None if limit == "None" else limit, key=ORDER.index)
    assert access_of(BOB, shared, sharing=limit) == expected
    assert access_of(Person("eve"), shared, sharing=limit) is None


@given(shares)
def test_an_http_desktop_is_never_opened_by_a_view_share(shared):
    viewing = [share | {"access": "View"} for share in shared]
    assert access_of(BOB, viewing, display={"protocol": "HTTP", "auth": {"type": "None"}}) is None


def settings(claim="sub", prefix=None):
    return OidcSettings(
        issuer=ISSUER,
        client_id="vdi",
        client_secret=None,
        scopes="openid",
        username_claim=claim,
        username_prefix=prefix,
        groups_claim="groups",
        groups_prefix="idp:",
        ca_file=None,
    )


@pytest.mark.parametrize(
    ("claim", "prefix", "name"),
    [
        ("sub", None, f"{ISSUER}#42"),
        ("sub", "-", "42"),
        ("sub", "idp:", "idp:42"),
        ("email", None, "a@example.com"),
        ("email", "idp:", "idp:a@example.com"),
    ],
)
def test_names_get_the_prefixes_that_the_api_server_gives_them(claim, prefix, name):
    person = person_of({"sub": "42", "email": "a@example.com", "groups": "staff"}, settings(claim, prefix))
    assert person == Person(name, ("idp:staff", "system:authenticated"))


@pytest.mark.parametrize(
    "claims",
    [
        {},
        {"email": 7},
        *({"email": "a@example.com", "email_verified": not_true} for not_true in (False, "true")),
    ],
)
def test_a_missing_or_unverified_address_is_refused(claims):
    with pytest.raises(HttpError, match="email"):
        person_of(claims, settings("email"))


IN, OUT = {"PasteIn", "Upload"}, {"CopyOut", "Download"}


def capabilities(person, shared=(), started_with=None, **template):
    def spec(fields):
        return samples.template(**{"agent": {"enabled": True}} | fields).spec

    policy = connection_policy(
        spec(template), None if started_with is None else spec(started_with).connection
    )
    session = samples.session(user="alice", sharedWith=list(shared)).spec
    return set(grant_for(Person(person), session, policy, samples.NOW).capabilities)


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ({}, IN | OUT | {"Tunnel", "Listen"}),
        ({"agent": {}, "tunnels": True, "audio": {"microphone": True}}, {"PasteIn", "CopyOut"}),
        ({"clipboard": "None"}, {"Listen"}),
        ({"clipboard": "ToDesktop"}, IN | {"Listen"}),
        ({"clipboard": "FromDesktop", "audio": {"output": False}}, OUT),
        ({"files": "None"}, {"PasteIn", "CopyOut", "Listen"}),
        ({"clipboard": "None", "files": "Both"}, {"Upload", "Download", "Tunnel", "Listen"}),
        (
            {"clipboard": "None", "tunnels": True, "audio": {"microphone": True}},
            {"Tunnel", "Listen", "Speak"},
        ),
    ],
)
def test_only_the_channels_that_the_template_allows_are_open(template, expected):
    assert capabilities("alice", **template) == expected | {"Input"}
    assert capabilities("bob", [{"user": "bob", "access": "View"}], **template) == expected & {"Listen"}


@pytest.mark.parametrize("strict", [{"clipboard": "None"}, {"files": "None"}, {"agent": {}}])
def test_editing_the_template_closes_a_running_desktops_channels_and_opens_none(strict):
    closed = capabilities("alice", **strict)
    assert (
        capabilities("alice", started_with=strict)
        == capabilities("alice", started_with={}, **strict)
        == closed
    )


def test_deleting_the_template_closes_the_agents_channels():
    started_with = samples.template(agent={"enabled": True}).spec.connection
    assert connection_policy(None, started_with).capabilities == {"Input", "PasteIn", "CopyOut"}
