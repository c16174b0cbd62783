"""The CPU that the cost metrics charge a Pod for is what the scheduler reserves."""

import pytest

from vdi_operator.workload.pod_requests import requested


def wants(cpu, **more):
    return {"resources": {"requests": {"cpu": cpu}}} | more


SIDECAR = wants("100m", restartPolicy="Always")


@pytest.mark.parametrize(
    ("spec", "millicores"),
    [
        ({}, 500),
        ({"containers": [wants("500m"), wants("1"), {}]}, 1500),
        ({"initContainers": [wants("200m"), SIDECAR]}, 600),
        ({"initContainers": [wants("2"), SIDECAR]}, 2000),
        ({"initContainers": [SIDECAR, wants("2")]}, 2100),
        ({"overhead": {"cpu": "250m"}}, 750),
        (wants("3"), 3000),
    ],
)
def test_sidecars_add_up_and_init_containers_do_not(spec, millicores):
    assert requested({"containers": [wants("500m")]} | spec, "cpu") == millicores
