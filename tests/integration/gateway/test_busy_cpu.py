"""A desktop that uses its template's `busyCpu` is not idle.

`keepAwakeUntil` holds each desktop until its test is set up, so a slow machine stops none too early.
"""

import contextlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from vdi_testkit.audit import Audit
from vdi_testkit.clients.visitor import api_path
from vdi_testkit.clusters.base import Feature
from vdi_testkit.kube import ApiError, condition, name_of, uid
from vdi_testkit.vdi import install
from vdi_testkit.vdi.agent import agent_credentials
from vdi_testkit.vdi.gateway import NAME, heartbeats
from vdi_testkit.waiting import consistently, eventually

ALICE = "alice@example.com"
IDLE = 4
LIFECYCLE = {"idleTimeout": f"{IDLE}s", "warningPeriod": "1s", "busyCpu": "500m"}
AGENT = {"enabled": True}
HELD = {"keepAwakeUntil": "2999-01-01T00:00:00Z"}


class Counter(HTTPServer):
    """Stands in for the agent of a desktop that uses `cores`. A real one would count this whole machine."""

    def __init__(self, session, cores):
        super().__init__(agent_credentials(session)[0], CounterHandler)
        self.cores, self.name, self.seconds, self.read_at, self.reads = cores, "first", 0, time.monotonic(), 0


class CounterHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        counter, now = self.server, time.monotonic()
        counter.seconds += counter.cores * (now - counter.read_at)
        counter.read_at, counter.reads = now, counter.reads + 1
        body = json.dumps({"counter": counter.name, "seconds": counter.seconds}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def using(session, cores):
    with Counter(session, cores) as counter:
        threading.Thread(target=counter.serve_forever, args=[0.05]).start()
        try:
            yield counter
        finally:
            counter.shutdown()


@pytest.fixture
def held(desktops):
    def start(name="alice", lifecycle=LIFECYCLE):
        template = desktops.template(agent=AGENT, lifecycle=lifecycle)
        return desktops.running(name, user=ALICE, template=template, **HELD)

    return start


def stays_without_a_warning(session, seconds):
    consistently(
        session.status,
        lambda status: status["phase"] == "Running" and not condition(status, "StoppingSoon"),
        duration=seconds,
    )


@pytest.mark.api_only
@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"lifecycle": LIFECYCLE}, "agent.enabled"),
        ({"agent": AGENT, "lifecycle": {"busyCpu": 0.5}}, "idleTimeout"),
    ],
)
def test_a_busy_cpu_that_could_have_no_effect_is_refused(desktops, spec, field):
    with pytest.raises(ApiError, match=f"{field}.*lifecycle.busyCpu is set"):
        desktops.template(**spec)


@pytest.mark.api_only
@pytest.mark.slow
def test_a_job_keeps_its_desktop_running_says_so_and_costs_few_writes(
    cluster, gateway, start_gateway, held, namespace, kubectl
):
    replica, alice = start_gateway(), gateway.sign_in(ALICE)
    busy, quiet, unasked = held("busy"), held("quiet"), held("unasked", {"idleTimeout": f"{IDLE}s"})
    with using(busy, 0.7) as job, using(quiet, 0.3), using(unasked, 8) as never_read:
        assert "lastActivityTime" not in busy.reaches("Running", "Busy")
        audit = Audit(cluster.audit_log(), f"system:serviceaccount:{install.NAMESPACE}:{NAME}")
        began = time.monotonic()
        for session in (busy, quiet, unasked):
            session.edit(keepAwakeUntil=None)
        stays_without_a_warning(busy, IDLE + 1)
        quiet.reaches("Suspended", "Idle")
        unasked.reaches("Suspended", "Idle")
        assert never_read.reads == 0
        written = [write.name for write in audit.writes(namespace)]
        # Now and then both replicas report before either has seen the other's report.
        assert 0 < written.count("busy") <= (time.monotonic() - began) / (IDLE / 6) + 2
        assert "Busy" in kubectl("get", "vdi/busy")
        assert "A program is working" in alice.get(api_path(busy)).json()["explanation"]

        def reason_while_a_person_works():
            assert alice.post(api_path(busy, "keep-working")).status == 204
            return busy.status()["reason"]

        eventually(reason_while_a_person_works, lambda reason: reason == "DesktopReady")
        busy.reaches("Running", "Busy")

        job.cores = 0
        busy.reaches("Suspended", "Idle")
    replica.server.stop()


@pytest.mark.api_only
@pytest.mark.slow
def test_a_busy_desktop_outlasts_a_crash_of_its_agent_but_not_an_agent_that_stays_broken(gateway, held, kube):
    session = held()
    with using(session, 1):
        session.reaches("Running", "Busy")
        session.edit(keepAwakeUntil=None)
    own = uid(session.read())
    eventually(lambda: any(own in beat["unreported"] for beat in heartbeats(kube).values()))
    stays_without_a_warning(session, IDLE)

    with using(session, 1) as restarted:
        restarted.name = "second"
        session.reaches("Running", "Busy")
        restarted.cores = float("nan")
        session.reaches("Suspended", "Idle")


@pytest.mark.api_only
@pytest.mark.slow
def test_a_busy_desktop_outlasts_a_restart_of_the_gateway(gateway, held):
    session = held()
    with using(session, 1):
        session.reaches("Running", "Busy")
        session.edit(keepAwakeUntil=None)
        pod = session.pod()
        gateway.server.stop()
        try:
            session.keeps(pod, IDLE + 1)
        finally:
            gateway.server.start()
        session.keeps(pod, IDLE + 1)
        session.reaches("Running", "Busy")


@pytest.mark.api_only
def test_a_running_desktop_is_measured_by_its_template_s_new_idle_timeout(gateway, desktops):
    template = desktops.template(agent=AGENT, lifecycle=LIFECYCLE | {"idleTimeout": "1h"})
    session = desktops.running(template=template)
    with using(session, 1):
        template.edit(lifecycle=LIFECYCLE)
        assert not condition(session.reaches("Running", "Busy"), "StoppingSoon")


@pytest.mark.needs(Feature.REAL_PODS)
def test_a_job_of_many_short_processes_keeps_a_real_desktop_busy_until_it_ends(
    gateway, desktops, kubectl, full_desktop_image
):
    template = desktops.template(
        image=full_desktop_image,
        resources={"default": {"cpu": 2, "memory": "2Gi"}, "cpuRequestRatio": 0.05},
        agent=AGENT,
        lifecycle={"idleTimeout": "10s", "busyCpu": "50m"},
    )
    session = desktops.running(template=template, **HELD)
    in_desktop = ("exec", name_of(session.pod()), "--", "sh", "-c")
    job = "until [ -e ~/done ]; do /bin/true; done"
    kubectl(*in_desktop, f"setsid --fork sh -c '{job}' >/dev/null 2>&1")
    session.reaches("Running", "Busy")
    session.edit(keepAwakeUntil=None)

    kubectl(*in_desktop, "touch ~/done")
    session.reaches("Suspended", "Idle")
