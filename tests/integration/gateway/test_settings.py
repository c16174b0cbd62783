"""Gateways with other flags than the defaults, running as further replicas.

Starting a gateway costs more than most tests do, so the tests here share two. Each test has a user of its own,
because a connection that is still closing counts against its user's limit.
"""

import contextlib
import functools
import select
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
import websocket

from vdi_testkit.clients import rfb
from vdi_testkit.clients.visitor import api_path
from vdi_testkit.clusters.base import Feature
from vdi_testkit.clusters.local import free_ports
from vdi_testkit.fakes.vnc_server import PIXEL, VncServer
from vdi_testkit.fakes.web_desktop import start_download
from vdi_testkit.kube import uid
from vdi_testkit.vdi.gateway import clear_lease, local_gateway
from vdi_testkit.waiting import eventually

pytestmark = [pytest.mark.api_only, pytest.mark.needs(Feature.HOST_NETWORK)]

BOB = "bob@example.com"
COOKIE = "vdi-gateway-user"
PORTAL = "https://vdi.example.test"
TICKET_ANNOTATION = "vdi-operator.dev/ticket"
COMMON_FLAGS = (f"--url={PORTAL}", "--max-connections-per-user=2")


@pytest.fixture(scope="module")
def _shared_replica(cluster, cluster_kube, tmp_path_factory):
    """Returns the replica with these flags, and starts it on first use."""
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(clear_lease, cluster_kube)

        @functools.cache
        def with_flags(*flags):
            url, directory = f"http://localhost:{free_ports(1)[0]}", tmp_path_factory.mktemp("gateway")
            replica = local_gateway(cluster, directory, url, *COMMON_FLAGS, *flags)
            cleanup.enter_context(replica.server)
            return replica

        yield with_flags


@pytest.fixture
def pinging(_shared_replica, gateway, artifacts):
    """A replica that pings every second, and has a domain for HTTP desktops."""
    replica = _shared_replica("--ping-seconds=1", "--desktop-domain=desktops.example.test")
    artifacts.logs["replica"] = replica.logs
    return replica


@pytest.fixture
def short_sign_in(_shared_replica, gateway, artifacts):
    """A replica whose own sign-ins last three seconds, and which has no domain for HTTP desktops."""
    replica = _shared_replica("--sign-in-seconds=3")
    artifacts.logs["replica"] = replica.logs
    return replica


@pytest.fixture
def user(namespace):
    return f"alice-{namespace}@example.com"


@pytest.fixture
def alice(gateway, user):
    return gateway.sign_in(user)


@pytest.fixture
def session(desktops, user):
    return desktops.running(user=user, sharedWith=[{"user": BOB, "access": "View"}])


@pytest.fixture
def desktop(session):
    with VncServer.of(session) as server:
        yield server


def secure_cookie(visitor):
    return f"__Host-{COOKIE}={visitor.cookies['localhost'][COOKIE]}"


def close_reasons(replica, user):
    return [
        line["reason"] for line in replica.audit() if line["audit"] == "disconnect" and line["user"] == user
    ]


def redeem(visitor, session, ticket):
    return visitor.post(api_path(session, "ticket"), {"ticket": ticket})


def test_a_cookie_works_on_every_replica(alice, pinging):
    assert alice.at(pinging).get("/api/v1/me").status == 200


def test_behind_tls_a_desktop_has_a_host_under_the_domain_and_a_secure_cookie(
    alice, user, web_desktop, pinging
):
    desktop = web_desktop(user=user)
    host = f"{uid(desktop.session.read())}.desktops.example.test"
    ingress = alice.at(pinging)

    at_portal = {"Host": "vdi.example.test", "Origin": PORTAL, "Cookie": secure_cookie(alice)}
    entry = ingress.request("POST", api_path(desktop.session, "entry"), headers=at_portal).json()
    assert entry["url"].startswith(f"https://{host}/")
    entered = ingress.submit(
        urlsplit(entry["url"]).path, {"Host": host, "Origin": PORTAL}, token=entry["token"]
    )

    cookie, *attributes = entered.headers["Set-Cookie"].split("; ")
    assert cookie.startswith(f"__Host-{COOKIE}=")
    assert {"Secure", "HttpOnly", "SameSite=Lax", "Path=/"} <= set(attributes)
    assert not any(attribute.startswith("Domain") for attribute in attributes)
    at_desktop = {"Host": host, "Origin": f"https://{host}", "Cookie": cookie}
    moved = ingress.request("GET", f"/?status=302&header=Location:+http://{host}/lab", headers=at_desktop)
    assert moved.headers["Location"] == f"https://{host}/lab"
    assert desktop.requests[0].headers["X-Forwarded-Proto"] == "https"
    assert "Cookie" not in desktop.requests[0].headers
    unprefixed = at_desktop | {"Cookie": cookie.removeprefix("__Host-")}
    assert ingress.request("GET", "/", headers=unprefixed).status == 401
    assert ingress.request("GET", "/", headers=at_desktop | {"Host": f"{host}.other.test"}).status == 400


def test_a_load_balancer_checks_health_under_any_host_but_a_desktops(alice, user, web_desktop, pinging):
    desktop, balancer = web_desktop(user=user), pinging.anonymous()
    origin = alice.enter(desktop.session)

    for path in ("/healthz", "/readyz"):
        for host in ("10.0.3.7:8080", "vdi.example.test", ""):
            for method in ("GET", "HEAD"):
                assert balancer.request(method, path, headers={"Host": host}).status == 200
        assert alice.get(origin + path).data == b"alice"


