"""The portal and the viewer's states in a browser, as far as they need no real desktop."""

import pytest
from playwright.sync_api import expect

from vdi_testkit.clients.browser import log_in
from vdi_testkit.fakes.stand_in_agent import STORE, add_runtime_class, answer, report
from vdi_testkit.kube import uid
from vdi_testkit.vdi.sessions import Session
from vdi_testkit.waiting import consistently, eventually

pytestmark = pytest.mark.api_only

MARKUP = '<img src=x onerror="alert(1)"><b>&amp;'
WEB = {"protocol": "HTTP", "port": 8080, "auth": {"type": "None"}}


@pytest.fixture
def alice(allow, namespace):
    user = f"alice-{namespace}@example.com"
    allow(user)
    return user


def press(within, label):
    within.get_by_role("button", name=label, exact=True).click()


def confirm(page, label):
    press(page.get_by_role("dialog"), label)
    expect(page.get_by_role("dialog")).to_have_count(0)


def viewer_of(session):
    return f"/desktops/{session.read()['metadata']['namespace']}/{session.name}"


def test_a_person_starts_suspends_restarts_and_deletes_a_desktop(pages, gateway, desktops, kube, alice):
    template = desktops.template(displayName="Office", description="For letters.")
    page = pages.anonymous(timezone_id="Europe/Berlin")
    page.goto("/")
    page.get_by_role("link", name="Sign in").click()
    log_in(page, alice)

    press(page.locator(".template", has_text="For letters."), "Start")
    page.wait_for_url("**/desktops/**")
    session = Session(kube.within(gateway.namespace), page.url.rpartition("/")[2])
    session.reaches("Running")
    assert session.read()["spec"]["timeZone"] == "Europe/Berlin"

    page.goto("/")
    row = page.locator("#mine .desktop")
    expect(row).to_have_count(1)
    press(page.locator(".template", has_text="For letters."), "Start")
    expect(page.get_by_label("Name", exact=True)).to_have_value(f"{template.name}-2")
    confirm(page, "Cancel")

    row.get_by_role("button", name="Suspend").press("Enter")
    confirm(page, "Suspend")
    expect(row.locator(".badge")).to_have_text("Suspended")
    expect(row.get_by_role("button", name="Start")).to_be_focused()
    page.keyboard.press("Enter")
    expect(row.locator(".badge")).to_have_text("Running")

    pod = session.pod()
    press(row, "Restart")
    confirm(page, "Restart")
    session.runs_anew(pod)

    press(row, "Delete")
    expect(page.get_by_role("dialog")).to_contain_text("Its home is kept")
    confirm(page, "Delete")
    expect(page.get_by_text("You have no desktop yet.")).to_be_visible()
    assert not session.kube.list("VDISession")


def test_options_are_applied_and_a_refusal_stays_in_the_dialog(pages, gateway, desktops, kube, alice):
    desktops.template(displayName="Office")
    page = pages.signed_in(alice)
    press(page.locator(".template", has_text="Office"), "Options")
    page.get_by_label("Name", exact=True).fill("scratch")
    page.get_by_label("Home", exact=True).select_option("Deleted with the desktop")
    page.get_by_label("Memory", exact=True).fill("plenty")
    press(page.get_by_role("dialog"), "Start")
    expect(page.get_by_role("alert")).to_contain_text("memory")

    page.get_by_label("Memory", exact=True).fill("128Mi")
    page.keyboard.press("Enter")
    page.wait_for_url("**/scratch-*")
    (session,) = kube.within(gateway.namespace).list("VDISession")
    assert session["spec"]["resources"] == {"memory": "128Mi"}

    page.goto("/")
    press(page, "Delete")
    expect(page.get_by_role("dialog")).to_contain_text("Its home is deleted with it")


def test_a_share_appears_for_the_guest_and_goes_when_removed(pages, desktops, alice, namespace):
    session, bob = desktops.running(user=alice), f"bob-{namespace}@example.com"
    owner, guest = pages.signed_in(alice), pages.signed_in(bob)

    press(owner, "Share")
    owner.get_by_label("Name", exact=True).fill(bob)
    owner.get_by_label("How long").select_option("For a day")
    press(owner.get_by_role("dialog"), "Share")
    row = guest.locator("#shared .desktop")
    expect(row).to_contain_text("View only")
    expect(row.get_by_role("button")).to_have_count(0)
    assert "expiresAt" in session.read()["spec"]["sharedWith"][0]

    press(owner, "Remove")
    expect(row).to_have_count(0)


