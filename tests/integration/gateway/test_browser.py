"""A person with only a browser, at a real desktop."""

import re
import subprocess
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from vdi_testkit.clients.browser import log_in
from vdi_testkit.clusters.base import Feature
from vdi_testkit.kube import name_of
from vdi_testkit.kubectl import Kubectl
from vdi_testkit.vdi import install
from vdi_testkit.vdi.sessions import Session
from vdi_testkit.waiting import consistently, eventually

pytestmark = pytest.mark.needs(Feature.REAL_PODS)

TURN_ORANGE = r"printf '\e]11;#ff8000\a'"
PASTE = "xclip -out -selection clipboard 2>/dev/null || true"
BAR_HEIGHT = 28
CLIPBOARD = ["clipboard-read", "clipboard-write"]
# The key, its place on a German keyboard, and whether it takes AltGr.
GERMAN = [
    ("@", "KeyQ", True),
    ("€", "KeyE", True),
    ("{", "Digit7", True),
    ("ä", "Quote", False),
    ("ß", "Minus", False),
]


@pytest.fixture
def alice(allow, namespace):
    user = f"alice-{namespace}@example.com"
    allow(user)
    return user


@pytest.fixture
def inside(cluster):
    def inside(session, command):
        return Kubectl(cluster, session.kube.namespace)(
            "exec", name_of(session.pod()), "--", "sh", "-c", f"cd; {command}"
        )

    return inside


def path_of(session):
    return urlsplit(session.status()["url"]).path


def shown(page):
    expect(page.locator("#curtain")).to_be_hidden()
    expect(page.locator("#screen canvas")).to_be_visible()
    return page


def opened(page, session):
    page.goto(path_of(session))
    return shown(page)


def turns_orange(page):
    middle = "c => [...c.getContext('2d').getImageData(c.width / 2, c.height / 2, 1, 1).data]"
    eventually(
        lambda: page.locator("#screen canvas").evaluate(middle),
        lambda colour: colour == pytest.approx([0xFF, 0x80, 0x00, 0xFF], abs=8),
        what="the terminal to turn orange",
    )


def type_german(page):
    """Playwright's own keyboard is American."""
    devtools = page.context.new_cdp_session(page)
    for key, code, alt_gr in GERMAN:
        down = [("AltGraph", "AltRight")] * alt_gr + [(key, code)]
        for kind, keys in (("keyDown", down), ("keyUp", reversed(down))):
            for name, place in keys:
                devtools.send("Input.dispatchKeyEvent", {"type": kind, "key": name, "code": place})


def test_a_person_signs_in_works_suspends_and_finds_the_file_again(pages, gateway, desktops, kube, alice):
    desktops.template(displayName="Terminal")
    page = pages.anonymous()
    page.goto("/")
    page.get_by_role("link", name="Sign in").click()
    log_in(page, alice)
    page.locator(".template", has_text="Terminal").get_by_role("button", name="Start").click()
    page.wait_for_url("**/desktops/**")
    session = Session(kube.within(gateway.namespace), page.url.rpartition("/")[2])

    shown(page).keyboard.type(f"echo milk >list && {TURN_ORANGE}\n")
    turns_orange(page)

    page.keyboard.press("Control+Alt+Shift+M")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Suspend").click()
    page.get_by_role("dialog").get_by_role("button", name="Suspend").click()
    expect(page.locator("#mine .badge")).to_have_text("Suspended")
    assert not session.children("Pod")

    page.get_by_role("link", name="Open").click()
    page.wait_for_url("**/desktops/**")
    shown(page).keyboard.type(f"grep milk list && {TURN_ORANGE}\n")
    turns_orange(page)


def test_a_guest_watches_but_cannot_type_and_a_third_user_is_refused(pages, desktops, inside, alice):
    session = desktops.running(user=alice, sharedWith=[{"user": "bob@example.com", "access": "View"}])
    owner, guest = (
        opened(pages.signed_in(alice), session),
        opened(pages.signed_in("bob@example.com"), session),
    )

    expect(guest.get_by_text("View only")).to_be_visible()
    guest.locator("#screen canvas").click()
    guest.keyboard.type("touch by-guest\n")
    owner.keyboard.type(f"touch by-owner; {TURN_ORANGE}\n")
    turns_orange(guest)
    assert inside(session, "echo by-*").strip() == "by-owner"

    stranger = pages.anonymous()
    stranger.goto(path_of(session))
    log_in(stranger, "carol@example.com")
    session.edit(sharedWith=None)
    expect(stranger.get_by_text("There is no such desktop, or it is not shared with you.")).to_be_visible()
    expect(guest.get_by_role("heading")).to_have_text("The share has ended")
    for page in (stranger, guest):
        expect(page.locator("#screen canvas")).to_have_count(0)


