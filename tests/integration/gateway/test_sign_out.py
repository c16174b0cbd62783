"""A sign-out ends everything that its sign-in opened, on every replica and every host name, and nothing else."""

import copy
import time
from urllib.parse import parse_qs, urlsplit

import pytest
import websocket

from vdi_testkit.clients import rfb
from vdi_testkit.clients.visitor import api_path
from vdi_testkit.fakes.vnc_server import PIXEL, VncServer
from vdi_testkit.operators import write_kubeconfig
from vdi_testkit.proxy import FaultProxy
from vdi_testkit.vdi import install
from vdi_testkit.vdi.gateway import NAME
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.api_only

ALICE, BOB = "alice@example.com", "bob@example.com"
SIGNED_OUT = (1008, "SignedOut")
PROMISED_SECONDS = 5


def copy_of(visitor, gateway):
    other = gateway.anonymous()
    other.cookies = copy.deepcopy(visitor.cookies)
    return other


def sign_out(visitor):
    assert visitor.post("/api/v1/sign-out").status == 204


def is_signed_in(visitor):
    return visitor.get("/api/v1/me").status == 200


def redirect_query(response):
    return {name: value for name, [value] in parse_qs(urlsplit(response.headers["Location"]).query).items()}


def test_it_ends_viewers_and_copied_cookies_on_every_replica_and_after_a_restart(
    gateway, start_gateway, desktops
):
    session, replica = desktops.running(), start_gateway()
    alice, at_home = gateway.sign_in(ALICE), gateway.sign_in(ALICE).at(replica)
    copied = copy_of(alice, replica)
    with (
        VncServer.of(session),
        rfb.connect(alice, session) as here,
        rfb.connect(alice.at(replica), session) as there,
        rfb.connect(at_home, session) as other_computer,
    ):
        sign_out(alice)
        started = time.monotonic()

        assert (here.ending(), there.ending()) == (SIGNED_OUT, SIGNED_OUT)
        assert not is_signed_in(copied)
        assert time.monotonic() - started < PROMISED_SECONDS
        assert other_computer.round_trip() == PIXEL

    replica.restart()
    assert not is_signed_in(copied)
    assert is_signed_in(at_home)


def test_it_ends_an_http_desktops_cookie_websocket_and_unused_entry_token(gateway, web_desktop):
    desktop, alice = web_desktop(), gateway.sign_in(ALICE)
    origin = alice.enter(desktop.session)
    kernel = alice.websocket(f"{origin}/websockify")
    entry = alice.post(api_path(desktop.session, "entry")).json()
    assert alice.get(origin).status == 200

    sign_out(alice)

    assert alice.get(origin).status == 401
    assert kernel.recv_data() == (websocket.ABNF.OPCODE_CLOSE, (1008).to_bytes(2) + b"SignedOut")
    assert alice.submit(entry["url"], {"Origin": gateway.url}, token=entry["token"]).status == 401


def test_it_ends_what_an_earlier_ticket_or_sign_in_of_that_browser_opened(gateway, desktops, issue_ticket):
    alice, earlier = gateway.anonymous(), []
    for session in (desktops.create(), desktops.create("second", user=ALICE)):
        assert alice.post(api_path(session, "ticket"), {"ticket": issue_ticket(session)}).status == 204
        earlier.append(copy_of(alice, gateway))
    assert alice.get(alice.authorize("/auth/login", ALICE)).status == 303
    assert all(map(is_signed_in, earlier))

    sign_out(alice)

    assert not any(map(is_signed_in, earlier))


def test_signing_in_over_another_person_signs_them_out(gateway, provider):
    browser = gateway.sign_in(ALICE)
    copied = copy_of(browser, gateway)
    browser.cookies.pop(urlsplit(provider.issuer).hostname)

    assert browser.get(browser.authorize("/auth/login", BOB)).status == 303

    assert (is_signed_in(browser), is_signed_in(copied)) == (True, False)


def test_the_next_sign_in_asks_for_credentials_even_if_the_providers_logout_was_skipped(gateway):
    alice = gateway.sign_in(ALICE)
    assert "prompt" not in redirect_query(alice.get("/auth/login"))

    sign_out(alice)

    assert redirect_query(alice.get("/auth/login"))["prompt"] == "login"
    assert alice.get(alice.authorize("/auth/login", ALICE)).status == 303
    assert "prompt" not in redirect_query(alice.get("/auth/login"))


def test_after_the_sign_in_has_expired_it_still_leads_to_the_providers_logout(gateway, provider):
    alice = gateway.sign_in(ALICE)
    alice.cookies["localhost"].clear()

    assert alice.post("/api/v1/sign-out").status == 401

    assert alice.get("/auth/logout").headers["Location"].startswith(f"{provider.issuer}/session/end?")
    assert redirect_query(alice.get("/auth/login"))["prompt"] == "login"


def test_the_providers_logout_is_reached_once_and_only_after_a_sign_out(gateway, provider):
    alice = gateway.sign_in(ALICE)
    assert alice.get("/auth/logout").headers["Location"] == "/"

    sign_out(alice)
    to_provider = alice.get("/auth/logout")

    assert to_provider.headers["Location"].startswith(f"{provider.issuer}/session/end?")
    assert redirect_query(to_provider).keys() == {"client_id", "id_token_hint", "post_logout_redirect_uri"}
    assert alice.get(to_provider.headers["Location"]).status == 200
    assert alice.get("/auth/logout").headers["Location"] == "/"


def test_in_an_outage_it_warns_and_reaches_the_other_replicas_afterwards(
    cluster, gateway, start_gateway, tmp_path
):
    account = write_kubeconfig(cluster, install.NAMESPACE, NAME, tmp_path / "direct")
    with FaultProxy(account, tmp_path / "proxied") as proxy:
        replica = start_gateway(f"--kubeconfig={proxy.kubeconfig}")
        alice = gateway.sign_in(ALICE).at(replica)
        copied = copy_of(alice, gateway)
        assert is_signed_in(alice)
        proxy.refuse(500, lambda call: call.resource == "leases")

        refused = alice.post("/api/v1/sign-out")

        assert (refused.status, "Close the browser" in refused.json()["error"]["message"]) == (503, True)
        assert "vdi-gateway-user" not in alice.cookies["localhost"]
        assert not is_signed_in(copied.at(replica))
        proxy.mend()
        eventually(lambda: not is_signed_in(copied), what="the other replica to learn of it")


def test_only_the_records_of_expired_sign_outs_are_deleted(gateway, start_gateway, cluster_kube):
    system, alice = cluster_kube.within(install.NAMESPACE), gateway.sign_in(ALICE)
    copied = copy_of(alice, gateway)
    sign_out(alice)
    labels = {"vdi-operator.dev/gateway-record": "sign-out"}
    system.create(
        "Lease", "vdi-gateway-sign-out-0", metadata={"labels": labels}, spec={"leaseDurationSeconds": 1}
    )

    replica = start_gateway()

    eventually(lambda: not system.find("Lease", "vdi-gateway-sign-out-0"), what="the clean-up")
    assert not is_signed_in(copied.at(replica))


def test_a_failed_sign_in_offers_another_that_returns_to_the_same_page(gateway):
    visitor = gateway.anonymous()
    callback = visitor.authorize("/auth/login?next=/%23overview", "")
    page = visitor.request("GET", callback, headers={"Accept": "text/html"}).data.decode()
    assert 'href="/auth/login?next=/%23overview"' in page
