import asyncio
import json
import subprocess
import time
from pathlib import Path

import pytest
import yaml

from vdi_operator.api.meta import Key
from vdi_operator.controller.workers import stuck_worker
from vdi_operator.kube.queue import WorkQueue
from vdi_testkit.system_packages import find_program, unpack_program

HERE = Path(__file__).parent
FILES = HERE.parents[1] / "charts/vdi-operator/files"


def promtool(*arguments):
    if not (find_program("promtool") or find_program("apt-get")):
        pytest.skip("needs promtool on PATH")
    program = unpack_program("promtool", "promtool", "prometheus")
    done = subprocess.run([program, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_each_alert_fires_on_its_fault_and_none_when_all_is_well():
    assert "SUCCESS" in promtool("check", "rules", FILES / "alerts.yaml")
    assert "SUCCESS" in promtool("test", "rules", HERE / "alerts_test.yaml")


def queries_by_panel():
    text = (FILES / "dashboard.json").read_text().replace("$__rate_interval", "5m").replace("$__range", "2h")
    return {
        panel["title"]: [target["expr"] for target in panel["targets"]]
        for panel in json.loads(text)["panels"]
    }


def test_every_query_on_the_dashboard_is_valid(tmp_path):
    queries = [query for queries in queries_by_panel().values() for query in queries]
    rules = [{"record": f"query:{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "dashboard", "rules": rules}]}))

    assert f"{len(queries)} rules found" in promtool("check", "rules", tmp_path / "rules.yaml")


def label_in(title):
    return title.split(" by ")[1].replace(" ", "_")


def test_the_cost_panels_give_hours_across_a_change_of_leader(tmp_path):
    def counters(metric, namespace, template, state, each_minute):
        kind = "storage_class" if "storage" in metric else "template"
        labels = f'namespace="{namespace}", {kind}="{template}", state="{state}"'
        rising, still = f"0+{each_minute}x60", "0+0x59"
        yield {"series": f'{metric}{{pod="a", {labels}}}', "values": f"{rising} {60 * each_minute}+0x59"}
        yield {"series": f'{metric}{{pod="b", {labels}}}', "values": f"{still} {rising}"}

    series = [
        *counters("vdi_desktop_seconds_total", "class", "xfce", "session", 3 * 60),
        *counters("vdi_desktop_seconds_total", "class", "xfce", "warm", 60),
        *counters("vdi_desktop_seconds_total", "lab", "cuda", "session", 60),
        *counters("vdi_gpu_seconds_total", "class", "xfce", "session", 0),
        *counters("vdi_gpu_seconds_total", "lab", "cuda", "session", 4 * 60),
        *counters("vdi_cpu_core_seconds_total", "lab", "cuda", "session", 30),
        *counters("vdi_memory_byte_seconds_total", "lab", "cuda", "session", 3 * 2**30 * 60),
        *counters("vdi_storage_byte_seconds_total", "lab", "fast", "retained", 10 * 2**30 * 60),
    ]
    hours = {
        "Desktop-hours by template": {("xfce", "session"): 6, ("xfce", "warm"): 2, ("cuda", "session"): 2},
        "Desktop-hours by namespace": {("class", "session"): 6, ("class", "warm"): 2, ("lab", "session"): 2},
        "GPU-hours by template": {("cuda", "session"): 8},
        "GPU-hours by namespace": {("lab", "session"): 8},
        "CPU core-hours by template": {("cuda", "session"): 1},
        "CPU core-hours by namespace": {("lab", "session"): 1},
        "Memory GiB-hours by template": {("cuda", "session"): 6},
        "Memory GiB-hours by namespace": {("lab", "session"): 6},
        "Storage GiB-hours by storage class": {("fast", "retained"): 20},
        "Storage GiB-hours by namespace": {("lab", "retained"): 20},
    }
    checks = [
        {
            "expr": f"round({queries_by_panel()[title][0]})",
            "eval_time": "2h",
            "exp_samples": [
                {"labels": f'{{{label_in(title)}="{name}", state="{state}"}}', "value": value}
                for (name, state), value in expected.items()
            ],
        }
        for title, expected in hours.items()
    ]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": checks}
    (tmp_path / "cost.yaml").write_text(yaml.safe_dump({"tests": [test]}))

    assert "SUCCESS" in promtool("test", "rules", tmp_path / "cost.yaml")


def test_liveness_fails_while_a_worker_is_stuck(monkeypatch):
    queue, key = WorkQueue(), Key("desktops", "alice")
    queue.add(key)
    asyncio.run(queue.take())
    assert stuck_worker(queue) is None

    later = time.monotonic() + 301
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert "301 s" in stuck_worker(queue)

    queue.done(key)
    assert stuck_worker(queue) is None
