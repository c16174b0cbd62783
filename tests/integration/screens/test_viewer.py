"""The viewer in a browser, with a stand-in VNC server as its desktop."""

import base64
import contextlib
import random
import re
import subprocess
import time
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from vdi_testkit.clients import rfb
from vdi_testkit.clients.browser import Pages, log_in
from vdi_testkit.clients.visitor import api_path
from vdi_testkit.fakes.link import Relay
from vdi_testkit.fakes.vnc_server import SIZE, VncServer
from vdi_testkit.vdi import install
from vdi_testkit.waiting import consistently, eventually

pytestmark = pytest.mark.api_only

CLIPBOARD = ["clipboard-read", "clipboard-write"]
DROPPED = "may not have reached the desktop"
OVERDUE = "The desktop is not answering"
BAR_HEIGHT = 28


@pytest.fixture
def pages(browser, gateway):
    with contextlib.closing(Pages(browser, gateway.url)) as pages:
        yield pages
    assert not pages.faults


@pytest.fixture
def alice(allow, namespace):
    user = f"alice-{namespace}@example.com"
    allow(user)
    return user


@pytest.fixture
def bob(namespace):
    return f"bob-{namespace}@example.com"


@pytest.fixture
def desktop(desktops, alice):
    """Starts a desktop of Alice's, and returns its session and its VNC server."""
    with contextlib.ExitStack() as servers:

        def start(**spec):
            session = desktops.running("thesis", user=alice, **spec)
            return session, servers.enter_context(VncServer.of(session))

        yield start


@pytest.fixture
def network(gateway):
    """A relay between the browser and the gateway."""
    with Relay(("127.0.0.1", urlsplit(gateway.url).port)) as relay:
        yield relay


def path_of(session):
    return f"/desktops/{session.kube.namespace}/{session.name}"


def shown(page):
    expect(page.locator("#curtain")).to_be_hidden()
    expect(page.locator("#screen canvas")).to_be_visible()
    return page


def opened(page, session, network=None):
    page.goto((f"http://localhost:{network.port}" if network else "") + path_of(session))
    return shown(page)


def press(within, label):
    within.get_by_role("button", name=label, exact=True).click()


def notice(page, text):
    return page.locator(".notice", has_text=text)


def heartbeats(peer, count):
    """Waits for more heartbeats, each of which follows a second without traffic."""
    wanted = peer.pixel_requests + count
    eventually(lambda: peer.pixel_requests >= wanted, what=f"{count} more heartbeats")


def copy_on_device(page, text):
    """As when a person copies in another window, and comes back."""
    page.evaluate(
        "text => navigator.clipboard.writeText(text).then(() => dispatchEvent(new Event('focus')))", text
    )


def reconnected(page, server):
    count = len(server.peers)
    server.peers[-1].hang_up()
    eventually(lambda: len(server.peers) > count, what="a new connection")
    shown(page)
    return server.peers[-1]


@pytest.mark.slow
def test_a_silent_network_is_noticed_within_5_s_and_dropped_keys_are_reported(pages, desktop, network, alice):
    session, server = desktop()
    page = opened(pages.signed_in(alice), session, network)
    heartbeats(server.peers[0], 2)

    network.stall()
    network.mend()  # The open connections stay dead, the browser's idle ones included.
    stalled = time.monotonic()
    page.keyboard.type("lost")
    eventually(lambda: len(server.peers) == 2, what="a new connection")
    assert time.monotonic() - stalled < 5

    expect(notice(shown(page), DROPPED)).to_be_visible()
    page.keyboard.type("found")
    eventually(server.peers[1].typed, lambda typed: typed == "found")


@pytest.mark.slow
def test_an_outage_shows_reconnecting_and_only_keys_typed_during_it_are_reported(
    pages, desktop, network, alice
):
    session, server = desktop()
    page = opened(pages.signed_in(alice), session, network)
    page.keyboard.type("arrived")
    heartbeats(server.peers[0], 3)

    network.stall()
    expect(page.get_by_role("heading")).to_have_text("Reconnecting", timeout=5000)
    expect(notice(page, DROPPED)).to_have_count(0)
    page.keyboard.type("lost")
    expect(notice(page, DROPPED)).to_be_visible()
    network.mend()
    expect(notice(shown(page), DROPPED)).to_be_visible()


