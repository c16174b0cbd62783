"""Everyone on a desktop can see who else is, whichever replica they came through."""

import json
import os
import signal

import pytest

from vdi_testkit.clients import rfb
from vdi_testkit.clients.visitor import api_path
from vdi_testkit.fakes.vnc_server import PIXEL, VncServer
from vdi_testkit.operators import write_kubeconfig
from vdi_testkit.proxy import FaultProxy
from vdi_testkit.vdi import install
from vdi_testkit.vdi.gateway import NAME
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.api_only

ALICE, BOB, CAROL = (f"{name}@example.com" for name in ("alice", "bob", "carol"))


@pytest.fixture
def session(desktops):
    session = desktops.running(sharedWith=[{"user": BOB, "access": "View"}])
    with VncServer.of(session):
        yield session


def people(message):
    connected = message["connected"]
    return connected and [(one["user"], one["role"], one["access"], one["you"]) for one in connected]


def wait_for(live, expected):
    """Fails with the websocket's timeout if the gateway never sends this list."""
    while people(json.loads(live.recv())) != expected:
        pass


def test_the_owner_sees_guests_and_administrators_come_and_go_on_another_replica(
    gateway, start_gateway, session, allow
):
    allow(CAROL, "admin")
    alice, replica = gateway.sign_in(ALICE), start_gateway()
    owner, guest = (ALICE, "Owner", "Control", True), (BOB, "Guest", "View", False)
    live = alice.websocket(api_path(session, "live"))
    assert people(json.loads(live.recv())) == []

    with rfb.connect(alice, session):
        wait_for(live, [owner])
        with rfb.connect(gateway.sign_in(BOB).at(replica), session):
            with rfb.connect(gateway.sign_in(CAROL).at(replica), session):
                wait_for(live, [owner, guest, (CAROL, "Manager", "Control", False)])
            wait_for(live, [owner, guest])
            assert people(alice.get(api_path(session)).json()) == [owner, guest]

            replica.server.stop()
            wait_for(live, [owner])


def test_all_of_a_guests_requests_to_an_http_desktop_show_as_one_connection(gateway, web_desktop):
    desktop, bob = web_desktop(sharedWith=[{"user": BOB, "access": "Control"}]), gateway.sign_in(BOB)
    origin = bob.enter(desktop.session)

    assert [bob.get(origin).status for _ in range(3)] == [200] * 3

    seen = gateway.sign_in(ALICE).get(api_path(desktop.session)).json()
    assert people(seen) == [(BOB, "Guest", "Control", False)]


@pytest.mark.slow
def test_nobody_but_the_owner_connects_while_it_cannot_be_recorded(
    cluster, gateway, start_gateway, session, tmp_path
):
    account = write_kubeconfig(cluster, install.NAMESPACE, NAME, tmp_path / "direct")
    with FaultProxy(account, tmp_path / "proxied") as proxy:
        replica = start_gateway(f"--kubeconfig={proxy.kubeconfig}")
        alice, bob = (gateway.sign_in(user).at(replica) for user in (ALICE, BOB))
        live = alice.websocket(api_path(session, "live"))
        proxy.refuse(500, lambda call: call.resource == "leases")

        with rfb.connect(alice, session) as owner:
            assert owner.round_trip() == PIXEL
            wait_for(live, None)
            assert rfb.refusal(bob, session)[0] == 503

            proxy.mend()
            wait_for(live, [(ALICE, "Owner", "Control", True)])
            assert rfb.refusal(bob, session) is None


@pytest.mark.slow
def test_a_frozen_replicas_connections_leave_the_list_and_return_with_it(gateway, start_gateway, session):
    watcher, frozen = start_gateway("--watch-timeout=1"), start_gateway("--watch-timeout=1")
    alice = gateway.sign_in(ALICE)

    def listed():
        return people(alice.at(watcher).get(api_path(session)).json())

    with rfb.connect(alice.at(frozen), session):
        eventually(listed, what="the connection to be listed")
        os.kill(frozen.pid, signal.SIGSTOP)
        try:
            eventually(listed, lambda found: found == [], what="the replica's Lease to expire")
        finally:
            os.kill(frozen.pid, signal.SIGCONT)
        eventually(listed, what="the connection to be listed again")


@pytest.mark.slow
def test_a_listed_guest_goes_on_using_an_http_desktop_while_writes_fail(
    cluster, gateway, start_gateway, web_desktop, tmp_path
):
    desktop = web_desktop(sharedWith=[{"user": BOB, "access": "Control"}])
    account = write_kubeconfig(cluster, install.NAMESPACE, NAME, tmp_path / "direct")
    with FaultProxy(account, tmp_path / "proxied") as proxy:
        replica = start_gateway(f"--kubeconfig={proxy.kubeconfig}", "--watch-timeout=2")
        bob = gateway.sign_in(BOB).at(replica)
        origin, live = bob.enter(desktop.session), bob.websocket(api_path(desktop.session, "live"))
        assert bob.get(origin).status == 200

        proxy.refuse(500, lambda call: call.resource == "leases" and call.method != "GET")
        wait_for(live, None)

        assert bob.get(origin).status == 200
