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


def test_every_query_on_the_dashboard_is_valid(tmp_path):
    panels = json.loads((FILES / "dashboard.json").read_text())["panels"]
    queries = [
        target["expr"].replace("$__rate_interval", "5m") for panel in panels for target in panel["targets"]
    ]
    rules = [{"record": f"query:{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "dashboard", "rules": rules}]}))

    assert f"{len(queries)} rules found" in promtool("check", "rules", tmp_path / "rules.yaml")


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
