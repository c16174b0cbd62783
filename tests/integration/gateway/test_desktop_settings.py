"""Who can reset a desktop's settings or change its scale, and what reaches the desktop when they do."""

import pytest
import websocket
from playwright.sync_api import expect

from vdi_testkit.clients.visitor import api_path
from vdi_testkit.fakes.stand_in_agent import STORE, add_runtime_class, answer
from vdi_testkit.vdi.sessions import desktop_container
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.api_only

AGENT = {"agent": {"enabled": True}}
BOB = "bob@example.com"


@pytest.fixture
def alice(allow, namespace):
    allow(user := f"alice-{namespace}@example.com")
    return user


def request_in(pod):
    return {one["name"]: one.get("value") for one in desktop_container(pod)["env"]}.get("VDI_RESET_SETTINGS")


def view_of(visitor, session, **wanted):
    return eventually(
        lambda: visitor.get(api_path(session)).json(), lambda view: wanted.items() <= view.items()
    )


def test_a_reset_restarts_the_desktop_with_a_request_that_outdates_nothing(gateway, desktops, alice):
    session = desktops.running(user=alice, template=desktops.template(**AGENT), sharedWith=[{"user": BOB}])
    owner, guest, first = gateway.sign_in(alice), gateway.sign_in(BOB), session.pod()
    view_of(owner, session, canResetSettings=True)
    view_of(guest, session, canResetSettings=False)
    assert guest.post(api_path(session, "reset-settings")).status == 403
    assert request_in(first) is None

    assert owner.post(api_path(session, "reset-settings")).status == 200
    second = session.runs_anew(first)
    assert request_in(second)
    assert len({pod["metadata"]["annotations"]["vdi-operator.dev/build"] for pod in (first, second)}) == 1
    assert [line["user"] for line in gateway.audit() if line["audit"] == "reset-settings"] == [alice]

    session.restart()
    assert request_in(session.runs_anew(second)) == request_in(second)
    session.suspend()
    assert owner.post(api_path(session, "reset-settings")).status == 200
    assert request_in(session.runs_anew(second)) not in (None, request_in(second))


def test_a_reset_starts_a_hibernated_desktop_cold(gateway, desktops, kube, kubelet, namespace, alice):
    add_runtime_class(kube)
    kubelet.add_node(namespace, {"vdi-operator.dev/checkpoint-store": STORE})
    session = desktops.running(user=alice, template=desktops.template(**AGENT, hibernation={"enabled": True}))
    owner, first = gateway.sign_in(alice), session.pod()
    view_of(owner, session, canHibernate=True)
    session.edit(state="Hibernated")
    answer(session, store=STORE)
    view_of(owner, session, phase="Hibernated")

    assert owner.post(api_path(session, "reset-settings")).status == 200
    pod = session.runs_anew(first)
    assert request_in(pod)
    assert "vdi-operator.dev/restores" not in pod["metadata"]["annotations"]


@pytest.mark.parametrize(
    ("template", "spec", "cause"),
    [
        ({}, {}, "template does not support"),
        (AGENT, {"persistence": {"enabled": False}}, "home is temporary"),
    ],
)
def test_a_reset_is_refused_where_it_would_do_nothing_or_lose_files(
    gateway, desktops, alice, template, spec, cause
):
    session = desktops.running(user=alice, template=desktops.template(**template), **spec)
    owner = gateway.sign_in(alice)
    view_of(owner, session, phase="Running", canResetSettings=False)
    refusal = owner.post(api_path(session, "reset-settings"))
    assert refusal.status == 409
    assert cause in refusal.json()["error"]["message"]
    assert "vdi-operator.dev/restart" not in session.read()["metadata"].get("annotations", {})


@pytest.mark.slow
def test_the_portal_says_what_a_reset_does_before_it_does_it(pages, desktops, alice):
    session = desktops.running(user=alice, template=desktops.template(**AGENT))
    page, first = pages.signed_in(alice), session.pod()
    page.get_by_role("button", name="Settings").click()
    page.get_by_role("button", name="Reset desktop settings").click()
    dialog = page.get_by_role("dialog", name="Reset the desktop settings of alice?")
    for promise in (
        '"Old desktop settings"',
        "Documents, Firefox's profile",
        "restarts",
        "unsaved work is lost",
    ):
        expect(dialog).to_contain_text(promise)
    dialog.get_by_role("button", name="Reset").click()
    assert request_in(session.runs_anew(first))


def test_only_the_owner_sets_the_scale_and_only_numbers_pass(gateway, with_agent, alice, tmp_path):
    # The agent offers the scale where it finds XFCE's programs. At 100% it runs none of them.
    for program in ("xfconf-query", "xrandr", "xsetroot", "xprop", "xwininfo", "wmctrl", "xfwm4"):
        (tmp_path / program).touch(mode=0o755)
    environment = {
        "PATH": str(tmp_path),
        "XDG_RUNTIME_DIR": str(tmp_path),
        "DBUS_SESSION_BUS_ADDRESS": "none",
    }
    session, _ = with_agent(
        user=alice, environment=environment, sharedWith=[{"user": BOB, "access": "Control"}]
    )
    owner, guest = gateway.sign_in(alice), gateway.sign_in(BOB)
    view_of(guest, session, phase="Running", access="Control")
    with pytest.raises(websocket.WebSocketBadStatusException, match="403"):
        guest.websocket(api_path(session, "scale"))

    for wrong in (b"99 800 600", b"301 800 600", b"100 0 600", b"100 800 600 a secret", b"\xff"):
        socket = owner.websocket(api_path(session, "scale"))
        socket.send_binary(b"100 800 600")
        assert socket.recv() == b"100 800 600"
        socket.send_binary(wrong)
        assert socket.recv_data()[1][2:] == b"ProtocolError"