@pytest.mark.slow
def test_keys_typed_during_a_rollout_are_reported(pages, gateway, desktop, alice):
    session, _ = desktop()
    page = opened(pages.signed_in(alice), session)

    gateway.server.stop()
    page.keyboard.type("lost")
    gateway.server.start()
    expect(notice(shown(page), DROPPED)).to_be_visible()


@pytest.mark.slow
def test_a_slow_link_and_a_large_paste_keep_their_connection(pages, desktop, network, alice):
    session, server = desktop()
    page = opened(pages.signed_in(alice, permissions=CLIPBOARD), session, network)
    (peer,) = server.peers
    heartbeats(peer, 2)

    network.bytes_per_second = 45_000
    text = base64.b64encode(random.Random(0).randbytes(180_000)).decode()
    copy_on_device(page, text)
    eventually(peer.offers, what="the text to be offered")
    assert peer.paste() == text
    for size in (100_000, 250_000):
        peer.copy("x" * size)
        expect(page.get_by_label("Clipboard text")).to_have_js_property("textLength", size)
    assert server.peers == [peer]


def receive_large_text(page, peer, size):
    peer.copy("x" * size)
    expect(page.get_by_label("Clipboard text")).to_have_js_property("textLength", size)


def delay_one_large_message(page, peer, network):
    heartbeats(peer, 2)
    network.bytes_per_second = 10_000
    receive_large_text(page, peer, 25_000)
    network.bytes_per_second = None


@pytest.mark.slow
def test_a_link_that_is_fast_again_is_replaced_within_5_s_of_going_silent(pages, desktop, network, alice):
    session, server = desktop()
    page = opened(pages.signed_in(alice), session, network)
    delay_one_large_message(page, server.peers[0], network)
    receive_large_text(page, server.peers[0], 100_000)

    network.stall()
    expect(page.get_by_role("heading")).to_have_text("Reconnecting", timeout=5000)


@pytest.mark.slow
def test_silence_on_a_slow_link_is_shown_within_5_s_while_the_viewer_waits(pages, desktop, network, alice):
    session, server = desktop()
    page = opened(pages.signed_in(alice), session, network)
    (peer,) = server.peers
    delay_one_large_message(page, peer, network)

    network.bytes_per_second = 4000
    peer.copy("x" * 26_000)
    expect(notice(page, OVERDUE)).to_be_visible()
    expect(notice(page, OVERDUE)).to_have_count(0)
    assert server.peers == [peer]

    network.bytes_per_second = None
    network.stall()
    network.mend()
    expect(notice(page, OVERDUE)).to_be_visible(timeout=5000)
    press(page, "Reconnect")
    eventually(lambda: len(server.peers) == 2, what="a new connection")
    expect(notice(shown(page), OVERDUE)).to_have_count(0)


@pytest.mark.slow
def test_a_page_that_was_frozen_keeps_its_connection(pages, desktop, alice):
    session, server = desktop()
    page = opened(pages.signed_in(alice), session)
    heartbeats(server.peers[0], 2)

    page.evaluate("() => { for (const end = Date.now() + 6000; Date.now() < end; ); }")
    heartbeats(server.peers[0], 2)
    assert len(server.peers) == 1


@pytest.mark.slow
def test_the_heartbeat_keeps_no_desktop_awake_and_a_temporary_home_is_warned_of(
    pages, desktops, desktop, alice
):
    template = desktops.template()
    session, _ = desktop(template=template, persistence={"enabled": False})
    page = opened(pages.signed_in(alice), session)

    template.edit(lifecycle={"idleTimeout": "10s"})
    expect(page.locator("#warning")).to_contain_text("its files will be deleted")
    expect(page.get_by_role("heading")).to_have_text("thesis stopped because it was not in use")
    expect(page.locator("#detail")).to_have_text("Its home was temporary, so its files are gone.")


