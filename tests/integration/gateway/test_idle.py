"""What keeps a desktop running, and what does not.

`keepAwakeUntil` holds each desktop until its test is set up, so a slow machine stops none too early.
"""

import contextlib
import json
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest

from vdi_testkit.audit import Audit
from vdi_testkit.clients import rfb
from vdi_testkit.clients.visitor import api_path
from vdi_testkit.fakes.link import Link
from vdi_testkit.fakes.vnc_server import VncServer
from vdi_testkit.kube import ApiError, condition, uid
from vdi_testkit.operators import write_kubeconfig
from vdi_testkit.vdi import install
from vdi_testkit.vdi.gateway import NAME, heartbeats
from vdi_testkit.vdi.sessions import Template
from vdi_testkit.waiting import consistently, eventually
from vdi_testkit.watcher import Watcher

pytestmark = pytest.mark.api_only

ALICE, BOB = "alice@example.com", "bob@example.com"
ACTIVITY = "vdi-operator.dev/activity"
IDLE, WARNING = 4, 2
LIFECYCLE = {"idleTimeout": f"{IDLE}s", "warningPeriod": f"{WARNING}s"}
HELD = {"keepAwakeUntil": "2999-01-01T00:00:00Z"}
# Two missed beats, a second of grace, and the operator's next look.
SECONDS_UNTIL_STALE = 4


@pytest.fixture
def alice(gateway):
    return gateway.sign_in(ALICE)


@pytest.fixture
def held(desktops):
    template = desktops.template(lifecycle=LIFECYCLE)
    return lambda name="alice", **spec: desktops.running(name, user=ALICE, template=template, **HELD, **spec)


def release(*sessions):
    for session in sessions:
        session.edit(keepAwakeUntil=None)


def activity(session):
    return session.read()["metadata"].get("annotations", {}).get(ACTIVITY)


@contextlib.contextmanager
def sending(visitor, session, *messages):
    """Connects, and sends the messages over and over. Gives the event that ends the sending early."""
    done = threading.Event()

    def repeat():
        with contextlib.suppress(Exception):  # The desktop has stopped.
            while not done.wait(0.05):
                screen.send(*messages)

    with VncServer.of(session), rfb.connect(visitor, session) as screen:
        screen.send(*messages)
        screen.round_trip()
        thread = threading.Thread(target=repeat)
        thread.start()
        try:
            yield done
        finally:
            done.set()
            thread.join()


def stops_after_a_whole_warning(session, recover):
    history = []
    with Watcher(session.kube, "VDISession", history.append):
        recovered = time.monotonic()
        recover()
        session.reaches("Suspended", "Idle")
    assert time.monotonic() - recovered >= WARNING
    assert any(
        condition(one["status"], "StoppingSoon") for one in history if one["metadata"]["name"] == session.name
    )


@contextlib.contextmanager
def reports_denied(session):
    """Gives the function that allows them again."""
    kube, name = session.kube, f"no-activity-{session.kube.namespace}"
    rule = {"apiGroups": ["vdi-operator.dev"], "apiVersions": ["*"], "resources": ["vdisessions"]}
    value = f"metadata.?annotations[?'{ACTIVITY}'].orValue('')"
    policy = {
        "matchConstraints": {"resourceRules": [rule | {"operations": ["UPDATE"]}]},
        "validations": [{"expression": f"object.{value} == oldObject.{value}"}],
    }
    kube.create("ValidatingAdmissionPolicy", name, spec=policy)
    kube.create(
        "ValidatingAdmissionPolicyBinding", name, spec={"policyName": name, "validationActions": ["Deny"]}
    )

    def allow():
        with contextlib.suppress(ApiError):
            kube.delete("ValidatingAdmissionPolicyBinding", name)

    try:
        yield allow
    finally:
        allow()
        kube.delete("ValidatingAdmissionPolicy", name)


def test_only_keys_and_the_pointer_keep_a_desktop_running_and_they_cost_few_writes(
    cluster, gateway, alice, held, desktops, namespace
):
    inputs = {"keys": rfb.key("a"), "scancodes": rfb.qemu_key("a"), "pointer": rfb.pointer(3, 4)}
    used = [held(name) for name in inputs]
    tab, watched = held("tab"), held("watched", sharedWith=[{"user": BOB, "access": "View"}])
    unlimited = desktops.running("unlimited", user=ALICE)
    audit = Audit(cluster.audit_log(), f"system:serviceaccount:{install.NAMESPACE}:{NAME}")
    began = time.monotonic()
    with contextlib.ExitStack() as screens:
        for session in used:
            screens.enter_context(sending(alice, session, inputs[session.name]))
            eventually(lambda session=session: activity(session))
        screens.enter_context(sending(alice, unlimited, *inputs.values()))
        screens.enter_context(sending(gateway.sign_in(BOB), watched, *inputs.values()))
        screens.enter_context(sending(alice, tab, rfb.resize(800, 600), rfb.cut_text(b"text")))
        pods = [session.pod() for session in used]
        release(*used, tab, watched)

        tab.reaches("Suspended", "Idle")
        watched.reaches("Suspended", "Idle")
        used[0].keeps(pods[0], IDLE / 2)
        assert [uid(session.pod()) for session in used] == list(map(uid, pods))
        assert {session.status()["phase"] for session in used} == {"Running"}

    written = [write.name for write in audit.writes(namespace)]
    assert set(written) == set(inputs)
    assert written.count("keys") <= (time.monotonic() - began) / (IDLE / 4) + 2


