"""A desktop's whole life on real Pods, once in the portal and once with the `vdi` command.

The other modules cover each step's details, mostly without real Pods. These two tests show that the parts
work together: the chart's operator and gateway, the identity provider, the desktop image and a browser.
The portal's test runs in Chromium and in Firefox. Only Chromium's run is part of `make test`.
"""

import contextlib
import json
import subprocess

import pytest

from vdi_testkit.clients.browser import Pages, chromium
from vdi_testkit.clients.firefox import firefox
from vdi_testkit.clients.tabs import PlaywrightTab, SeleniumTab
from vdi_testkit.clusters import Feature
from vdi_testkit.kube import name_of, uid
from vdi_testkit.kubectl import Kubectl
from vdi_testkit.operators import environment_for, write_kubeconfig
from vdi_testkit.vdi import install
from vdi_testkit.vdi.sessions import Session
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.needs(Feature.REAL_PODS, Feature.DISPOSABLE)

# The minimal desktop is one terminal. This command changes its background, which a viewer then shows.
TURN_ORANGE = r"printf '\e]11;#ff8000\a'"
WRITE_NOTE = f"echo milk >note && {TURN_ORANGE}\n"
FIND_NOTE = f"grep milk note && {TURN_ORANGE}\n"

SCREEN = "//*[@id='screen']//canvas[//*[@id='curtain'][@hidden]]"
CENTRE_COLOUR = """() => {
  const canvas = document.querySelector("#screen canvas");
  return [...canvas.getContext("2d").getImageData(canvas.width / 2, canvas.height / 2, 1, 1).data];
}"""


@pytest.fixture
def open_in_chromium(provider, gateway):
    """Opens a tab that shares no cookies with earlier ones."""
    with (
        chromium(provider.chromium_flags) as browser,
        contextlib.closing(Pages(browser, gateway.url)) as pages,
    ):
        yield lambda: PlaywrightTab(pages.anonymous())
    assert not pages.faults


@pytest.fixture
def open_in_firefox(gateway):
    """Opens a tab that shares no cookies with earlier ones."""
    faults = []
    with contextlib.ExitStack() as browsers:
        yield lambda: SeleniumTab(browsers.enter_context(firefox(faults)), gateway.url)
    assert not faults


def press(tab, label, within=""):
    tab.click(f"{within}//*[self::button or self::a][normalize-space()='{label}']")


def press_and_confirm(tab, label):
    press(tab, label, within="//*[@id='mine']")
    press(tab, label, within="//dialog")


def sign_in(tab, user):
    """Sign in from the portal. This fails if the identity provider does not ask who is there."""
    press(tab, "Sign in")
    tab.fill("//input[@name='login']", user)
    tab.click("//button[@type='submit']")
    tab.wait_for(f"//*[@id='user'][.='{user}']")


def wait_for_orange(tab):
    eventually(
        lambda: tab.evaluate(CENTRE_COLOUR),
        lambda colour: colour == pytest.approx([0xFF, 0x80, 0x00, 0xFF], abs=8),
        what="the terminal to turn orange",
    )


def run_in_terminal(tab, command):
    """Type a command that turns the terminal orange if it succeeds, and wait for that."""
    tab.wait_for(SCREEN)
    tab.type(command)
    wait_for_orange(tab)


def read_note(cluster, session):
    kubectl = Kubectl(cluster, session.kube.namespace)
    return kubectl("exec", name_of(session.pod()), "--", "cat", "/home/user/note")


def assert_only_the_home_is_left(session, home):
    assert not session.kube.find("VDISession", session.name)
    eventually(
        lambda: session.children("Pod", "Service", "Secret"), lambda left: not left, what="no children"
    )
    kept = session.kube.get("PersistentVolumeClaim", name_of(home))
    assert uid(kept) == uid(home)
    assert "deletionTimestamp" not in kept["metadata"]


