"""Who gets into someone else's desktop, with what access, and until when."""

import contextlib
from datetime import UTC, datetime, timedelta

import pytest

from vdi_testkit.clients import rfb
from vdi_testkit.clients.visitor import api_path
from vdi_testkit.fakes.link import Link
from vdi_testkit.fakes.vnc_server import PIXEL, VncServer
from vdi_testkit.operators import write_kubeconfig
from vdi_testkit.vdi import install
from vdi_testkit.vdi.gateway import NAME
from vdi_testkit.vdi.sessions import Session
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.api_only

ALICE, BOB, CAROL, DAVE = (f"{name}@example.com" for name in ("alice", "bob", "carol", "dave"))
THROWN_OUT = (1008, "AccessChanged")
SECONDS_FOR_A_SHARE, SECONDS_FOR_RBAC = 5, 60


@pytest.fixture
def session(desktops):
    return desktops.running()


@pytest.fixture
def desktop(session):
    with VncServer.of(session) as server:
        yield server


@pytest.fixture
def join(gateway, session, desktop):
    with contextlib.ExitStack() as screens:
        yield lambda user, *groups: screens.enter_context(rfb.connect(gateway.sign_in(user, groups), session))


@pytest.fixture
def can_type(desktop):
    keys = (rfb.key(letter) for letter in "abcdefghijklmnopqrstuvwxyz")

    def can_type(screen):
        screen.send(key := next(keys))
        assert screen.round_trip() == PIXEL
        return any(key in peer.messages for peer in desktop.peers)

    return can_type


@pytest.fixture
def sees_nothing(gateway, session):
    def sees_nothing(user, *groups):
        visitor = gateway.sign_in(user, groups)
        of_none = rfb.refusal(visitor, Session(session.kube, "no-such-session"))
        return of_none[0] == 404 and rfb.refusal(visitor, session) == of_none

    return sees_nothing


def test_a_share_admits_its_user_or_group_with_the_best_access_that_names_them(
    session, join, can_type, sees_nothing
):
    session.edit(sharedWith=[{"user": BOB, "access": "View"}, {"group": "tutors", "access": "Control"}])

    assert not can_type(join(BOB))
    assert can_type(join(CAROL, "tutors"))
    assert can_type(join(BOB, "tutors"))
    assert sees_nothing(DAVE, "students", BOB)


def test_taking_away_or_lowering_a_share_closes_its_connections_and_no_other(
    gateway, session, join, can_type, sees_nothing
):
    session.edit(sharedWith=[{"user": user, "access": "Control"} for user in (BOB, CAROL, DAVE)])
    alice, bob, carol, dave = (join(user) for user in (ALICE, BOB, CAROL, DAVE))

    session.edit(sharedWith=[{"user": CAROL, "access": "View"}, {"user": DAVE, "access": "Control"}])

    assert [bob.ending(SECONDS_FOR_A_SHARE), carol.ending(SECONDS_FOR_A_SHARE)] == [THROWN_OUT] * 2
    assert [can_type(screen) for screen in (alice, dave, join(CAROL))] == [True, True, False]
    assert sees_nothing(BOB)
    ended = {(line["user"], line["role"], line["reason"]) for line in gateway.audit() if "seconds" in line}
    assert ended == {(BOB, "Guest", "AccessChanged"), (CAROL, "Guest", "AccessChanged")}


def test_a_share_ends_by_itself_when_it_expires(gateway, session, desktop, sees_nothing):
    bob = gateway.sign_in(BOB)
    end = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=4)
    session.edit(sharedWith=[{"user": BOB, "access": "View", "expiresAt": end.isoformat()}])

    with rfb.connect(bob, session) as screen:
        assert screen.ending(4 + SECONDS_FOR_A_SHARE) == THROWN_OUT
        assert datetime.now(UTC) >= end
    assert rfb.refusal(bob, session) == (
        404,
        f"The share of this desktop has ended. Ask {ALICE} to share it again.",
    )
    assert sees_nothing(CAROL)


def test_the_templates_limit_caps_a_share_and_shows_in_the_status(
    desktops, session, join, can_type, sees_nothing
):
    template, pod = desktops.default_template, session.pod()
    session.edit(sharedWith=[{"user": BOB, "access": "Control"}])
    controlling = join(BOB)

    template.edit(sharing="View")
    assert controlling.ending(SECONDS_FOR_A_SHARE) == THROWN_OUT
    assert not can_type(viewing := join(BOB))
    assert f'"{BOB}" gets View access' in session.reaches("Running", "ShareNotAllowed")["message"]

    # The limit is that of the template which the desktop runs from.
    session.edit(template=desktops.template(sharing="Control").name)
    template.edit(sharing="None")
    assert viewing.ending(SECONDS_FOR_A_SHARE) == THROWN_OUT
    eventually(session.status, lambda status: "allows no sharing" in status["message"])
    assert sees_nothing(BOB)

    session.edit(template=template.name, sharedWith=[])
    session.reaches("Running", "DesktopReady")
    session.keeps(pod, duration=0)


def test_manage_controls_and_observe_watches_in_their_namespace_until_the_role_is_taken_away(
    gateway, namespaces, allow, join, can_type, sees_nothing
):
    manager, observer, neighbour, stranger = (f"{name}@example.com" for name in ("max", "olga", "ned", "sam"))
    revocations = [allow(manager, "admin"), allow(observer, "observer")]
    allow(neighbour, "user")
    allow(stranger, "admin", namespaces.create())
    screens, owner = [join(manager), join(observer)], join(ALICE)

    assert [can_type(screen) for screen in screens] == [True, False]
    assert [sees_nothing(neighbour), sees_nothing(stranger)] == [True, True]
    roles = [(line["role"], line["access"]) for line in gateway.audit() if line["audit"] == "connect"]
    assert roles == [("Manager", "Control"), ("Observer", "View"), ("Owner", "Control")]

    for revoke in revocations:
        revoke()

    assert [screen.ending(SECONDS_FOR_RBAC) for screen in screens] == [THROWN_OUT] * 2
    assert can_type(owner)


@pytest.mark.slow
def test_a_replica_that_is_cut_off_keeps_owners_and_trusts_no_share(
    cluster, gateway, start_gateway, session, can_type, tmp_path
):
    session.edit(sharedWith=[{"user": BOB, "access": "Control"}])
    account = write_kubeconfig(cluster, install.NAMESPACE, NAME, tmp_path / "direct")
    with Link(account, tmp_path / "linked") as link:
        replica = start_gateway(f"--kubeconfig={link.kubeconfig}", "--watch-timeout=1")
        alice, bob = (gateway.sign_in(user).at(replica) for user in (ALICE, BOB))
        with rfb.connect(alice, session) as owner, rfb.connect(bob, session) as guest:
            link.stall()
            session.edit(sharedWith=[])

            assert guest.ending() == (1013, "ClusterUnreachable")
            assert rfb.refusal(bob, session)[0] == 503
            assert can_type(owner)
            assert rfb.refusal(alice, session) is None
            assert alice.get("/api/v1/sessions").status == 200
            assert alice.get("/api/v1/me").status == 503


def test_a_check_gives_the_cause_that_a_browser_hides(gateway, session, desktop):
    alice = gateway.sign_in(ALICE)
    eventually(lambda: alice.post(api_path(session, "vnc/check")).status, lambda status: status == 204)
    desktop.password = "another"
    assert "secretEnv" in alice.post(api_path(session, "vnc/check")).json()["error"]["message"]