def test_a_forbidden_copy_or_paste_gets_a_notice(pages, desktops, desktop, alice):
    session, _ = desktop(template=desktops.template(clipboard="None"))
    page = opened(pages.signed_in(alice), session)

    page.keyboard.press("Control+v")
    expect(notice(page, "cannot be pasted into this desktop")).to_be_visible()
    page.keyboard.press("Control+x")
    expect(notice(page, "cannot be copied out of this desktop")).to_be_visible()
    page.keyboard.press("Control+v")  # This pastes what was cut on the desktop, which is allowed.
    expect(page.locator(".notice:visible")).to_have_count(0)


@pytest.mark.slow
@pytest.mark.parametrize("direction", ["Both", "ToDesktop"])
def test_a_reconnect_does_not_replace_what_was_cut_with_older_text(
    pages, desktops, desktop, alice, direction
):
    session, server = desktop(template=desktops.template(clipboard=direction))
    page = opened(pages.signed_in(alice, permissions=CLIPBOARD), session)
    copy_on_device(page, "older")
    eventually(server.peers[0].offers, what="the text to be offered")

    peer = reconnected(page, server)
    eventually(peer.offers, what="the text to be offered again, since the desktop has nothing newer")
    page.keyboard.press("Control+x")
    peer = reconnected(page, server)
    heartbeats(peer, 2)
    assert not peer.offers()

    copy_on_device(page, "newer")
    eventually(peer.offers, what="a new text to be offered")
    assert peer.paste() == "newer"


@pytest.mark.slow
def test_a_reload_does_not_replace_what_was_cut_and_stores_no_text(pages, desktops, desktop, alice):
    session, server = desktop(template=desktops.template(clipboard="ToDesktop"))
    page = opened(pages.signed_in(alice, permissions=CLIPBOARD), session)
    copy_on_device(page, "older")
    eventually(server.peers[0].offers, what="the text to be offered")

    page.reload()
    shown(page)
    eventually(server.peers[1].offers, what="the text to be offered again, since nothing was cut")
    page.keyboard.press("Control+x")
    for _ in range(2):
        page.reload()
        shown(page)
        heartbeats(server.peers[-1], 2)
        assert not server.peers[-1].offers()
    assert "older" not in page.evaluate("JSON.stringify([sessionStorage, localStorage, history.state])")

    page.keyboard.press("Control+v")
    press(page, "Send it")
    eventually(server.peers[-1].offers, what="the text to be offered on request")
    assert server.peers[-1].paste() == "older"


@pytest.mark.slow
@pytest.mark.parametrize("permission", ["denied", "unknown"])
def test_a_paste_says_once_that_the_browser_withholds_the_clipboard(pages, desktop, alice, permission):
    session, server = desktop()
    page = pages.signed_in(alice, permissions=[])
    if permission == "unknown":  # As in Firefox.
        page.add_init_script("navigator.permissions.query = () => Promise.reject(new TypeError())")
    told = notice(opened(page, session), "does not let the page read")
    heartbeats(server.peers[0], 2)

    page.keyboard.press("Control+v")
    press(told, "Dismiss")
    page.keyboard.press("Control+v")
    expect(told).to_have_count(0)

    page.evaluate("dispatchEvent(new Event('focus'))")
    page.keyboard.press("Control+c")
    page.keyboard.press("Control+v")
    expect(told).to_have_count(0)

    page.evaluate("dispatchEvent(new Event('focus'))")
    page.keyboard.press("Control+v")
    expect(told).to_be_visible()


def test_what_is_copied_while_a_guest_is_connected_stays_on_the_device(pages, gateway, desktop, alice, bob):
    session, server = desktop(sharedWith=[{"user": bob, "access": "Control"}])
    page = opened(pages.signed_in(alice, permissions=CLIPBOARD), session)
    peer, state = server.peers[0], page.locator("#sync-state")
    copy_on_device(page, "harmless")
    eventually(peer.offers, what="the text to be offered")

    with rfb.connect(gateway.sign_in(bob), session):
        expect(state).to_have_text("Clipboard sync paused")
        copy_on_device(page, "password")
        page.keyboard.press("Control+v")
        expect(notice(page, "paused while someone else is connected")).to_be_visible()
        assert peer.paste() == "harmless"

    expect(state).to_be_hidden()
    heartbeats(peer, 1)
    assert peer.paste() == "harmless"
    page.keyboard.press("Control+v")
    press(page, "Send it")
    assert peer.paste() == "password"


