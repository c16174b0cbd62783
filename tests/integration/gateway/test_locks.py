"""A lock ends a person's access on every replica and host name, and only those with the right can place one."""

import pytest
import websocket

from vdi_testkit.clients import rfb
from vdi_testkit.clients.visitor import api_path
from vdi_testkit.fakes.tcp_server import echo, tcp_server
from vdi_testkit.fakes.vnc_server import PIXEL, VncServer
from vdi_testkit.kube import name_of
from vdi_testkit.vdi.locks import LOCK, locked, locker
from vdi_testkit.waiting import eventually

from .test_files import Files
from .test_sign_in import id_token
from .test_tunnels import close_reason, open_tunnel

pytestmark = pytest.mark.api_only

LENA, OTTO, SAM = "lena@example.com", "otto@example.com", "sam@example.com"
MESSAGE = "Call <b>the helpdesk</b>."
RECORD = "vdi-operator.dev/gateway-record"
LOCKED = (1008, "Locked")


def refusal(response):
    return response.status, response.json()["error"]["code"]


@pytest.mark.slow
def test_a_lock_ends_everything_of_theirs_on_every_replica_without_the_operator(
    gateway, start_gateway, provider, operator, desktops, with_agent, web_desktop, issue_ticket, allow, kube
):
    hers, _ = with_agent("lena", sharedWith=[{"user": OTTO, "access": "Control"}])
    his = desktops.running("otto", sharedWith=[{"group": "class", "access": "Control"}])
    notebook, replica = web_desktop("notebook", user=LENA), start_gateway()
    allow(SAM, "admin")
    lena, otto, sam = gateway.sign_in(LENA, ["class"]), gateway.sign_in(OTTO), gateway.sign_in(SAM)
    bearer = {"Authorization": f"Bearer {id_token(gateway, provider, LENA)}"}
    ticket, files = {"ticket": issue_ticket(hers)}, Files(gateway, hers, LENA)
    origin, entry = lena.enter(notebook.session), lena.post(api_path(notebook.session, "entry")).json()

    def attempts():
        return [
            lena.get("/api/v1/sessions"),
            lena.at(replica).get(api_path(his)),
            gateway.anonymous().request("GET", "/api/v1/me", headers=bearer),
            lena.get(origin),
            lena.submit(entry["url"], {"Origin": gateway.url}, token=entry["token"]),
        ]

    # With the operator away, her desktops keep running, so only the gateway can be what ends these.
    with (
        operator.stopped(),
        VncServer.of(hers),
        VncServer.of(his),
        tcp_server(echo) as port,
        rfb.connect(lena.at(replica), hers) as own_viewer,
        rfb.connect(lena, his) as as_guest,
        rfb.connect(otto.at(replica), hers) as her_guest,
        rfb.connect(sam, hers) as manager,
        rfb.connect(otto, his) as bystander,
    ):
        tunnel, kernel = open_tunnel(lena, hers, port), lena.websocket(f"{origin}/websockify")
        with files.begun("PUT", "file", 1000) as upload, locked(kube, LENA.upper(), message=MESSAGE):
            assert [own_viewer.ending(), as_guest.ending()] == [LOCKED, LOCKED]
            assert [close_reason(tunnel), close_reason(kernel)] == [LOCKED, LOCKED]
            assert upload.getresponse().status == 403
            assert [her_guest.ending()[1], manager.ending()[1]] == ["DesktopClosed", "DesktopClosed"]
            assert bystander.round_trip() == PIXEL

            refused = [*attempts(), gateway.anonymous().post(api_path(hers, "ticket"), ticket)]
            assert [refusal(response) for response in refused] == [(403, "locked")] * len(refused)
            assert all(MESSAGE in response.json()["error"]["message"] for response in refused)
            assert otto.get(api_path(hers)).status == 404
            with pytest.raises(websocket.WebSocketBadStatusException, match="409"):
                sam.websocket(api_path(hers, "vnc"))

            browser = gateway.anonymous()
            page = browser.get(browser.authorize("/auth/login", LENA))
            assert (page.status, "Call &lt;b&gt;the helpdesk" in page.data.decode()) == (403, True)
            assert browser.get("/api/v1/me").status == 401
            assert "prompt=login" in browser.get("/auth/login").headers["Location"]
            assert files.visitor.post("/api/v1/sign-out").status == 204

    # Her shares come back. Her old cookies and tokens, which may be why she was locked, do not.
    eventually(lambda: otto.get(api_path(hers)).status == 200)
    system = kube.within("vdi-system")
    # A token can last for any time, so they stay ended when the records' time is up, and a clean-up has run.
    for record in eventually(lambda: system.list("Lease", f"{RECORD}=lock")):
        system.patch("Lease", name_of(record), {"spec": {"leaseDurationSeconds": 1}})
    expired = {"metadata": {"labels": {RECORD: "sign-out"}}, "spec": {"leaseDurationSeconds": 1}}
    system.create("Lease", "vdi-gateway-sign-out-expired", **expired)
    replica.restart()
    eventually(
        lambda: not system.find("Lease", "vdi-gateway-sign-out-expired"), what="the clean-up", timeout=90
    )
    assert {response.status for response in attempts()} == {401}
    assert gateway.sign_in(LENA).at(replica).get(api_path(hers)).status == 200