def test_reconnects_wake_nothing_and_a_start_brings_a_whole_new_idle_period(alice, allow, held):
    allow(ALICE)
    session = held()
    with sending(alice, session, rfb.key("a")):
        eventually(lambda: activity(session))
    release(session)
    session.reaches("Suspended", "Idle")
    eventually(lambda: alice.get(api_path(session)).json()["reason"], lambda reason: reason == "Idle")

    def reconnect():
        posts = [alice.post(api_path(session, path)).status for path in ("vnc/check", "keep-working")]
        return rfb.refusal(alice, session)[0], *posts, session.status()["reason"]

    consistently(reconnect, lambda seen: seen == (409, 409, 409, "Idle"))

    history = []
    with Watcher(session.kube, "VDISession", lambda one: history.append(one["status"])):
        asked = datetime.now(UTC).replace(microsecond=0)
        assert alice.post(api_path(session, "start")).status == 200
        [stops_at, *_] = eventually(lambda: [status["stopsAt"] for status in history if "stopsAt" in status])
    assert datetime.fromisoformat(stops_at) - asked >= timedelta(seconds=IDLE)


@pytest.mark.slow
def test_a_desktop_whose_reports_are_denied_runs_on_and_gets_a_whole_warning_afterwards(alice, held, kube):
    session, bystander = held(), held("bystander")
    pod, own = session.pod(), uid(session.read())
    with reports_denied(session) as allow_reports, sending(alice, session, rfb.key("a")) as done:
        eventually(
            lambda: [beat["unreported"] for beat in heartbeats(kube).values()], lambda all_: all_ == [[own]]
        )
        reported = activity(session)
        release(session, bystander)
        bystander.reaches("Suspended", "Idle")
        session.keeps(pod, WARNING)
        done.set()

        stops_after_a_whole_warning(session, allow_reports)
    assert activity(session) != reported


@pytest.mark.slow
def test_a_gateway_that_is_frozen_or_cut_off_while_someone_types_stops_nothing(
    alice, held, start_gateway, cluster, kube, tmp_path
):
    session = held()
    pod = session.pod()

    def outlasts_the_fault():
        session.keeps(pod, SECONDS_UNTIL_STALE)
        release(session)
        session.keeps(pod, WARNING + 1)

    account = write_kubeconfig(cluster, install.NAMESPACE, NAME, tmp_path / "direct")
    with Link(account, tmp_path / "linked") as link:
        replica = start_gateway(f"--kubeconfig={link.kubeconfig}")
        with sending(alice.at(replica), session, rfb.key("a")) as done:
            eventually(
                lambda: activity(session) and heartbeats(kube), lambda found: found and len(found) == 2
            )
            with replica.server.frozen():
                outlasts_the_fault()
                session.edit(**HELD)
                reported = activity(session)
            eventually(lambda: activity(session) != reported)

            link.stall()
            outlasts_the_fault()
            done.set()
            stops_after_a_whole_warning(session, link.mend)
        replica.server.stop()


def test_an_open_connection_keeps_an_http_desktop_running(alice, web_desktop):
    session = web_desktop(**HELD).session
    Template(session.kube, session.read()["spec"]["template"]).edit(lifecycle=LIFECYCLE)
    with contextlib.closing(alice.websocket(alice.enter(session) + "/websockify")):
        eventually(lambda: activity(session))
        release(session)
        session.keeps(session.pod(), IDLE + 1)
    session.reaches("Suspended", "Idle")


def test_a_gateway_that_stops_tells_its_clients_reports_the_last_input_and_removes_its_heartbeat(
    alice, desktops, start_gateway, kube
):
    session = desktops.running(template=desktops.template(lifecycle={"idleTimeout": "1h"}))
    [(staying, heartbeat)] = eventually(lambda: heartbeats(kube)).items()
    assert heartbeat["every"] == 10
    replica = start_gateway()
    with VncServer.of(session), rfb.connect(alice.at(replica), session) as screen:
        screen.send(rfb.key("a"))
        first = eventually(lambda: activity(session))
        screen.send(rfb.key("b"))
        screen.round_trip()
        consistently(lambda: activity(session), lambda value: value == first, duration=0.5)
        assert len(heartbeats(kube)) == 2

        replica.server.stop()
        assert screen.ending() == (1012, "GatewayStopping")
    assert activity(session) != first
    assert list(heartbeats(kube)) == [staying]

    Template(kube, session.read()["spec"]["template"]).edit(lifecycle=None)
    eventually(lambda: not heartbeats(kube), what="the heartbeat to end with the last idleTimeout")


def test_a_warning_is_pushed_and_whoever_has_control_can_answer_it(gateway, alice, desktops):
    template = desktops.template(lifecycle={"idleTimeout": "1h"})
    carol = "carol@example.com"
    shares = [{"user": BOB, "access": "View"}, {"user": carol, "access": "Control"}]
    session = desktops.running(template=template, sharedWith=shares)
    bob, keep_working = gateway.sign_in(BOB), api_path(session, "keep-working")
    eventually(lambda: bob.get(api_path(session, "warnings")).status, lambda status: status == 400)
    with contextlib.closing(bob.websocket(api_path(session, "warnings"))) as warnings:
        assert json.loads(warnings.recv()) is None

        template.edit(lifecycle={"idleTimeout": "8s"})
        warning = json.loads(warnings.recv())
        assert (warning["reason"], warning["seconds"] <= 5) == ("Idle", True)
        assert bob.post(keep_working).status == 403
        assert gateway.sign_in(carol).post(keep_working).status == 204
        assert json.loads(warnings.recv()) is None
    assert session.status()["phase"] == "Running"
    assert "vdi-operator.dev/wake" not in session.read()["metadata"]["annotations"]
