"""What a person with only a browser can see and do in the portal: homes, settings, refusals and signing out."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from vdi_testkit.clients import rfb
from vdi_testkit.clients.browser import log_in
from vdi_testkit.fakes.vnc_server import VncServer
from vdi_testkit.kube import uid
from vdi_testkit.vdi import install
from vdi_testkit.vdi.sessions import SMALL, Session, desktop_container
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.api_only

LIMITED = {
    "resources": SMALL | {"max": {"cpu": 4, "memory": "8Gi"}},
    "persistence": {"defaultSize": "1Gi", "maxSize": "20Gi"},
}
PHONE = {"viewport": {"width": 390, "height": 664}, "has_touch": True, "is_mobile": True}
MARKUP = "<b>Down</b> at 9 &amp; 10"


@pytest.fixture
def alice(allow, namespace):
    allow(user := f"alice-{namespace}@example.com")
    return user


@pytest.fixture
def opened(gateway, kube):
    """Waits for a page to leave for a new desktop, and returns its session."""

    def session_of(page):
        page.wait_for_url("**/desktops/**")
        session = Session(kube.within(gateway.namespace), page.url.rpartition("/")[2])
        page.goto("/")
        session.reaches("Running")
        return session

    return session_of


def press(within, label):
    within.get_by_role("button", name=label, exact=True).click()


def field(page, label):
    return page.get_by_role("dialog").get_by_label(label, exact=True)


def dialog(page, name):
    return page.get_by_role("dialog", name=name, exact=True)


def confirm(page, name, label):
    press(dialog(page, name), label)
    expect(dialog(page, name)).to_have_count(0)


def row(page, title):
    return page.locator(".desktop", has=page.get_by_role("heading", name=title, exact=True))


def card(page, name):
    return page.locator(".template", has=page.get_by_role("heading", name=name, exact=True))


def expect_refusal(control, words):
    expect(control).to_have_attribute("aria-invalid", "true")
    expect(control).to_be_focused()
    refusal = control.get_attribute("aria-describedby").split()[0]
    expect(control.page.locator(f"#{refusal}")).to_contain_text(words)


def in_hours(hours):
    return f"{datetime.now(UTC) + timedelta(hours=hours):%Y-%m-%dT%H:%M:%SZ}"


def test_a_kept_home_is_listed_and_starts_with_another_template(pages, desktops, alice, opened):
    desktops.template(displayName="Office", **LIMITED)
    studio = desktops.template(displayName="Studio")
    page = pages.signed_in(alice)
    press(card(page, "Office"), "Options")
    field(page, "Name").fill("thesis")
    press(dialog(page, "New Office"), "Start")
    claim = opened(page).claim()
    home = page.locator("#homes .home")
    expect(home).to_contain_text("1 GiB · in use now")
    expect(home.get_by_role("button")).to_have_count(0)

    press(row(page, "thesis"), "Delete")
    expect(dialog(page, "Delete thesis?")).to_contain_text("Its home is kept")
    expect(dialog(page, "Delete thesis?")).to_contain_text("unsaved work is lost")
    confirm(page, "Delete thesis?", "Delete")
    expect(home).to_contain_text("last used")
    press(home, "Start with this home")
    expect(field(page, "Template").locator("option:checked")).to_have_text("Office")
    field(page, "Template").select_option("Studio")
    press(dialog(page, "Start with the home thesis"), "Start")

    session = opened(page)
    assert (uid(session.claim()), session.read()["spec"]["template"]) == (uid(claim), studio.name)


@pytest.mark.slow
def test_a_home_that_will_be_reused_is_announced_and_never_promised_deleted(pages, desktops, alice, opened):
    name = desktops.template(displayName="Office").name
    page = pages.signed_in(alice)
    press(card(page, "Office"), "Start")
    claim = opened(page).claim()
    press(row(page, name), "Delete")
    confirm(page, f"Delete {name}?", "Delete")
    expect(card(page, "Office")).to_contain_text(f'It starts with your kept home "{name}"')

    press(card(page, "Office"), "Options")
    note = page.get_by_role("dialog").get_by_role("status")
    field(page, "Name").fill("other")
    field(page, "Home").select_option("Deleted with the desktop")
    expect(note).to_contain_text("Deleting the desktop deletes its files.")
    field(page, "Name").fill(name)
    expect(note).to_contain_text(f'It gets your kept home "{name}"')
    expect(field(page, "Home")).to_have_value("Retain")
    field(page, "Name").fill("other")
    expect(field(page, "Home")).to_have_value("Delete")
    field(page, "Name").fill(name)
    field(page, "Home").select_option("Temporary")
    expect(note).to_contain_text("is not used, and stays as it is")
    confirm(page, "New Office", "Cancel")

    press(card(page, "Office"), "Start")
    assert uid(opened(page).claim()) == uid(claim)
    press(card(page, "Office"), "Options")
    field(page, "Name").fill(name)
    expect(note).to_contain_text("already has this home")


@pytest.mark.slow
def test_delete_says_what_is_true_now_and_what_cannot_be_set_again(pages, desktops, alice):
    desktops.running("thesis", user=alice).delete()
    session = desktops.running("thesis", user=alice, persistence={"reclaimPolicy": "Delete"})
    page, is_frozen = pages.signed_in(alice), False

    def relay(route):
        route.connect_to_server().on_message(lambda message: is_frozen or route.send(message))

    page.route_web_socket("**/updates?*", relay)
    page.reload()
    expect(row(page, "thesis")).to_be_visible()
    is_frozen = True  # The row stays as it is from here on.

    session.edit(schedule={"start": "45 8 * * 1-5"})
    eventually(
        lambda: page.request.get(f"/api/v1/sessions/{session.kube.namespace}/thesis").json()["schedule"]
    )
    press(row(page, "thesis"), "Delete")
    question = dialog(page, "Delete thesis?")
    expect(question).to_contain_text("Its home is kept")
    expect(question).to_contain_text("only an administrator can set them again")
    expect(question).to_contain_text("08:45")

    session.edit(timeout="8h")
    eventually(
        lambda: page.request.get(f"/api/v1/sessions/{session.kube.namespace}/thesis").text(),
        lambda text: "8h" in text,
    )
    press(question, "Delete")
    expect(question.get_by_role("alert")).to_contain_text("has changed meanwhile")
    expect(question).to_contain_text("8h")
    assert "deletionTimestamp" not in session.read()["metadata"]


def test_every_way_to_stop_a_temporary_home_says_that_its_files_go(pages, desktops, alice):
    desktops.running(user=alice, persistence={"enabled": False})
    page = pages.signed_in(alice)
    expect(row(page, "alice")).to_contain_text("temporary home")
    for verb in ("Suspend", "Restart", "Delete"):
        press(row(page, "alice"), verb)
        expect(dialog(page, f"{verb} alice?")).to_contain_text("all its files are deleted")
        confirm(page, f"{verb} alice?", "Cancel")


@pytest.mark.slow
def test_the_idle_warning_of_a_temporary_home_says_that_its_files_go(pages, desktops, alice):
    page, template = pages.signed_in(alice), desktops.template(lifecycle={"idleTimeout": "24s"})
    desktops.running(user=alice, template=template, persistence={"enabled": False}).gains("StoppingSoon")
    expect(row(page, "alice")).to_contain_text(re.compile("is not in use.*its files will be deleted"))


@pytest.mark.slow
def test_suspend_makes_no_promise_for_files_on_scratch_space(pages, desktops, alice):
    container = {"name": "desktop", "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}]}
    pod = {"volumes": [{"name": "scratch", "emptyDir": {}}], "containers": [container]}
    template = desktops.template(env=[{"name": "HOME", "value": "/scratch"}], podTemplate={"spec": pod})
    desktops.running(user=alice, template=template)
    page = pages.signed_in(alice)
    press(page, "Suspend")
    expect(dialog(page, "Suspend alice?")).to_contain_text("Files outside /home/user are lost")
    expect(dialog(page, "Suspend alice?")).not_to_contain_text("stay")


def test_options_show_limits_and_refuse_beside_the_field(pages, gateway, desktops, kube, alice, opened):
    desktops.template(displayName="Office", **LIMITED)
    page = pages.signed_in(alice)
    press(card(page, "Office"), "Options")
    expect(field(page, "CPU")).to_have_accessible_description("At most 4.")
    expect(page.locator("datalist option", has_text="Europe/Berlin")).to_have_count(1)

    for label, wrong, words, right in [
        ("Name", "My Thesis", '"my-thesis"', "my-thesis"),
        ("CPU", "8", "at most 4 CPUs", "1,5"),
        ("Memory", "abc", "a number and a unit", "4GB"),
        ("Home size", "1TB", "at most 20 GiB", ""),
        ("Time zone", "Berlin", "Did you mean Europe/Berlin?", "Europe/Berlin"),
    ]:
        field(page, label).fill(wrong)
        press(dialog(page, "New Office"), "Start")
        expect_refusal(field(page, label), words)
        field(page, label).fill(right)
        expect(page.get_by_role("alert")).to_have_count(0)
    press(page.get_by_role("group", name="Home size choices"), "5 GiB")
    press(dialog(page, "New Office"), "Start")

    spec = opened(page).read()["spec"]
    assert (spec["resources"], spec["persistence"]["size"]) == ({"cpu": "1.5", "memory": "4Gi"}, "5Gi")
    expect(row(page, "my-thesis")).to_contain_text("Office · 1.5 CPUs · 4 GiB memory · 5 GiB home")


def test_settings_say_what_needs_a_restart_and_offer_it(pages, desktops, alice):
    template = desktops.template(lifecycle={"idleTimeout": "1h", "maxRunTime": "8h"}, **LIMITED)
    session = desktops.running(user=alice, template=template)
    pod, page = session.pod(), pages.signed_in(alice)

    press(page, "Settings")
    note = page.get_by_role("dialog").get_by_role("status")
    awake = field(page, "Keep awake for")
    expect(page.get_by_role("group", name="CPU choices").get_by_role("button")).to_have_text(["1", "2", "4"])
    expect(awake.locator("option")).to_have_text(["Off", "1 hour", "4 hours", "As long as allowed"])
    awake.select_option("As long as allowed")
    field(page, "Home size").fill("500MB")
    expect(note).to_have_text("No restart is needed.")
    press(page, "Save")
    expect_refusal(field(page, "Home size"), "never shrink")
    field(page, "Home size").fill("2GB")
    confirm(page, "Settings of alice", "Save")
    expect(row(page, "alice")).to_contain_text("Kept awake until")
    expect(page.get_by_role("dialog")).to_have_count(0)
    spec = session.read()["spec"]
    assert (spec["persistence"]["size"], "resources" in spec) == ("2Gi", False)

    press(page, "Settings")
    awake.select_option("Off")
    press(page.get_by_role("group", name="CPU choices"), "2")
    field(page, "Time zone").fill("Asia/Tokyo")
    expect(note).to_contain_text("A change of time zone and CPU needs a restart.")
    press(page, "Save")
    expect(dialog(page, "Restart alice now?")).to_contain_text("The files in its home stay.")
    assert uid(session.pod()) == uid(pod)
    confirm(page, "Restart alice now?", "Restart")
    assert desktop_container(session.runs_anew(pod))["resources"]["limits"]["cpu"] == "2"
    spec = session.read()["spec"]
    assert (spec["timeZone"], "keepAwakeUntil" in spec) == ("Asia/Tokyo", False)


@pytest.mark.slow
def test_settings_repair_a_stuck_desktop(pages, desktops, alice):
    template = desktops.template(displayName="Office", **LIMITED)
    greedy = desktops.create("greedy", user=alice, template=template, resources={"cpu": 8})
    orphan = desktops.create("orphan", user=alice, template="missing")
    page = pages.signed_in(alice)
    expect(page.locator("#mine .badge")).to_have_text(["Stuck", "Stuck"])
    assert "kubectl" not in page.locator("body").inner_text()

    press(row(page, "greedy"), "Settings")
    press(dialog(page, "Settings of greedy"), "Save")
    expect(dialog(page, "Settings of greedy")).to_contain_text("the problem above remains")
    field(page, "CPU").fill("")
    confirm(page, "Settings of greedy", "Save")
    greedy.reaches("Running")
    press(row(page, "orphan"), "Settings")
    field(page, "Template").select_option("Office")
    expect(field(page, "Memory")).to_have_accessible_description("At most 8 GiB.")
    confirm(page, "Settings of orphan", "Save")
    orphan.reaches("Running")


@pytest.mark.slow
def test_a_row_shows_its_schedule_its_guests_and_who_stopped_it_and_stop_keeps_the_schedule(
    pages, gateway, desktops, allow, alice, namespace
):
    shares = [{"user": (bob := f"bob-{namespace}@example.com")}, {"user": "old", "expiresAt": in_hours(-1)}]
    session = desktops.running(user=alice, schedule={"start": "45 8 29 2 *"}, sharedWith=shares)
    page = pages.signed_in(alice)
    expect(row(page, "alice")).to_contain_text("Starts at 08:45")
    expect(row(page, "alice")).to_contain_text("Shared with 1")

    with VncServer.of(session), rfb.connect(gateway.sign_in(bob), session):
        expect(row(page, "alice")).to_contain_text(f"Connected now: {bob} (view only).")

    question = page.get_by_role("dialog")
    press(page, "Suspend")
    expect(question).to_contain_text("Its schedule is off until someone starts it again.")
    press(question, "Cancel")
    press(page, "Stop")
    expect(question).to_contain_text("unsaved work is lost")
    expect(question).to_contain_text("It starts by itself on")
    press(question, "Stop")
    expect(row(page, "alice")).to_contain_text("Stopped by you.")
    expect(row(page, "alice")).to_contain_text("It starts by itself on")
    assert (session.read()["spec"]["state"], session.children("Pod")) == ("Running", [])

    allow(boss := f"boss-{namespace}@example.com", "admin")
    assert gateway.sign_in(boss).post(f"/api/v1/sessions/{namespace}/alice/suspend").status == 200
    expect(row(page, "alice")).to_contain_text(f"Suspended by {boss}.")
    expect(row(page, "alice")).to_contain_text("Its schedule is off")


@pytest.mark.slow
def test_the_clusters_own_words_stay_folded_away(pages, desktops, kubelet, alice):
    kubelet.fail_pulls(image := "stand-in.invalid/missing")
    desktops.create(user=alice, template=desktops.template(image=image))
    page = pages.signed_in(alice)
    expect(row(page, "alice").locator(".badge")).to_have_text("Stuck")
    detail = row(page, "alice").locator("details p")
    expect(detail).to_contain_text(image)
    expect(detail).to_be_hidden()
    row(page, "alice").get_by_text("Technical detail").click()
    expect(detail).to_be_visible()


@pytest.mark.slow
def test_share_refuses_a_name_that_reaches_nobody(pages, desktops, alice, namespace):
    session, bob = desktops.running(user=alice), f"bob-{namespace}@example.com"
    desktops.create("bob", user=bob, state="Suspended").reaches("Suspended")
    page = pages.signed_in(alice)
    press(page, "Share")
    for name, words in [
        ("", "Type the name"),
        (alice, "That is you"),
        (f"{bob}, carol@example.com", "more than one address"),
        (bob.upper(), f"Did you mean {bob}?"),
    ]:
        field(page, "Name").fill(name)
        press(dialog(page, "Share alice"), "Share")
        expect_refusal(field(page, "Name"), words)
    assert "sharedWith" not in session.read()["spec"]

    field(page, "Use the name as I typed it").check()
    press(dialog(page, "Share alice"), "Share")
    expect(page.locator(".share")).to_contain_text(bob.upper())


@pytest.mark.slow
def test_an_error_goes_away_with_its_cause(pages, desktops, start_gateway, alice):
    desktops.template(displayName="Office")
    session = desktops.running(user=alice)
    page = pages.signed_in(alice)
    page.goto(start_gateway("--max-sessions-per-user=1").url)
    notices = page.locator("#notices")

    press(card(page, "Office"), "Start")
    expect(notices).to_contain_text("Delete one first.")
    page.context.set_offline(True)
    expect(notices).to_contain_text("cannot be reached")
    page.context.set_offline(False)
    expect(notices).not_to_contain_text("cannot be reached")
    expect(notices).to_contain_text("Delete one first.")
    session.delete()
    expect(notices).to_be_empty()


@pytest.mark.slow
def test_a_phone_shows_few_buttons_and_all_of_options(pages, desktops, alice):
    desktops.running(user=alice, template=desktops.template(displayName="Office", **LIMITED))
    page = pages.signed_in(alice, **PHONE)
    expect(row(page, "alice").get_by_role("button")).to_have_text(["Suspend", "More"])
    press(page, "More")
    expect(page.get_by_role("button", name="Settings")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]

    press(card(page, "Office"), "Options")
    options = dialog(page, "New Office")
    for label in ("Name", "Home", "CPU", "Memory", "Home size", "Time zone"):
        field(page, label).scroll_into_view_if_needed()
        expect(field(page, label)).to_be_in_viewport(ratio=0.99)
        expect(options.get_by_role("button", name="Start")).to_be_in_viewport(ratio=0.99)


@pytest.mark.slow
def test_the_portal_shows_the_branding_and_a_live_announcement(pages, start_gateway, kube, alice, tmp_path):
    (logo := tmp_path / "wide.svg").write_text(
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 40 10"><rect width="40" height="10"/></svg>'
    )
    branded = start_gateway("--name=R&D <Labs>", f"--logo={logo}", "--support-url=https://help.example.com/")
    page = pages.signed_in(alice)
    page.goto(branded.url)
    expect(page).to_have_title("R&D <Labs>")
    expect(page.get_by_role("heading", level=1)).to_have_text("R&D <Labs>")
    expect(page.get_by_role("link", name="Help")).to_have_attribute("href", "https://help.example.com/")
    box = page.locator("header img").bounding_box()
    assert box["width"] == 4 * box["height"]

    system = kube.within(install.NAMESPACE)
    system.create("ConfigMap", "vdi-announcement", data={"message": MARKUP})
    try:
        expect(page.locator("#announcement")).to_have_text(MARKUP)
    finally:
        system.delete("ConfigMap", "vdi-announcement")
    expect(page.locator("#announcement")).to_be_hidden()


def test_signing_out_empties_the_other_tabs_and_a_new_sign_in_keeps_the_overview(
    pages, desktops, allow, alice
):
    allow(alice, "admin")
    desktops.create(user=alice, state="Suspended")
    page = pages.signed_in(alice)
    other = page.context.new_page()
    # A tab in the background does not poll, so only the message from the first tab can empty it.
    other.add_init_script("Object.defineProperty(document, 'hidden', {value: true})")
    other.goto("/#overview")
    expect(other.locator("#all")).to_contain_text(f"{desktops.kube.namespace}/alice")

    with page.expect_request("**/auth/logout"):
        press(page, "Sign out")
    expect(other.get_by_role("link", name="Sign in")).to_be_visible()
    assert desktops.kube.namespace not in other.content()

    other.get_by_role("link", name="Sign in").click()
    log_in(other, alice)
    expect(other.get_by_role("heading", name="All desktops")).to_be_visible()


@pytest.mark.slow
def test_a_sign_out_that_did_not_finish_says_so(pages, alice):
    page = pages.signed_in(alice)
    page.route("**/sign-out", lambda route: route.abort())
    press(page, "Sign out")
    expect(page.locator("#notices")).to_contain_text("You are still signed in.")

    failure = {"error": {"code": "Unavailable", "message": "Close the browser."}}
    page.route("**/sign-out", lambda route: route.fulfill(status=503, json=failure))
    press(page, "Sign out")
    expect(page.get_by_role("alert")).to_contain_text("Close the browser.")
    expect(page.get_by_role("link", name="Finish signing out")).to_have_attribute("href", "/auth/logout")
    expect(page.locator("#notices")).to_be_empty()
