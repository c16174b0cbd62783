"""The portal's lists say nothing false when they run empty, shrink, are refused, or cannot be read."""

import pytest
from playwright.sync_api import expect

from vdi_testkit.operators import write_kubeconfig
from vdi_testkit.proxy import FaultProxy
from vdi_testkit.vdi import install
from vdi_testkit.vdi.gateway import NAME

pytestmark = [pytest.mark.api_only, pytest.mark.slow]

NOTHING_TO_OVERSEE = "There are no desktops that you may oversee."
TOO_MANY_WORDS = " ".join("abcdefghijklmnopq")


@pytest.fixture
def teacher(namespace):
    return f"teacher-{namespace}@example.com"


def enrol(desktops, count, **spec):
    return [desktops.create(f"pupil-{number:02}", state="Suspended", **spec) for number in range(count)]


def names(first, last):
    return [f"pupil-{number:02}" for number in range(first, last + 1)]


def visible(page, text):
    return page.get_by_text(text).filter(visible=True)


def turn(page, label):
    page.get_by_role("button", name=label, exact=True).first.click()


def test_overview_stays_when_it_runs_empty_and_says_when_the_role_is_gone(
    pages, desktops, allow, namespace, teacher
):
    revoke, page = allow(teacher, "admin", namespace), pages.signed_in(teacher)
    page.goto("/#overview")
    expect(visible(page, "There are no desktops.")).to_be_visible()

    first, last = enrol(desktops, 2)
    rows = page.locator("#all .desktop")
    expect(rows.locator(".badge")).to_have_text(["Suspended"] * 2)
    rows.first.get_by_role("link").first.focus()
    first.delete()
    expect(rows).to_have_count(1)
    expect(rows).to_be_focused()
    last.delete()
    expect(visible(page, "There are no desktops.")).to_be_visible()
    expect(page.get_by_role("heading", name="All desktops")).to_be_focused()

    revoke()
    expect(visible(page, NOTHING_TO_OVERSEE)).to_be_visible()
    expect(page.locator("#overview")).to_be_hidden()
    page.goto("/#overview?view=thumbnails&selector=course%3Dphysics")
    expect(visible(page, "no others that you may oversee")).to_be_visible()
    page.get_by_role("link", name="Mine").click()
    expect(visible(page, "You have no desktop yet.")).to_be_visible()
    expect(visible(page, NOTHING_TO_OVERSEE)).to_have_count(0)


def test_a_refused_search_or_selector_is_explained_at_its_field_and_updates_go_on(
    pages, desktops, allow, namespace, teacher
):
    allow(teacher, "admin", namespace)
    [pupil, *_] = enrol(desktops, 22, sharedWith=[{"user": teacher}])
    page = pages.signed_in(teacher)

    def is_refused(field, reason):
        expect(page.get_by_role("alert").filter(visible=True)).to_contain_text(reason)
        expect(page.get_by_label(field)).to_have_attribute("aria-invalid", "true")
        expect(page.locator(".desktop").filter(visible=True)).to_have_count(0)
        expect(visible(page, "No desktop matches")).to_have_count(0)
        expect(page.locator("#notices")).to_be_empty()

    page.get_by_label("Find a shared desktop").fill(TOO_MANY_WORDS)
    is_refused("Find a shared desktop", "at most 16 words")
    page.get_by_role("link", name="Overview").click()
    page.get_by_label("Filter").fill(TOO_MANY_WORDS)
    is_refused("Filter", "at most 16 words")
    pupil.delete()
    expect(page.locator("#totals")).to_contain_text("21 in all")
    page.get_by_label("Filter").fill("pupil-07")
    expect(page.locator("#all .desktop")).to_have_count(1)

    for selector, reason in (("year+in+2", "cannot have"), ("x" * 10_000, "at most 2,048 characters")):
        page.goto(f"/#overview?selector={selector}")
        is_refused("Label selector", reason)