@pytest.mark.parametrize("browser", [pytest.param("chromium", marks=pytest.mark.main_path), "firefox"])
def test_a_person_signs_in_starts_types_shares_suspends_resumes_signs_out_and_deletes_in_the_portal(
    browser, request, gateway, desktops, allow, cluster, kube, namespace
):
    open_tab = request.getfixturevalue(f"open_in_{browser}")
    alice, bob = (f"{name}-{namespace}@example.com" for name in ("alice", "bob"))
    allow(alice)
    desktops.template(displayName="Terminal")

    tab = open_tab()
    tab.goto("/")
    sign_in(tab, alice)
    press(tab, "Start", within="//*[@id='templates']/li[contains(., 'Terminal')]")
    run_in_terminal(tab, WRITE_NOTE)
    session = Session(kube.within(gateway.namespace), tab.url.rpartition("/")[2])
    assert read_note(cluster, session) == "milk\n"
    home = session.claim()

    tab.goto("/")
    press(tab, "Share")
    tab.fill("//dialog//input[@id=//label[.='Name']/@for]", bob)
    press(tab, "Share", within="//dialog")
    guest = open_tab()
    guest.goto("/")
    sign_in(guest, bob)
    press(guest, "Open", within="//*[@id='shared']")
    guest.wait_for(SCREEN)
    wait_for_orange(guest)
    guest.wait_for("//*[@id='view-only']")
    guest.goto("about:blank")

    tab.goto("/")
    press_and_confirm(tab, "Suspend")
    tab.wait_for("//*[@id='mine']//*[text()='Suspended']")
    assert not session.children("Pod")

    press(tab, "Open")
    run_in_terminal(tab, FIND_NOTE)

    portal = tab.new_tab()
    portal.goto("/")
    press(portal, "Sign out")
    portal.wait_for("//a[@id='sign-in']")
    tab.wait_for("//h1[.='You have signed out'][not(//*[@id='screen']//canvas)]")
    sign_in(portal, alice)

    press_and_confirm(portal, "Delete")
    portal.wait_for("//*[text()='You have no desktop yet.']")
    eventually(lambda: not session.kube.find("VDISession", session.name), what="the session to go")
    assert_only_the_home_is_left(session, home)


@pytest.mark.main_path
def test_a_person_starts_types_shares_suspends_resumes_and_deletes_with_the_cli(
    open_in_chromium, gateway, desktops, allow, cluster, kube, namespace, tmp_path
):
    kube.create("ServiceAccount", "alice")
    allow(f"system:serviceaccount:{namespace}:alice", namespace=namespace)
    environment = environment_for(write_kubeconfig(cluster, namespace, "alice", tmp_path / "kubeconfig"))
    template, bob = desktops.default_template.name, f"bob-{namespace}@example.com"

    def vdi(*arguments):
        command = [install.VDI, *arguments]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=90)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    tab = open_in_chromium()
    tab.goto(vdi("start", template, "--no-browser"))
    run_in_terminal(tab, WRITE_NOTE)
    tab.goto("about:blank")
    [listed] = json.loads(vdi("list", "-o", "json"))["items"]
    assert listed["status"]["phase"] == "Running"
    session = Session(kube, name_of(listed))
    assert read_note(cluster, session) == "milk\n"
    home = session.claim()

    vdi("share", template, bob)
    with gateway.sign_in(bob).vnc(session) as screen:
        frame = screen.frame()
    assert frame.getpixel((frame.width // 2, frame.height // 2)) == (0xFF, 0x80, 0x00)

    vdi("suspend", template)
    assert not session.children("Pod")

    vdi("resume", template)
    assert session.status()["phase"] == "Running"
    tab = open_in_chromium()
    tab.goto(vdi("connect", template, "--no-browser"))
    run_in_terminal(tab, FIND_NOTE)

    assert f'"{name_of(home)}" is kept' in vdi("delete", template)
    assert_only_the_home_is_left(session, home)