def test_a_manager_finds_a_stuck_desktop_with_its_reason(pages, desktops, allow, alice, namespace):
    desktops.running(user=alice)
    desktops.create("carol", template="missing")
    allow(boss := f"boss-{namespace}@example.com", "admin")
    page = pages.signed_in(boss)

    page.get_by_role("link", name="Overview").click()
    rows = page.locator("#all .desktop", has_text=namespace)
    expect(rows).to_have_count(2)
    page.get_by_label("Filter").fill("carol")
    expect(rows).to_have_count(1)
    expect(rows.locator(".badge")).to_have_text("Stuck")
    expect(rows.locator(".error")).to_contain_text("template")
    expect(rows.locator(".error")).not_to_contain_text("kubectl")

    plain = pages.signed_in(alice)
    expect(plain.locator("#mine .desktop")).to_have_count(1)
    expect(plain.get_by_role("link", name="Overview")).to_be_hidden()
    press(plain, "Sign out")
    expect(plain.get_by_role("link", name="Sign in")).to_be_visible()


def test_names_and_descriptions_stay_text(pages, desktops, alice):
    template = desktops.template(displayName=MARKUP, description=MARKUP, display=WEB)
    shares = [{"group": MARKUP, "access": "Control"}]
    desktops.create(user=alice, template=template, sharedWith=shares, state="Suspended")
    theirs = desktops.create(
        "other",
        user=MARKUP,
        template=template,
        sharedWith=[{"user": alice, "access": "Control"}],
        state="Suspended",
    )
    page = pages.signed_in(alice)
    injected = page.locator("b, img[src=x]")

    expect(page.locator("#shared .desktop")).to_contain_text(f"{MARKUP} · ")
    press(page, "Share")
    expect(page.locator(".share")).to_contain_text(MARKUP)
    expect(page.locator(".template", has_text=MARKUP)).to_have_count(1)
    expect(injected).to_have_count(0)

    page.goto(viewer_of(theirs))
    expect(page.locator("#detail")).to_have_text(f"It appears here when {MARKUP} starts it.")
    expect(injected).to_have_count(0)

    page.goto("/no-such-page")
    expect(page.get_by_role("alert")).to_have_text("There is no such page.")


def test_only_a_deliberate_open_starts_a_stopped_desktop(pages, desktops, kubelet, alice):
    kubelet.stall(image := "stand-in.invalid/slow")
    template = desktops.template(displayName="Notebook", image=image, display=WEB)
    session = desktops.create(user=alice, template=template, state="Suspended")
    session.reaches("Suspended")
    page = pages.anonymous()

    page.goto(f"/?open={uid(session.read())}")
    log_in(page, alice)
    expect(page.get_by_role("heading")).to_have_text("Starting alice")
    eventually(lambda: session.read()["spec"]["state"], lambda state: state == "Running", what="a start")

    session.suspend()
    page.reload()
    expect(page.get_by_role("heading")).to_have_text("alice is suspended")
    background = page.context.new_page()
    background.add_init_script("Object.defineProperty(document, 'visibilityState', {value: 'hidden'})")
    background.goto(f"/?open={uid(session.read())}")
    expect(background.locator("#headline")).to_have_text("alice is suspended")
    consistently(lambda: session.read()["spec"]["state"], lambda state: state == "Suspended", what="no start")

    press(page, "Start")
    session.reaches("Creating")
    assert session.children("Pod")


def test_a_gateway_without_novnc_says_what_is_missing(pages, desktops, start_gateway, alice, tmp_path):
    session, bare = desktops.running(user=alice), start_gateway(f"--novnc={tmp_path}")
    page = pages.signed_in(alice)
    for path in ("/", viewer_of(session)):
        page.goto(bare.url + path)
        expect(page.get_by_text(f"the gateway has no noVNC in {tmp_path}")).to_be_visible()

    stranger = pages.anonymous()
    stranger.goto(bare.url)
    expect(stranger.get_by_text("Ask your administrator for a link")).to_be_visible()


def test_a_person_hibernates_a_desktop_and_is_told_if_it_comes_back_cold(
    pages, desktops, kube, kubelet, namespace, alice
):
    add_runtime_class(kube)
    kubelet.add_node(namespace, {"vdi-operator.dev/checkpoint-store": STORE})
    session = desktops.running(template=desktops.template(hibernation={"enabled": True}), user=alice)
    desktops.running("plain", user=alice)
    page = pages.signed_in(alice)
    page.goto("/")
    row = page.locator("#mine .desktop", has=page.get_by_role("heading", name="alice"))
    expect(page.get_by_role("button", name="Restart")).to_have_count(2)

    press(page, "Hibernate")  # This fails if the other desktop offers it too.
    expect(row.locator(".badge")).to_have_text("Hibernating")
    answer(session, store=STORE)
    expect(row.locator(".badge")).to_have_text("Hibernated")
    press(row, "Start")
    expect(row.locator(".badge")).to_have_text("Running")
    report(session, "start", reason="RestoreFailed", fault=MARKUP)
    expect(row).to_contain_text("without the programs that were open")