def test_previous_repeats_no_row_after_deletions(pages, desktops, teacher):
    pupils = enrol(desktops, 45, sharedWith=[{"user": teacher}])
    desktops.create("pupil-15-teacher", user=teacher, state="Suspended")
    page = pages.signed_in(teacher)
    rows, pager = page.locator("#shared h3"), page.get_by_role("navigation", name="Pages of shared desktops")
    expect(pager).to_contain_text("20 of 45 desktops")

    page.get_by_label("Find a shared desktop").press("Tab")
    for shown in (names(20, 39), names(40, 44)):
        page.keyboard.press("Enter")
        expect(rows).to_contain_text(shown)
    expect(page.get_by_role("heading", name="Shared with me")).to_be_focused()

    for pupil in pupils[:12]:
        pupil.delete()
    expect(pager.locator("span")).to_have_text("5 of 33 desktops")
    for label, shown in (("Previous", names(20, 39)), ("Previous", names(12, 19)), ("Next", names(20, 39))):
        turn(page, label)
        expect(rows).to_contain_text(shown)
        expect(rows).to_have_count(len(shown))

    for pupil in pupils[12:20]:
        pupil.delete()
    expect(pager.get_by_role("button", name="Previous")).to_be_disabled()


def test_back_and_reload_keep_the_page_and_the_filter_but_not_for_the_next_person(
    pages, gateway, desktops, allow, namespace, teacher
):
    for user in (teacher, deputy := f"deputy-{teacher}"):
        allow(user, "admin", namespace)
    enrol(desktops, 52)
    desktops.create("zoe", state="Suspended")
    page = pages.signed_in(teacher)
    rows, field = page.locator("#all .desktop"), page.get_by_label("Filter")
    page.get_by_role("link", name="Overview").click()
    field.fill("pupil")
    expect(visible(page, "50 of 52 desktops")).to_have_count(2)
    turn(page, "Next")

    def is_where_it_was():
        expect(rows).to_have_count(2)
        expect(rows).to_contain_text(names(50, 51))
        expect(field).to_have_value("pupil")

    is_where_it_was()
    rows.first.get_by_role("link", name="Open").click()
    page.wait_for_url("**/desktops/**")
    page.go_back()
    is_where_it_was()
    page.reload()
    is_where_it_was()
    page.get_by_role("link", name="Thumbnails").click()
    expect(page.locator(".thumbnail")).to_have_count(52)
    page.go_back()
    is_where_it_was()

    cookies = gateway.sign_in(deputy).cookies["localhost"].items()
    page.context.add_cookies([{"name": name, "value": value, "url": gateway.url} for name, value in cookies])
    page.reload()
    expect(rows).to_have_count(50)
    expect(field).to_have_value("")


def test_an_outage_shows_the_chosen_view_and_a_dismissed_notice_stays_away(
    pages, start_gateway, desktops, allow, namespace, teacher
):
    allow(teacher, "admin", namespace)
    enrol(desktops, 1)
    page, replica = pages.signed_in(teacher), start_gateway()
    page.goto(f"{replica.url}/#overview")
    expect(page.locator("#all .desktop")).to_have_count(1)

    replica.server.stop()
    page.get_by_role("button", name="Dismiss").click()
    page.get_by_role("link", name="Mine").click()
    expect(page.locator("#no-desktops")).to_have_text("The desktops cannot be listed right now.")
    expect(page.locator("#overview")).to_be_hidden()
    expect(page.locator("#notices")).to_be_empty()

    replica.server.start()
    expect(visible(page, "You have no desktop yet.")).to_be_visible()
    replica.server.stop()
    expect(page.locator("#notices")).to_contain_text("may be out of date")


def test_a_home_page_says_that_templates_cannot_be_listed_without_the_api_server(
    pages, start_gateway, cluster, tmp_path, teacher
):
    page = pages.signed_in(teacher)
    account = write_kubeconfig(cluster, install.NAMESPACE, NAME, tmp_path / "account")
    with FaultProxy(account, tmp_path / "proxied") as proxy:
        replica = start_gateway(f"--kubeconfig={proxy.kubeconfig}")
        proxy.refuse(503, lambda _: True)
        page.goto(replica.url)
        expect(visible(page, "The templates cannot be listed right now.")).to_be_visible()
        proxy.mend()
        expect(page.locator("#templates-unknown")).to_be_hidden()
        replica.server.stop()


def test_a_page_cannot_end_at_something_that_is_no_name_or_begin_and_end_at_once(gateway, teacher):
    visitor = gateway.sign_in(teacher)
    for query in ("until=nonsense", "until=a/b&continue=a/a"):
        answer = visitor.get(f"/api/v1/updates?{query}")
        assert (answer.status, answer.json()["error"]["field"]) == (422, "until")
