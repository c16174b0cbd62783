"""People who are in more groups than one cookie holds, as is usual with Entra ID and Active Directory."""

import uuid
from urllib.parse import urlencode, urlsplit

import pytest

from vdi_testkit.clients.visitor import api_path

pytestmark = pytest.mark.api_only

BOB = "bob@example.com"
TICKET = "vdi-operator.dev/ticket"


def guids(count):
    return [str(uuid.uuid4()) for _ in range(count)]


def sign_in(visitor, groups):
    return visitor.get(visitor.authorize("/auth/login", BOB, groups))


@pytest.mark.parametrize("count", [200, 1000])
def test_the_last_of_many_groups_opens_a_desktop_that_sees_none_of_the_cookies(gateway, web_desktop, count):
    groups = guids(count)
    desktop = web_desktop(sharedWith=[{"group": groups[-1], "access": "Control"}])
    bob = gateway.sign_in(BOB, groups)
    assert bob.get("/api/v1/me").json()["groups"] == [*groups, "system:authenticated"]

    origin = bob.enter(desktop.session)
    cookies = bob.cookies[urlsplit(origin).hostname]
    overwrite = urlencode({"header": [f"Set-Cookie: {name}=x" for name in cookies]}, doseq=True)
    answer = bob.get(f"{origin}/?{overwrite}")

    assert (answer.status, answer.headers.getlist("Set-Cookie")) == (200, [])
    assert "Cookie" not in desktop.requests[0].headers
    assert all(len(name + value) <= 4096 for name, value in cookies.items())


def test_no_part_of_a_cookie_outlives_its_sign_in(gateway, provider):
    bob = gateway.sign_in(BOB, guids(300))
    earlier = dict(bob.cookies["localhost"])
    bob.cookies.pop(urlsplit(provider.issuer).hostname)  # The provider then asks for the groups again.

    assert sign_in(bob, ["staff"]).status == 303
    assert list(bob.cookies["localhost"]) == ["vdi-gateway-user"]

    # A replica of an earlier release replaces only the first part.
    bob.cookies["localhost"] = earlier | bob.cookies["localhost"]
    assert bob.get("/api/v1/me").json()["groups"] == ["staff", "system:authenticated"]

    assert bob.post("/api/v1/sign-out").status == 204
    assert list(bob.cookies["localhost"]) == ["vdi-gateway-signed-out"]


def test_too_many_groups_are_refused_with_the_limit(gateway):
    refused = sign_in(gateway.anonymous(), guids(1300))
    assert refused.status == 413
    assert "32000" in refused.json()["error"]["message"]


def test_a_ticket_carries_many_groups(gateway, desktops, issue_ticket, kubectl):
    session, groups, alice = desktops.create(), guids(200), gateway.anonymous()
    ticket = issue_ticket(session)
    lines = [session.read()["metadata"]["annotations"][TICKET], *(f"group={group}" for group in groups)]
    identity = ["--as=alice@example.com", *(f"--as-group={group}" for group in groups)]
    kubectl("annotate", "--overwrite", "vdisession", session.name, f"{TICKET}=" + "\n".join(lines), *identity)

    assert alice.post(api_path(session, "ticket"), {"ticket": ticket}).status == 204
    assert alice.get("/api/v1/me").json()["groups"] == groups
