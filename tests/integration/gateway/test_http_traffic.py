"""What crosses the gateway to an HTTP desktop, and back."""

import base64
import gzip
import hashlib
import http.client
import itertools
import random
import select
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from socket import MSG_PEEK, create_server
from urllib.parse import urlencode, urlsplit

import pytest
import websocket
from aiohttp.http import WS_KEY

from vdi_testkit.clients.visitor import api_path
from vdi_testkit.clusters.base import Feature
from vdi_testkit.fakes.web_desktop import PORT, serve_desktop, start_download
from vdi_testkit.namespaces import Namespaces
from vdi_testkit.vdi.sessions import Desktops
from vdi_testkit.waiting import TIMEOUT, consistently, eventually

pytestmark = [pytest.mark.api_only, pytest.mark.needs(Feature.STAND_IN_KUBELET)]

MIB = 2**20


@pytest.fixture
def alice(gateway):
    return gateway.sign_in("alice@example.com")


@pytest.fixture(scope="module")
def _shared_desktop(installed, cluster_kube, _stand_in, tmp_path_factory):
    """Starting a session costs more than most of these tests do, so those that do not change it share one."""
    installed.start()
    kube = cluster_kube.within(Namespaces(cluster_kube, "http-traffic").create())
    desktops = Desktops(kube, "stand-in.invalid/desktop:minimal")
    with serve_desktop(desktops, tmp_path_factory.mktemp("desktop"), "alice") as desktop:
        yield desktop
    template = desktop.session.read()["spec"]["template"]
    kube.delete_all("VDISession")
    kube.delete("VDITemplate", template)


@pytest.fixture
def desktop(_shared_desktop, gateway):
    """The shared desktop, with its record of earlier tests' traffic cleared."""
    _shared_desktop.requests.clear()
    _shared_desktop.release.clear()
    _shared_desktop.streamed_bytes = 0
    return _shared_desktop


@pytest.fixture
def origin(alice, desktop):
    return alice.enter(desktop.session)


def close_frame(socket):
    kind, data = socket.recv_data()
    assert kind == websocket.ABNF.OPCODE_CLOSE
    return int.from_bytes(data[:2]), data[2:].decode()


@pytest.mark.parametrize(
    ("protocol", "auth"),
    [("HTTP", {"type": "Token"}), ("HTTPS", {"type": "Basic", "username": "kasm_user"})],
    ids=["token", "basic-over-tls"],
)
def test_the_gateway_adds_the_credential_and_never_shows_it(gateway, alice, web_desktop, protocol, auth):
    desktop = web_desktop(protocol=protocol, auth=auth)
    basic = base64.b64encode(f"kasm_user:{desktop.password}".encode()).decode()
    origin = alice.enter(desktop.session)

    page = alice.request("GET", f"{origin}/", headers={"Authorization": "Basic mine"})
    challenge = alice.get(f"{origin}/?status=401&header=WWW-Authenticate:+Basic")

    assert (page.status, page.data) == (200, b"alice")
    expected = f"Basic {basic}" if auth["type"] == "Basic" else f"token {desktop.password}"
    assert desktop.requests[0].headers.getall("Authorization") == [expected]
    assert (challenge.status, challenge.headers.get("WWW-Authenticate")) == (401, None)
    answers = [page, alice.get(api_path(desktop.session)), alice.post(api_path(desktop.session, "entry"))]
    shown = str([(answer.headers, answer.data) for answer in answers]) + str(alice.cookies) + gateway.logs()
    assert desktop.password not in shown
    assert basic not in shown


def test_a_token_can_travel_as_a_cookie_that_the_browser_never_holds(alice, web_desktop):
    desktop = web_desktop(auth={"type": "Token", "cookie": "session"})
    origin = alice.enter(desktop.session)
    alice.cookies[urlsplit(origin).hostname] |= {"session": "stale", "theme": "dark"}

    answer = alice.get(f"{origin}/?header=Set-Cookie:+session={desktop.password}")

    assert desktop.requests[0].headers["Cookie"] == f"session={desktop.password}; theme=dark"
    assert "Authorization" not in desktop.requests[0].headers
    assert "Set-Cookie" not in answer.headers