@pytest.mark.slow
def test_a_lock_that_is_lifted_at_once_still_ends_open_connections(gateway, desktops, kube):
    session = desktops.running("otto", sharedWith=[{"user": LENA}])
    with VncServer.of(session), rfb.connect(gateway.sign_in(LENA), session) as viewer:
        with locked(kube, LENA):
            pass
        assert viewer.ending() in (LOCKED, (1008, "SignedOut"))


def test_locking_takes_a_right_of_its_own_and_is_audited(gateway, desktops, allow, issue_ticket, kube):
    template = desktops.template(lifecycle={"deleteAfterExpiry": "1s"})
    session, own = desktops.running("lena", template=template), desktops.create("sam")
    allow(OTTO, "admin")
    manager, sam, by_ticket = gateway.sign_in(OTTO), gateway.sign_in(SAM), gateway.anonymous()
    assert by_ticket.post(api_path(own, "ticket"), {"ticket": issue_ticket(own)}).status == 204
    unlock = f"/api/v1/locks?user={LENA.upper()}"

    with locker(kube, SAM):
        for other in (manager, by_ticket):
            assert other.get("/api/v1/me").json()["mayLock"] is False
            answers = (
                other.get("/api/v1/locks"),
                other.post("/api/v1/locks", {"user": LENA}),
                other.delete(unlock),
            )
            assert [answer.status for answer in answers] == [403] * 3
        assert sam.get("/api/v1/me").json()["mayLock"]
        for field, bad in [
            ("user", SAM.title()),
            ("user", " lena"),
            ("message", "\x1b"),
            ("message", "x" * 1025),
        ]:
            assert sam.post("/api/v1/locks", {"user": LENA, field: bad}).json()["error"]["field"] == field

        assert sam.post("/api/v1/locks", {"user": LENA, "hold": True}).status == 200
        again = sam.post("/api/v1/locks", {"user": LENA.title(), "message": MESSAGE}).json()
        assert (again["hold"], again["message"], again["by"], len(kube.list(LOCK))) == (True, MESSAGE, SAM, 1)
        session.edit(expiresAt="2020-01-01T00:00:00Z")
        session.reaches("Suspended", "Locked")
        view = manager.get(api_path(session)).json()
        assert (view["locked"], view["held"], view["deletesAt"]) == (True, True, None)
        assert "is on hold" in manager.delete(api_path(session)).json()["error"]["message"]
        assert "is locked out" in manager.post(api_path(session, "start")).json()["error"]["message"]
        eventually(
            lambda: sam.get("/api/v1/locks").json()["items"][0]["overdue"] == [f"{kube.namespace}/lena"]
        )

        with locked(kube, LENA.title()):
            assert sam.delete(unlock).status == 204
            assert kube.list(LOCK) == []

    lines = [line for line in gateway.audit() if "lockedUser" in line]
    events = [(line["audit"], line.get("user")) for line in lines]
    assert {
        ("lock", SAM),
        ("locked", SAM),
        ("lock-changed", None),
        ("unlock", SAM),
        ("unlocked", None),
    } <= set(events)
    assert {line["lockedUser"].lower() for line in lines} == {LENA}
