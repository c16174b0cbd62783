"""CPU, memory and storage in the cost metrics."""

import pytest

from vdi_operator.api.fields import amount
from vdi_testkit.vdi.sessions import desktop_container
from vdi_testkit.waiting import consistently, eventually


def test_cpu_and_memory_count_while_a_desktop_runs_and_storage_while_its_home_exists(
    start_replica, desktops, namespace
):
    def total(kind, state="session"):
        return replica.metric(f"vdi_{kind}_seconds_total", namespace=namespace, state=state)

    replica = start_replica()
    session = desktops.running(persistence={"size": "2Gi"})
    requests = desktop_container(session.pod())["resources"]["requests"]
    session.suspend()

    seconds, stored = total("desktop"), total("storage_byte")
    assert seconds > 0
    assert total("cpu_core") == pytest.approx(seconds * float(amount(requests["cpu"])))
    assert total("memory_byte") == pytest.approx(seconds * float(amount(requests["memory"])))
    eventually(lambda: total("storage_byte") > stored)

    session.delete()
    eventually(lambda: total("storage_byte", "retained") > 0)
    with_session = total("storage_byte")
    consistently(lambda: total("storage_byte"), lambda later: later == with_session)