def test_a_desktop_without_a_password_gets_no_credential(alice, web_desktop):
    desktop = web_desktop(auth={"type": "None"})
    assert alice.get(alice.enter(desktop.session)).status == 200
    assert "Authorization" not in desktop.requests[0].headers


def test_requests_arrive_as_they_were_sent(alice, desktop, origin):
    sent = [
        ("GET", "/a%2Fb/%C3%A4%20x?q=a%26b&q=+"),
        ("GET", "//twice"),
        ("DELETE", "/api/v1/sessions"),
        ("HEAD", "/static/portal.html"),
        ("PROPFIND", "/auth/login"),
    ]
    forged = {"X-Forwarded-Host": "other.test", "Forwarded": "for=x", "Connection": "X-Hop", "X-Hop": "1"}

    for method, target in sent:
        assert alice.request(method, origin + target, headers=forged | {"Range": "bytes=1-"}).status == 200

    assert [(request.method, request.target) for request in desktop.requests] == sent
    headers = desktop.requests[0].headers
    assert headers["Host"] == headers["X-Forwarded-Host"] == urlsplit(origin).netloc
    assert (headers["X-Forwarded-Proto"], headers["Range"]) == ("http", "bytes=1-")
    assert not {"Forwarded", "X-Hop"} & set(headers)


def test_no_shared_cache_may_keep_a_desktops_answer(alice, origin):
    answer = alice.get(f"{origin}/?header=Cache-Control:+public,+max-age=60,+s-maxage=60")
    assert answer.headers["Cache-Control"] == "private, max-age=60"
    assert alice.get(f"{origin}/?status=304").status == 304


def test_no_page_is_stored_for_the_back_button_to_show_after_a_sign_out(alice, origin):
    link = f"{origin}/?header=Cache-Control:+max-age=60"
    page = alice.request("GET", link, headers={"Sec-Fetch-Dest": "document"})
    assert page.headers["Cache-Control"] == "private, no-store"


def test_a_websocket_keeps_its_origin_subprotocol_and_messages(gateway, alice, web_desktop):
    desktop = web_desktop(protocol="HTTPS", auth={"type": "Basic", "username": "kasm_user"})
    origin = alice.enter(desktop.session)
    as_from_http2 = {"Origin": None, "origin": origin}
    frame = random.Random(1).randbytes(3 * MIB)

    socket = alice.websocket(f"{origin}/websockify?a=1", as_from_http2, subprotocols=["base64", "binary"])
    socket.send("@€{äß 中文")
    assert socket.recv() == "@€{äß 中文"
    socket.send_binary(frame)
    assert socket.recv() == frame
    socket.close(4002)

    assert socket.getsubprotocol() == "binary"
    [request] = desktop.requests
    assert request.target == "/websockify?a=1"
    as_sent = {str(name): value for name, value in request.headers.items()}
    assert (as_sent["Origin"], as_sent["Sec-WebSocket-Protocol"]) == (origin, "base64,binary")
    assert as_sent["Authorization"].startswith("Basic ")
    eventually(lambda: desktop.close_codes, lambda codes: codes == [4002])
    last = eventually(lambda: gateway.audit()[-1], lambda line: line["audit"] == "disconnect")
    assert (last["user"], last["reason"]) == ("alice@example.com", "ClientLeft")


def bare_desktop(alice, desktops):
    """A desktop whose server the test plays itself. Returns its origin, and the address to listen at."""
    template = desktops.template(display={"protocol": "HTTP", "port": PORT, "auth": {"type": "None"}})
    session = desktops.running(template=template)
    return alice.enter(session), (session.pod()["status"]["podIP"], PORT)