@pytest.mark.slow
def test_syncing_pauses_while_it_is_not_known_who_is_connected(
    pages, desktop, start_gateway, node_modules, alice
):
    session, server = desktop()
    page = pages.signed_in(alice, permissions=CLIPBOARD)
    # The picture takes the only connection, so the websocket that says who is connected is refused.
    limited = start_gateway("--max-connections-per-user=1", f"--novnc={node_modules}/@novnc/novnc")
    page.goto(limited.url + path_of(session))

    expect(shown(page).locator("#show-people")).to_have_text("Cannot tell who is connected")
    expect(page.locator("#sync-state")).to_have_text("Clipboard sync paused")
    copy_on_device(page, "password")
    heartbeats(server.peers[0], 2)
    assert not server.peers[0].offers()


@pytest.mark.slow
def test_a_second_person_in_a_browser_is_told_that_syncing_is_off(pages, desktop, alice):
    session, server = desktop()
    page = pages.signed_in(alice, permissions=CLIPBOARD)
    page.evaluate("localStorage.owner = 'earlier@example.com'")
    copy_on_device(page, "mine")

    expect(notice(opened(page, session), "someone else has used this browser")).to_be_visible()
    expect(page.locator("#sync-state")).to_have_text("Clipboard sync off")
    press(page, "Turn it on")
    eventually(server.peers[0].offers, what="the text to be offered")
    expect(page.locator("#sync-state")).to_be_hidden()


def test_the_owner_sees_who_joins_and_a_guest_is_told_when_the_share_ends(
    pages, gateway, desktop, allow, alice, bob, namespace
):
    session, server = desktop(sharedWith=[{"user": bob, "access": "View"}])
    allow(boss := f"boss-{namespace}@example.com", "admin")
    owner = opened(pages.signed_in(alice), session)
    people = owner.locator("#show-people")
    expect(owner.locator("#people")).to_have_text("Nobody else is connected")

    guest = opened(pages.signed_in(bob), session)
    expect(notice(owner, f"{bob} (guest, watching) has joined.")).to_be_visible()
    expect(guest.locator("#show-people")).to_have_text(f"1 other: {alice} (owner, in control)")
    heartbeats(server.peers[1], 1)
    with rfb.connect(gateway.sign_in(boss), session):
        expect(people).to_have_text(f"2 others: {bob} (guest, watching), {boss} (administrator, in control)")
        expect(people).to_be_visible()

    session.edit(sharedWith=None)
    expect(guest.get_by_role("heading")).to_have_text("The share has ended")
    expect(people).to_be_hidden()
    expect(notice(owner, "has joined")).to_have_count(0)


@pytest.mark.slow
def test_a_removed_share_is_explained_after_a_reload_but_not_to_the_next_person(pages, desktop, bob):
    session, _ = desktop(sharedWith=[{"user": bob, "access": "View"}])
    page = opened(pages.signed_in(bob), session)

    session.edit(sharedWith=None)
    expect(page.get_by_role("heading")).to_have_text("The share has ended")
    page.reload()
    expect(page.get_by_role("heading")).to_have_text("The share has ended")

    page.goto("/")
    press(page, "Sign out")
    page.get_by_role("link", name="Sign in").click()
    log_in(page, f"next-{bob}")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    page.goto(path_of(session))
    expect(page.get_by_role("heading")).to_have_text("This desktop cannot be opened")


@pytest.mark.slow
def test_a_guest_is_told_when_the_share_expires(pages, desktop, bob):
    session, _ = desktop(sharedWith=[{"user": bob, "access": "View"}])
    page = opened(pages.signed_in(bob), session)

    soon = (datetime.now(UTC) + timedelta(seconds=2)).strftime("%Y-%m-%dT%H:%M:%SZ")
    session.edit(sharedWith=[{"user": bob, "access": "View", "expiresAt": soon}])
    expect(page.get_by_role("heading")).to_have_text("The share has ended")
    page.reload()
    expect(page.locator("#detail")).to_contain_text("has ended")


