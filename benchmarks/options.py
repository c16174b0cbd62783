"""Starts the operator for a benchmark, plain or with every option that adds to its work."""

from bench_cluster import Bench

from vdi_operator.api.names import RUNTIME_CLASS
from vdi_testkit.kube import Object
from vdi_testkit.vdi import install
from vdi_testkit.vdi.replica import Replica

_EVERY_FLAG = (
    "--max-running-per-user=2",
    "--gateway-url=https://desktops.example.com",
    "--helm-release=bench",
    "--repository-secret=bench",
    "--log-format=json",
    "--log-level=debug",
)

EVERY_TEMPLATE_OPTION: Object = {
    "agent": {"enabled": True},
    "hibernation": {"enabled": True},
    "network": {"egress": [{"to": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]}]},
    "lifecycle": {
        "startTimeout": "10m",
        "idleTimeout": "8h",
        "busyCpu": 0.5,
        "maxRunTime": "1d",
        "maxLifetime": "30d",
        "deleteAfterExpiry": "1d",
    },
    "persistence": {"backup": {"schedule": "0 3 1 1 *", "repositorySecret": "bench"}},
}


def operator_of(bench: Bench, *, every_option: bool = False) -> Replica:
    if every_option and not bench.kube.find("RuntimeClass", RUNTIME_CLASS):
        bench.kube.create("RuntimeClass", RUNTIME_CLASS, handler="stand-in")
        # No Job runs here, so nothing ever dials this repository.
        entries = {"RESTIC_REPOSITORY": "rest:http://stand-in.invalid", "RESTIC_PASSWORD": "p" * 32}
        bench.kube.within(install.NAMESPACE).create("Secret", "bench", stringData=entries)
    return Replica(bench.account, bench.folder / "operator.log", *(_EVERY_FLAG if every_option else ()))