def accept_websocket(connection, received):
    received.readline()
    key = http.client.parse_headers(received)["Sec-WebSocket-Key"]
    accept = base64.b64encode(hashlib.sha1(key.encode() + WS_KEY).digest())
    connection.sendall(b"HTTP/1.1 101 OK\r\nSec-WebSocket-Accept: " + accept + b"\r\n\r\n")


def test_a_desktop_that_is_slow_to_answer_a_close_frame_is_given_the_time(alice, desktops):
    origin, address = bare_desktop(alice, desktops)

    def slow_desktop(listener):
        """Returns the close frame that arrived, and whether the gateway then hung up without an answer."""
        with listener.accept()[0] as connection, connection.makefile("rb") as received:
            accept_websocket(connection, received)
            frame = websocket.frame_buffer(received.read, skip_utf8_validation=True).recv_frame()
            return frame.data, bool(select.select([connection], [], [], 0.5)[0])

    with create_server(address) as listener, ThreadPoolExecutor(1) as pool:
        listener.settimeout(TIMEOUT)
        seen = pool.submit(slow_desktop, listener)
        alice.websocket(f"{origin}/websockify").close(4002)
        assert seen.result() == ((4002).to_bytes(2), False)


def test_a_browser_that_leaves_in_the_middle_of_a_frame_is_no_error(gateway, alice, desktops):
    origin, address = bare_desktop(alice, desktops)

    def desktop_that_sends_half_a_frame(listener):
        with listener.accept()[0] as connection, connection.makefile("rb") as received:
            accept_websocket(connection, received)
            connection.sendall(b"\x82\x04ab")
            return received.read()

    with create_server(address) as listener, ThreadPoolExecutor(1) as pool:
        listener.settimeout(TIMEOUT)
        seen = pool.submit(desktop_that_sends_half_a_frame, listener)
        browser = alice.websocket(f"{origin}/websockify").sock
        assert browser.recv(4) == b"\x82\x04ab"
        browser.close()
        assert seen.result() == b""

    consistently(lambda: gateway.audit()[-1]["audit"], lambda last: last == "disconnect", duration=0.3)
    assert "Traceback" not in gateway.logs()


def test_a_desktops_close_code_reaches_the_browser_and_is_answered(gateway, alice, web_desktop):
    desktop = web_desktop()
    socket = alice.websocket(f"{alice.enter(desktop.session)}/websockify")
    socket.send("close")
    assert close_frame(socket) == (4001, "Taken over")
    eventually(lambda: desktop.close_codes, lambda codes: codes == [1000])
    eventually(lambda: gateway.audit()[-1], lambda line: line.get("reason") == "DesktopClosed")


def test_an_oversized_message_closes_its_websocket_either_way(alice, origin):
    inward, outward = (alice.websocket(f"{origin}/websockify") for _ in range(2))
    outward.send(f"send {17 * MIB}")
    assert len(outward.recv()) == 17 * MIB

    outward.send(f"send {256 * MIB + 1}")
    inward.sock.sendall(b"\x82\xff" + (256 * MIB + 1).to_bytes(8) + b"mask")

    assert close_frame(outward)[0] == close_frame(inward)[0] == 1009


def test_websockets_that_nobody_reads_hold_no_message_in_memory(gateway, alice, origin):
    def resident_mib():
        return int(Path(f"/proc/{gateway.pid}/statm").read_text().split()[1]) * 4096 / MIB

    before = resident_mib()
    sockets = [alice.websocket(f"{origin}/websockify") for _ in range(8)]
    for socket in sockets:
        socket.send(f"send {16 * MIB}")
        assert socket.sock.recv(1, MSG_PEEK)

    consistently(resident_mib, lambda now: now - before < 32, what="the gateway's memory")
    assert len(sockets[0].recv()) == 16 * MIB


def test_an_answer_streams_before_it_is_complete(alice, desktop, origin):
    answer = start_download(alice, f"{origin}/stream")
    assert answer.readline() == b"first\n"
    desktop.release.set()
    assert answer.read() == b"second\n"


