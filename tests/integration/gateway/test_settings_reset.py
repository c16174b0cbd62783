"""Who can reset a desktop's settings, when that is refused, and what reaches the desktop."""

from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from vdi_testkit.clients.visitor import api_path
from vdi_testkit.fakes.stand_in_agent import STORE, add_runtime_class, answer
from vdi_testkit.vdi.install import CHECKOUT
from vdi_testkit.vdi.sessions import desktop_container
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.api_only

AGENT = {"agent": {"enabled": True}}
BOB = "bob@example.com"
WITH_SCRIPT = {"PATH": str(CHECKOUT / "images/desktop/common/usr/local/libexec")}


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


def test_a_reset_restarts_the_desktop_with_a_request_that_outdates_nothing(gateway, with_agent, alice):
    session, _ = with_agent(user=alice, environment=WITH_SCRIPT, sharedWith=[{"user": BOB}])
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


def test_a_request_lapses_after_an_hour_and_needs_a_time(desktops, kube, alice):
    session = desktops.running(user=alice, template=desktops.template(**AGENT))
    pod, now = session.pod(), datetime.now(UTC)
    for value, is_passed in (
        ((now - timedelta(minutes=50)).strftime("%Y-%m-%dT%H:%M:%SZ"), True),
        ((now - timedelta(minutes=61)).isoformat(), False),
        (now.date().isoformat(), False),
        ("$(VNC_PW)", False),
    ):
        annotations = {"vdi-operator.dev/reset-settings": value}
        kube.patch(session.read()["kind"], session.name, {"metadata": {"annotations": annotations}})
        session.restart()
        pod = session.runs_anew(pod)
        assert bool(request_in(pod)) == is_passed, value


def test_a_running_desktop_is_not_restarted_unless_its_image_can_reset(gateway, with_agent, alice):
    session, agent = with_agent(user=alice)
    owner = gateway.sign_in(alice)
    eventually(lambda: owner.get(api_path(session, "features")).json()["features"])

    def refusal():
        refused = owner.post(api_path(session, "reset-settings"))
        assert refused.status == 409
        return refused.json()["error"]["message"]

    assert "image does not support that" in refusal()
    agent.process.kill()
    agent.process.wait()
    assert "No desktop agent answers" in refusal()
    assert "vdi-operator.dev/restart" not in session.read()["metadata"].get("annotations", {})


def test_a_desktop_that_was_hibernated_without_the_agent_keeps_its_programs(
    gateway, desktops, kube, kubelet, namespace, alice
):
    add_runtime_class(kube)
    kubelet.add_node(namespace, {"vdi-operator.dev/checkpoint-store": STORE})
    template = desktops.template(hibernation={"enabled": True})
    session, owner = desktops.running(user=alice, template=template), gateway.sign_in(alice)
    view_of(owner, session, canHibernate=True)
    template.edit(**AGENT)
    view_of(owner, session, canResetSettings=True)
    session.edit(state="Hibernated")
    answer(session, store=STORE)
    view_of(owner, session, phase="Hibernated", canResetSettings=False)
    refusal = owner.post(api_path(session, "reset-settings"))
    assert "hibernated without the desktop agent" in refusal.json()["error"]["message"]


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
def test_the_portal_says_what_a_reset_does_before_it_does_it(pages, with_agent, alice):
    session, _ = with_agent(user=alice, environment=WITH_SCRIPT)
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