def test_typed_and_copied_text_arrives_intact(pages, desktops, inside, alice):
    session = desktops.running(user=alice)
    page = opened(pages.signed_in(alice, permissions=CLIPBOARD), session)

    page.keyboard.type("echo '")
    type_german(page)
    page.keyboard.type("' >typed\n")
    eventually(lambda: inside(session, "cat typed"), lambda text: text == "@€{äß\n")

    inside(session, "printf 从桌面来 | xclip -selection clipboard >/dev/null 2>&1")
    eventually(lambda: page.evaluate("navigator.clipboard.readText()"), lambda text: text == "从桌面来")
    # As when a person copies in another window, and comes back.
    page.evaluate("navigator.clipboard.writeText('到桌面去').then(() => dispatchEvent(new Event('focus')))")
    eventually(lambda: inside(session, PASTE), lambda text: text == "到桌面去")

    page.get_by_role("button", name="Toolbar").click()
    page.get_by_role("button", name="Clipboard").click()
    text, send = page.get_by_label("Clipboard text"), page.get_by_role("button", name="Send to desktop")
    largest = "面" * (256 * 1024 // 3)
    text.fill(largest + "板")
    send.click()
    expect(page.get_by_text("at most 256 KiB")).to_be_visible()
    text.fill(largest[10:])
    send.click()
    eventually(lambda: inside(session, PASTE) == largest[10:], what="a large text to arrive")


def test_a_tablet_types_and_the_desktop_follows_its_window(pages, desktops, inside, alice):
    session = desktops.running(user=alice, template=desktops.template(clipboard="None"))
    page = opened(pages.signed_in(alice, has_touch=True), session)
    expect(page.get_by_role("button", name="Clipboard")).to_be_hidden()

    for width, height in ((1024, 768), (768, 1024)):
        page.set_viewport_size({"width": width, "height": height})
        size = f" {width}x{height - BAR_HEIGHT} pixels"
        eventually(lambda size=size: size in inside(session, "xdpyinfo"), what=f"a desktop of{size}")

    page.get_by_role("button", name="Keyboard").tap()
    page.keyboard.insert_text("discarded")
    page.get_by_role("button", name="Ctrl").tap()
    page.keyboard.insert_text("u")
    page.keyboard.insert_text("echo grüß >tapped\n")
    eventually(lambda: inside(session, "cat tapped"), lambda text: text == "grüß\n")

    page.get_by_role("button", name="Full screen").tap()
    eventually(lambda: page.evaluate("Boolean(document.fullscreenElement)"), what="the full screen")


def test_the_viewer_reconnects_but_wakes_nothing(pages, gateway, desktops, alice):
    session = desktops.running(user=alice)
    page = opened(pages.signed_in(alice), session)
    page.keyboard.type("kept=yes\n")
    first = page.locator("#screen canvas").element_handle()

    gateway.restart()
    first.wait_for_element_state("hidden")
    shown(page).keyboard.type(f"test $kept && {TURN_ORANGE}\n")
    turns_orange(page)

    page.keyboard.type("exit\n")
    expect(page.get_by_role("heading")).to_contain_text("stopped at a log-out")
    consistently(session.status, lambda status: status["phase"] == "Suspended", what="no start")
    page.get_by_role("button", name="Start").click()
    shown(page)
    assert session.status()["phase"] == "Running"


def test_a_ticket_link_opens_the_desktop_once(pages, cluster, desktops, namespace):
    session = desktops.running()
    command = [
        install.VDI,
        "connect",
        session.name,
        "--no-browser",
        f"--kubeconfig={cluster.kubeconfig}",
        "-n",
        namespace,
    ]
    printed = subprocess.run(command, capture_output=True, text=True, check=True, timeout=30).stdout
    (link,) = re.findall(r"http\S+#ticket=\S+", printed)
    page, latecomer = pages.anonymous(), pages.anonymous()

    page.goto(link)
    shown(page).keyboard.type(f"{TURN_ORANGE}\n")
    turns_orange(page)
    assert page.url == link.partition("#")[0]

    page.goto("/")
    expect(page.get_by_text("You came with a one-time link")).to_be_visible()
    expect(page.locator(".desktop")).to_have_count(1)

    latecomer.goto(link)
    expect(latecomer.get_by_role("heading")).to_have_text("This link no longer works")


def test_an_unused_desktop_warns_stops_and_wakes_only_when_it_is_opened(pages, desktops, alice):
    template = desktops.template(displayName="Terminal")
    session = desktops.running(user=alice, template=template)
    page = pages.signed_in(alice)
    # A wrong clock. Playwright's own would hide from the page how it was navigated to.
    page.add_init_script("{ const now = Date.now; Date.now = () => now() - 86_400_000; }")
    opened(page, session)
    banner = page.locator("#warning")

    template.edit(lifecycle={"idleTimeout": "20s"})
    expect(banner).to_contain_text(re.compile(r"is not in use, and stops in 0:(0[1-9]|1[01])\."))
    banner.get_by_role("button", name="Keep working").click()
    expect(banner).to_be_hidden()
    assert session.status()["phase"] == "Running"
    assert "vdi-operator.dev/activity" in session.read()["metadata"]["annotations"]

    template.edit(lifecycle={"idleTimeout": "4s"})
    stopped = "alice stopped because it was not in use"
    expect(page.locator("#headline")).to_have_text(stopped)
    expect(banner).to_be_hidden()
    template.edit(lifecycle={"idleTimeout": "1h"})
    page.reload()
    expect(page.locator("#headline")).to_have_text(stopped)
    consistently(session.status, lambda status: status["reason"] == "Idle", duration=2)

    page.goto("/")
    page.get_by_role("link", name="Open").click()
    page.wait_for_url("**/desktops/**")
    shown(page)
    assert session.status()["phase"] == "Running"