def test_half_a_download_does_not_pass_for_a_whole_one(alice, desktop, origin):
    answer = start_download(alice, f"{origin}/broken")
    desktop.release.set()
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        answer.read()


def test_a_client_that_stops_reading_holds_the_desktop_back_and_nobody_else(alice, desktop, origin):
    with start_download(alice, f"{origin}/endless"):
        counts = []
        eventually(
            lambda: counts.append(desktop.streamed_bytes) or counts[-4:],
            lambda last: len(last) == 4 and last[0] == last[-1] > 0,
            what="the stream to stall",
        )
        assert desktop.streamed_bytes < 128 * MIB  # The kernel's socket buffers hold most of it.
        assert alice.get(origin).status == 200


def test_uploads_arrive_whole(alice, origin):
    content = random.Random(1).randbytes(8 * MIB)
    whole = [len(content), hashlib.sha256(content).hexdigest()]

    def upload(body, **headers):
        return alice.request("PUT", f"{origin}/upload", body=body, headers=headers).json()

    assert upload(content) == whole
    assert upload(iter([content[:5], content[5:]])) == whole
    assert upload(gzip.compress(content, 1), **{"Content-Encoding": "gzip"}) == whole


@pytest.mark.slow
def test_an_upload_may_be_as_large_as_a_data_set(alice, origin):
    size = 1025 * MIB
    chunks = itertools.repeat(bytes(MIB), 1025)
    answer = alice.request("PUT", f"{origin}/upload", body=chunks, headers={"Content-Length": str(size)})
    assert (answer.status, answer.json()[0]) == (200, size)


def test_a_long_address_reaches_the_gateway(alice):
    assert alice.get(f"/api/v1/info?state={'a' * 16_000}").status == 200


def test_redirects_stay_on_the_desktops_host(alice, desktop, origin):
    host = urlsplit(origin).hostname

    def redirected(location):
        query = urlencode({"status": 302, "header": f"Location: {location}"})
        answer = alice.get(f"{origin}/in/here?{query}")
        return answer.headers["Location"] if answer.status == 302 else answer.json()["error"]["message"]

    own = {
        "/lab?a=%2F#b": "/lab?a=%2F#b",
        "./next": "/in/next",
        f"https://{host}": "/",
        f"http://{host}:{PORT}/x/": "/x/",
        f"http://{desktop.address}:{PORT}/x": "/x",
        f"http://localhost:{PORT}/x": "/x",
        f"http://other.invalid\\@{host}/x": "/x",
        "/\\other.invalid": "/\\other.invalid",
    }
    assert {asked: redirected(asked) for asked in own} == {
        asked: origin + path for asked, path in own.items()
    }
    foreign = [
        "https://other.invalid/",
        "//other.invalid",
        f"http://{host}.invalid",
        "javascript:x",
        "http://[",
    ]
    for location in (*foreign, alice.url, f"http://{host}@other.invalid"):
        assert "redirects to another host" in redirected(location), location
    assert "Refresh" not in alice.get(f"{origin}/?header=Refresh:+0;url=//other.invalid").headers


def test_the_gateway_follows_no_redirect_itself(alice, desktop, origin):
    target = f"{origin}/?status=307&header=Location:+/websockify"
    assert alice.get(target).status == 307
    with pytest.raises(websocket.WebSocketBadStatusException, match="502"):
        alice.websocket(target)
    assert [request.target[:2] for request in desktop.requests] == ["/?", "/?"]


def test_a_desktop_that_does_not_listen_is_a_bad_gateway(alice, desktops):
    template = desktops.template(display={"protocol": "HTTP", "port": PORT, "auth": {"type": "Token"}})
    origin = alice.enter(desktops.running(template=template))

    assert alice.get(origin).json()["error"]["code"] == "desktop_unreachable"
    with pytest.raises(websocket.WebSocketBadStatusException, match="502"):
        alice.websocket(origin)
