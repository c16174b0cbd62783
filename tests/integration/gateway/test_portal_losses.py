"""No screen promises files or programs that will be lost, and no setting loses them unannounced."""

import hashlib
import re
import secrets
import time
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from vdi_testkit.clients.visitor import api_path
from vdi_testkit.fakes.stand_in_agent import STORE, add_runtime_class, answer
from vdi_testkit.vdi.sessions import Session
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.api_only

SCRATCH = {
    "env": [{"name": "HOME", "value": "/scratch"}],
    "podTemplate": {
        "spec": {
            "volumes": [{"name": "scratch", "emptyDir": {}}],
            "containers": [
                {"name": "desktop", "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}]}
            ],
        }
    },
}
# The gateway of these tests has no noVNC, and shows the curtain only for an HTTP desktop.
WEB = {"protocol": "HTTP", "port": 8080, "auth": {"type": "None"}}
UNASKED = "#unasked"  # The viewer then leaves a stopped desktop as it is.
OUTSIDE = "Files outside /home/user are lost"


@pytest.fixture
def alice(allow, namespace):
    allow(user := f"alice-{namespace}@example.com")
    return user


@pytest.fixture
def visitor(gateway, alice):
    return gateway.sign_in(alice)


@pytest.fixture
def offer(visitor, desktops):
    def create(**spec):
        template = desktops.template(**spec)
        eventually(
            lambda: template.name in [one["name"] for one in visitor.get("/api/v1/templates").json()["items"]]
        )
        return template

    return create


def press(within, label):
    within.get_by_role("button", name=label, exact=True).click()


def view_of(visitor, session, **wanted):
    return eventually(
        lambda: visitor.get(api_path(session)).json(), lambda view: wanted.items() <= view.items()
    )


def after(**delay):
    return f"{datetime.now(UTC) + timedelta(**delay):%Y-%m-%dT%H:%M:%SZ}"


def shown(page, moment):
    return page.evaluate(
        "t => new Date(t).toLocaleString([], {dateStyle: 'medium', timeStyle: 'short'})", moment
    )


def issue_ticket(session, user):
    """The fixture of this name reaches only the test's namespace, in which the portal starts no desktops."""
    ticket, kube = secrets.token_urlsafe(), session.kube
    digest = hashlib.sha256(f"{session.read()['metadata']['uid']}/{ticket}".encode()).hexdigest()
    text = f"hash={digest}\nexpires={int(time.time()) + 60}\nuser={user}"
    patch = {"metadata": {"annotations": {"vdi-operator.dev/ticket": text}}}
    headers = {"Content-Type": "application/merge-patch+json", "Impersonate-User": user}
    kube.request("PATCH", kube.path("VDISession", session.name), patch, headers)
    return ticket


def test_a_session_warns_of_a_home_that_is_being_deleted(visitor, desktops, kube, alice):
    session = desktops.running(user=alice)
    kube.request("DELETE", kube.path("PersistentVolumeClaim", session.claim()["metadata"]["name"]))
    view_of(visitor, session, homeWarning="Its home is being deleted, so its files do not outlast a stop.")


def test_an_expired_session_is_refused_a_template_that_would_delete_it(visitor, desktops, offer, alice):
    deleting, session = offer(lifecycle={"deleteAfterExpiry": "1s"}), desktops.running(user=alice)
    session.edit(expiresAt=after(seconds=-1))
    session.reaches("Expired")
    response = visitor.request("PATCH", api_path(session), json={"template": deleting.name})
    error = response.json()["error"]
    assert (response.status, error["field"]) == (422, "template")
    assert "has expired" in error["message"]
    assert session.read()["spec"]["template"] != deleting.name


@pytest.mark.slow
def test_settings_show_a_templates_expiry_and_losses_before_save(pages, visitor, desktops, offer, alice):
    offer(displayName="Brief", lifecycle={"maxLifetime": "1h", "deleteAfterExpiry": "24h"}, **SCRATCH)
    session = desktops.running(user=alice, persistence={"reclaimPolicy": "Delete"})
    created = datetime.fromisoformat(session.read()["metadata"]["creationTimestamp"])
    expires, deletes = (created + timedelta(hours=hours) for hours in (1, 25))
    page = pages.signed_in(alice)
    press(page, "Settings")
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Template", exact=True).select_option("Brief")
    expect(dialog).to_contain_text(f"It expires on {shown(page, expires.isoformat())}")
    expect(dialog).to_contain_text(f"Its files will be deleted with it on {shown(page, deletes.isoformat())}")
    expect(dialog).to_contain_text(OUTSIDE)
    press(dialog, "Save")
    press(page, "Later")
    assert datetime.fromisoformat(view_of(visitor, session)["deletesAt"]) == deletes


@pytest.mark.slow
def test_options_and_the_curtain_warn_of_a_scratch_home(pages, visitor, desktops, offer, alice):
    session = desktops.running(user=alice, template=offer(displayName="Scratch", display=WEB, **SCRATCH))
    page = pages.signed_in(alice)
    press(page.get_by_role("group", name="Scratch"), "Options")
    expect(page.get_by_role("dialog")).to_contain_text(OUTSIDE)
    session.suspend()
    page.goto(view_of(visitor, session, phase="Suspended")["path"] + UNASKED)
    expect(page.locator("#detail")).to_contain_text(OUTSIDE)
    expect(page.locator("#detail")).not_to_contain_text("kept")


@pytest.mark.slow
def test_an_expiring_desktop_says_when_its_files_are_deleted(pages, visitor, desktops, offer, alice):
    template = offer(display=WEB, lifecycle={"deleteAfterExpiry": "24h"})
    session = desktops.running(user=alice, template=template, persistence={"reclaimPolicy": "Delete"})
    page = pages.signed_in(alice)
    session.edit(expiresAt=after(seconds=-1))
    view = view_of(visitor, session, phase="Expired", settled=True)
    assert datetime.fromisoformat(view["deletesAt"]) - datetime.fromisoformat(view["expiresAt"]) == timedelta(
        days=1
    )
    sentence = f"Its files will be deleted with it on {shown(page, view['deletesAt'])}"
    expect(page.locator(".desktop")).to_contain_text(sentence)
    page.goto(view["path"])
    expect(page.locator("#detail")).to_contain_text(sentence)
    expect(page.locator("#detail")).not_to_contain_text("kept")


@pytest.mark.slow
def test_hibernation_promises_no_programs_after_a_change_of_template(
    pages, visitor, desktops, offer, kube, kubelet, namespace, alice
):
    add_runtime_class(kube)
    kubelet.add_node(namespace, {"vdi-operator.dev/checkpoint-store": STORE})
    offer(displayName="Other", display=WEB, hibernation={"enabled": True})
    session = desktops.running(user=alice, template=offer(display=WEB, hibernation={"enabled": True}))
    path = view_of(visitor, session, canHibernate=True)["path"]
    page = pages.signed_in(alice)
    press(page, "Settings")
    page.get_by_label("Template", exact=True).select_option("Other")
    expect(page.get_by_role("dialog")).to_contain_text("it cannot hibernate")
    press(page, "Save")
    press(page, "Later")
    expect(page.locator(".desktop")).to_contain_text("Its template has changed")
    expect(page.get_by_role("button", name="Hibernate")).to_have_count(0)
    assert visitor.post(f"{api_path(session)}/hibernate").status == 409

    session.edit(state="Hibernated")
    answer(session, store=STORE)
    view_of(visitor, session, phase="Hibernated")
    page.goto(path + UNASKED)
    expect(page.locator("#headline")).to_have_text("alice is hibernated")
    expect(page.locator("#detail")).to_contain_text("does not bring back its open windows")
    expect(page.locator("#detail")).not_to_contain_text("windows are kept")


@pytest.mark.slow
def test_delete_tells_a_ticket_holder_to_sign_in_for_the_home(pages, gateway, visitor, offer, kube, alice):
    view = visitor.post("/api/v1/sessions", {"template": offer().name, "name": "alice"}).json()
    session = Session(kube.within(gateway.namespace), view["name"])
    session.reaches("Running")
    page = pages.anonymous()
    page.goto(f"{view['path']}#ticket={issue_ticket(session, alice)}")
    expect(page).to_have_title(re.compile("^alice"))
    page.goto("/")
    press(page, "Delete")
    expect(page.get_by_role("dialog")).to_contain_text('Sign in to find it under "My homes".')


@pytest.mark.slow
def test_delete_says_who_can_reuse_a_home_in_a_namespace_that_the_portal_does_not_offer(
    pages, desktops, allow, alice
):
    desktops.running(user=alice)
    page = pages.signed_in(alice)
    press(page, "Delete")
    expect(page.get_by_role("dialog")).to_contain_text(
        "Only an administrator can start a desktop with it again."
    )
    expect(page.get_by_role("dialog")).not_to_contain_text("My homes")