@pytest.mark.slow
def test_the_desktop_takes_the_size_of_the_window_that_remains(pages, desktop, alice):
    session, server = desktop()
    page = opened(pages.signed_in(alice, viewport={"width": 900, "height": 700}), session)
    peer, size = server.peers[0], (900, 700 - BAR_HEIGHT)
    peer.announce_size(*SIZE)
    eventually(peer.requested_sizes, lambda sizes: sizes == [size])
    peer.announce_size(*size, requested=True)

    other = opened(page.context.new_page(), session)
    peer.announce_size(400, 300)
    heartbeats(peer, 2)
    assert peer.requested_sizes() == [size]
    other.close()
    eventually(peer.requested_sizes, lambda sizes: sizes == [size, size])


def test_an_input_method_shows_its_unfinished_text_and_sends_only_the_commit(pages, desktop, alice):
    session, server = desktop()
    page = opened(pages.signed_in(alice), session)
    field, devtools = page.locator("#screen #typing"), page.context.new_cdp_session(page)

    devtools.send("Input.imeSetComposition", {"text": "draft", "selectionStart": 5, "selectionEnd": 5})
    expect(field).to_have_css("opacity", "1")
    devtools.send("Input.insertText", {"text": "done"})
    expect(field).to_have_css("opacity", "0")
    eventually(server.peers[0].typed, lambda typed: typed == "done")


def test_keys_go_to_the_desktop_after_a_panel_full_screen_or_a_notice(pages, desktops, desktop, alice):
    session, server = desktop(template=desktops.template(clipboard="ToDesktop"))
    page = opened(pages.signed_in(alice), session)
    peer = server.peers[0]

    def type_and_open_toolbar(text):
        page.keyboard.type(text)
        eventually(peer.typed, lambda typed: typed.endswith(text), what=f"{text!r} to arrive")
        press(page, "Toolbar")

    for panel in ("Clipboard", "Keyboard"):
        press(page, panel)
        press(page, panel)
        type_and_open_toolbar(f" after {panel}")

    for pressed in ("true", "false"):
        press(page, "Full screen")
        expect(page.locator("#full-screen")).to_have_attribute("aria-pressed", pressed)
        type_and_open_toolbar(f" full screen {pressed}")

    page.keyboard.press("Control+c")
    press(page, "Dismiss")
    type_and_open_toolbar(" after a notice")


@pytest.mark.slow
@pytest.mark.parametrize(("width", "height"), [(360, 640), (1280, 800)])
def test_the_announcement_is_live_and_nothing_covers_the_task_bar_or_titles(
    pages, desktop, cluster_kube, alice, width, height
):
    session, _ = desktop()
    page = opened(pages.signed_in(alice, viewport={"width": width, "height": height}), session)
    system = cluster_kube.within(install.NAMESPACE)
    system.create("ConfigMap", "vdi-announcement", data={"message": "Down at 9."})
    try:
        press(page, "Toolbar")
        expect(notice(page, "Down at 9.")).to_be_visible()
        banner, tab = notice(page, "Down at 9.").bounding_box(), page.locator("#handle").bounding_box()
        assert banner["y"] + banner["height"] < height / 2
        assert banner["x"] + banner["width"] <= width
        assert tab["y"] + tab["height"] <= page.locator("#screen").bounding_box()["y"]

        session.suspend()
        expect(page.get_by_role("heading")).to_have_text("thesis is suspended")
        system.patch("ConfigMap", "vdi-announcement", {"data": {"message": "Down at 10."}})
        press(notice(page, "Down at 10."), "Dismiss")
        page.reload()
        expect(page.get_by_role("heading")).to_have_text("thesis is suspended")
        # The page reads its session again after the first update, which has the announcement.
        page.wait_for_function(
            "() => performance.getEntriesByType('resource').filter((one) => one.name.endsWith('/thesis')).length > 1"
        )
        expect(notice(page, "Down at 10.")).to_have_count(0)
        system.patch("ConfigMap", "vdi-announcement", {"data": {"message": "Down at 11."}})
        expect(notice(page, "Down at 11.")).to_be_visible()
    finally:
        system.delete("ConfigMap", "vdi-announcement")
    expect(page.locator(".notice:visible")).to_have_count(0)