def test_a_wrong_host_shows_what_came_and_what_was_expected(pinging):
    def answer(**headers):
        return pinging.anonymous().request("GET", "/", headers=headers)

    message = answer(Host="vdi-operator-gateway.vdi-system").json()["error"]["message"]
    for part in ('"vdi-operator-gateway.vdi-system"', "vdi.example.test", "*.desktops.example.test"):
        assert part in message
    page = answer(Host="<b>\xff", Accept="text/html")
    assert page.status == 400
    assert b"&lt;b&gt;" in page.data


def test_without_a_desktop_domain_the_gateway_says_what_to_set(alice, user, web_desktop, short_sign_in):
    headers = {"Host": "vdi.example.test", "Origin": PORTAL, "Cookie": secure_cookie(alice)}
    entry = api_path(web_desktop(user=user).session, "entry")

    refused = alice.at(short_sign_in).request("POST", entry, headers=headers)

    assert refused.status == 503
    assert "gateway.desktopDomain" in refused.json()["error"]["message"]


def test_open_requests_and_websockets_count_against_one_limit(alice, user, web_desktop, pinging):
    alice, session = alice.at(pinging), web_desktop(user=user).session
    eventually(lambda: alice.post(api_path(session, "entry")).status, lambda status: status == 200)
    origin = alice.enter(session)
    opened = alice.websocket(f"{origin}/websockify")

    with start_download(alice, f"{origin}/stream"):
        assert alice.get(origin).json()["error"]["code"] == "too_many"
        assert opened.recv_data(control_frame=True)[0] == websocket.ABNF.OPCODE_PING

    eventually(lambda: alice.get(origin).status, lambda status: status == 200)


def test_a_connection_over_the_limit_is_refused_until_one_closes(
    gateway, short_sign_in, alice, session, desktop
):
    alice, bob = alice.at(short_sign_in), gateway.sign_in(BOB).at(short_sign_in)

    with rfb.connect(alice, session):
        with rfb.connect(alice, session), rfb.connect(bob, session):
            assert rfb.refusal(alice, session)[0] == 429
            assert len(desktop.peers) == 3

        eventually(lambda: rfb.refusal(alice, session), lambda refused: refused is None)


@contextlib.contextmanager
def idle_dropping_proxy(gateway, idle_seconds):
    """Gives a socket to the gateway that is dropped once it has carried nothing for a while."""
    near, far = socket.socketpair()
    upstream = socket.create_connection(("127.0.0.1", urlsplit(gateway.url).port))

    def carry():
        with far, upstream, contextlib.suppress(OSError):
            while ready := select.select([far, upstream], [], [], idle_seconds)[0]:
                if not (data := ready[0].recv(65536)):
                    return
                (far if ready[0] is upstream else upstream).sendall(data)

    threading.Thread(target=carry, daemon=True).start()
    with near:
        yield near


@pytest.mark.slow
def test_pings_keep_a_still_desktop_open_behind_a_proxy_that_drops_idle_connections(
    gateway, pinging, alice, user, session, desktop
):
    with contextlib.ExitStack() as cleanup:

        def behind_proxy(replica):
            with rfb.connect(alice.at(replica), session):
                url = replica.url + api_path(session, "vnc")
            headers = alice.headers(url)
            opened = websocket.create_connection(
                url.replace("http", "ws", 1),
                socket=cleanup.enter_context(idle_dropping_proxy(replica, idle_seconds=3)),
                cookie=headers["Cookie"],
                timeout=20,
            )
            return cleanup.enter_context(rfb.RfbSocket(opened))

        seldom_pinged, pinged = behind_proxy(gateway), behind_proxy(pinging)
        frames = [pinged.socket.recv_data(control_frame=True)[0] for _ in range(4)]

        assert frames == [websocket.ABNF.OPCODE_PING] * 4
        assert pinged.round_trip() == PIXEL
        with pytest.raises((ConnectionError, websocket.WebSocketConnectionClosedException)):
            seldom_pinged.round_trip()

        # The client now reads no more, so it answers no ping.
        eventually(lambda: close_reasons(pinging, user), lambda seen: seen == ["ClientLeft"] * 2)


def test_a_ticket_works_once_across_replicas(gateway, pinging, desktops, issue_ticket):
    session, replicas = desktops.create(), [gateway, pinging]
    ticket = issue_ticket(session)
    visitors = [replica.anonymous() for replica in replicas * 4]

    with ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(lambda visitor: redeem(visitor, session, ticket).status, visitors))

    assert sorted(statuses) == [204] + [401] * 7
    assert visitors[statuses.index(204)].get(api_path(session)).json()["role"] == "Owner"
    assert TICKET_ANNOTATION not in session.read()["metadata"].get("annotations", {})
    assert all(ticket not in replica.logs() for replica in replicas)


def test_a_sign_in_ends_when_its_time_is_up(short_sign_in, desktops, issue_ticket):
    session, visitor = desktops.create(), short_sign_in.anonymous()
    assert redeem(visitor, session, issue_ticket(session)).status == 204
    assert visitor.get("/api/v1/me").status == 200
    eventually(lambda: visitor.get("/api/v1/me").status, lambda status: status == 401)


def test_off_loopback_the_cookie_is_secure(short_sign_in, desktops, issue_ticket):
    session, visitor = desktops.create(), short_sign_in.anonymous()
    headers = {"Host": "vdi.example.test", "Origin": PORTAL}
    done = visitor.request(
        "POST", api_path(session, "ticket"), json={"ticket": issue_ticket(session)}, headers=headers
    )
    assert done.headers["Set-Cookie"].startswith("__Host-")
    assert "; Secure" in done.headers["Set-Cookie"]
