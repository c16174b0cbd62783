"""Signing in with a one-time ticket."""

import pytest

from vdi_testkit.clients.visitor import api_path

pytestmark = pytest.mark.api_only

ANNOTATION = "vdi-operator.dev/ticket"


def redeem(visitor, session, ticket):
    return visitor.post(api_path(session, "ticket"), {"ticket": ticket})


def test_a_ticket_reaches_its_one_session(gateway, desktops, issue_ticket):
    first, second = desktops.create(), desktops.create("other", user="alice@example.com")
    visitor, ticket = gateway.anonymous(), issue_ticket(first)
    assert redeem(visitor, second, ticket).status == 401
    assert redeem(visitor, first, ticket).status == 204

    assert [item["name"] for item in visitor.get("/api/v1/sessions").json()["items"]] == ["alice"]
    assert visitor.get(api_path(second)).status == 404
    assert visitor.post("/api/v1/sessions", {"template": desktops.default_template.name}).status == 403

    assert redeem(visitor, second, issue_ticket(second)).status == 204
    assert len(visitor.get("/api/v1/sessions").json()["items"]) == 2


def test_a_ticket_does_not_turn_a_signed_in_person_into_another(gateway, desktops, issue_ticket):
    session, bob = desktops.create(), gateway.sign_in("bob@example.com")
    ticket = issue_ticket(session)

    assert redeem(bob, session, ticket).status == 409
    assert bob.get("/api/v1/me").json()["user"] == "bob@example.com"
    bob.post("/api/v1/sign-out")
    assert redeem(bob, session, ticket).status == 204


def test_neither_ticket_nor_cookie_passes_to_a_successor_of_the_same_name(
    gateway, desktops, issue_ticket, write_ticket
):
    session, visitor = desktops.create(), gateway.anonymous()
    assert redeem(visitor, session, issue_ticket(session)).status == 204
    ticket = issue_ticket(session)
    written = session.read()["metadata"]["annotations"][ANNOTATION]
    session.delete()
    write_ticket(desktops.running(), written)

    assert redeem(gateway.anonymous(), session, ticket).status == 401
    assert visitor.get(api_path(session)).status == 404


@pytest.mark.parametrize("seconds", [-1, 3600])
def test_a_ticket_that_is_past_or_too_far_from_its_end_is_refused(gateway, desktops, issue_ticket, seconds):
    session = desktops.create()
    refused = redeem(gateway.anonymous(), session, issue_ticket(session, seconds))
    assert refused.status == 401
    assert "Get a new one" in refused.json()["error"]["message"]


def test_a_ticket_works_if_the_api_servers_clock_is_ahead(gateway, desktops, issue_ticket):
    session = desktops.create()
    assert redeem(gateway.anonymous(), session, issue_ticket(session, 60 + 120)).status == 204


def test_garbage_in_place_of_a_ticket_harms_nothing(gateway, desktops, write_ticket):
    session = desktops.running()
    pod = session.pod()
    for garbage in ("", "hash=ü\nexpires=soon\nuser=alice@example.com", "expires=" + "9" * 5000):
        write_ticket(session, garbage)
        assert redeem(gateway.anonymous(), session, "ü").status == 401
    session.keeps(pod)