@pytest.mark.parametrize(
    "sign_out",
    [
        pytest.param("fetch('/api/v1/sign-out', {method: 'POST'})", id="gateway"),
        pytest.param(
            "new BroadcastChannel('vdi-account').postMessage('signed-out')", id="tab", marks=pytest.mark.slow
        ),
    ],
)
def test_a_sign_out_removes_the_picture_and_nothing_reconnects(pages, desktop, alice, sign_out):
    session, server = desktop()
    portal = pages.signed_in(alice)
    page = opened(portal.context.new_page(), session)

    portal.evaluate(f"void {sign_out}")
    expect(page.get_by_role("heading")).to_have_text("You have signed out")
    expect(page.locator("#screen canvas")).to_have_count(0)
    expect(page).to_have_title("Desktops")
    page.evaluate("dispatchEvent(new Event('online'))")
    eventually(lambda: server.peers[0].closed, what="the connection to end")
    consistently(lambda: len(server.peers), lambda count: count == 1, what="no new connection")


@pytest.mark.slow
def test_signing_in_again_returns_to_the_desktop(pages, desktop, alice):
    session, _ = desktop()
    page = opened(pages.signed_in(alice), session)
    page.evaluate("void fetch('/api/v1/sign-out', {method: 'POST'})")

    press(page, "Sign in")
    log_in(page, alice)
    page.wait_for_url(f"**{path_of(session)}")
    shown(page)


@pytest.mark.slow
@pytest.mark.parametrize("expired", [False, True])
def test_someone_elses_link_opens_after_a_sign_out_that_reaches_the_other_tabs(
    pages, desktops, desktop, cluster, bob, expired
):
    session, _ = desktop()
    earlier = pages.signed_in(bob)
    earlier.goto(path_of(desktops.create("notes", user=bob, state="Suspended")))
    expect(earlier.get_by_role("heading")).to_contain_text("notes")
    page = earlier.context.new_page()

    command = [install.VDI, "connect", session.name, "--no-browser", "-n", session.kube.namespace]
    printed = subprocess.check_output([*command, f"--kubeconfig={cluster.kubeconfig}"], text=True, timeout=30)
    page.goto(path_of(session) + re.search(r"#ticket=\S+", printed)[0])
    expect(page.get_by_role("heading")).to_have_text("This link is someone else's")
    if expired:
        page.context.clear_cookies()
    press(page, "Sign out and open it")
    shown(page)
    expect(earlier.get_by_role("heading")).to_have_text("You have signed out")


@pytest.mark.slow
def test_the_curtain_says_who_suspended_a_desktop_and_where_to_fix_a_stuck_one(pages, desktop, alice):
    session, _ = desktop()
    page = opened(pages.signed_in(alice), session)

    page.evaluate(
        f"void fetch('/api/v1/sessions/{session.kube.namespace}/thesis/suspend', {{method: 'POST'}})"
    )
    expect(page.locator("#detail")).to_have_text(
        f"It was suspended by {alice}. The files in its home are kept."
    )

    session.edit(state="Running", template="missing")
    expect(page.get_by_role("heading")).to_have_text("thesis cannot start")
    expect(page.locator("#curtain")).not_to_contain_text("kubectl")
    press(page, "Find its Settings")
    expect(page.locator("#mine").get_by_role("button", name="Settings")).to_be_visible()


def test_opening_a_desktop_that_runs_only_for_a_copy_keeps_it_from_being_stopped_again(scene):
    session, wake = scene.desktop(), "vdi-operator.dev/wake"
    session.kube.patch("VDISession", session.name, {"metadata": {"annotations": {wake: "temporary:1"}}})
    eventually(
        lambda: scene.client.get(api_path(session)).json(),
        lambda seen: seen["startedTemporarily"] and seen["settled"],
    )

    scene.connect(session)

    assert session.read()["metadata"]["annotations"][wake] != "temporary:1"
