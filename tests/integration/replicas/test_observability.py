"""Metrics and logs."""

import json
import re

from vdi_testkit.vdi import install
from vdi_testkit.vdi.backups import POLICY, back_up
from vdi_testkit.waiting import eventually

FILES = install.CHECKOUT / "charts/vdi-operator/files"


def test_metrics_and_json_logs_tell_what_happened_and_name_no_user(start_replica, desktops, kubelet):
    replica = start_replica("--log-format=json", forked=False)
    template = desktops.default_template.name
    alice = desktops.running("alice")
    desktops.create("bob", state="Suspended").reaches("Suspended")
    desktops.create("carol", template="carols-own").reaches("Failed")
    kubelet.oom_kill(alice.pod())
    eventually(lambda: replica.metric("vdi_session_exits_total", template=template, reason="OOMKilled") == 1)

    assert replica.metric("vdi_sessions", template=template) == 2
    assert replica.metric("vdi_sessions", template=template, phase="Suspended") == 1
    assert replica.metric("vdi_sessions", template="(none)", phase="Failed") >= 1
    assert replica.metric("vdi_session_start_seconds_count", template=template) >= 1
    assert replica.metric("vdi_reconciles_total", result="ok") >= 3
    assert replica.metric("vdi_api_requests_total", method="POST", code="201") >= 9
    scrape = replica.get("/metrics")[1]
    assert not re.search("alice|bob|carol", scrape)

    used = re.findall(
        r"\bvdi_\w+", (FILES / "alerts.yaml").read_text() + (FILES / "dashboard.json").read_text()
    )
    # A gauge of problems has no sample while there is none, and shows only its type.
    assert set(used) <= set(re.findall(r"^(?:# TYPE )?(vdi_\w+)", scrape, re.MULTILINE))

    replica.stop()
    lines = [json.loads(line) for line in replica.logs().splitlines()]
    assert all({"time", "level", "message"} <= line.keys() for line in lines)
    about_alice = [
        line["message"] for line in lines if line.get("session") == f"{alice.kube.namespace}/alice"
    ]
    assert any(message.startswith("DesktopReady") for message in about_alice)


def test_a_failing_backup_shows_in_the_metric_that_its_alert_reads(start_replica, desktops):
    replica = start_replica()
    session = desktops.create(template=desktops.template(persistence=POLICY), state="Suspended")

    back_up(session)

    labels = {
        "namespace": session.kube.namespace,
        "condition": "BackupFailed",
        "reason": "InvalidRepositorySecret",
    }
    eventually(lambda: replica.metric("vdi_backup_conditions", **labels) == 1, what="the metric")
