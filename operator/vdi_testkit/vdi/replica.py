"""One `vdi operator` process, seen from outside through its probes and metrics."""

from pathlib import Path

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from vdi_testkit.clusters.local import free_ports
from vdi_testkit.operators import OperatorProcess
from vdi_testkit.vdi import install
from vdi_testkit.vdi.forked import ForkedProcess


class Replica(OperatorProcess):
    """An operator process. It counts as started once its caches are filled, whether or not it leads."""

    def __init__(self, kubeconfig: Path, log: Path, *flags: str) -> None:
        self._address = f"127.0.0.1:{free_ports(1)[0]}"
        command: list[str | Path] = [install.VDI, "operator", "--listen", self._address]
        command += ["--backup-image=stand-in.invalid/operator", *flags]
        super().__init__(command, kubeconfig, log, ready_text="waiting for the Lease")

    def get(self, path: str) -> tuple[int, str]:
        response = urllib3.request("GET", f"http://{self._address}{path}", retries=False, timeout=10)
        return response.status, response.data.decode()

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples that have these labels."""
        # Tests poll this, and parsing the whole scrape would cost more than the operator's own work.
        lines = [line for line in self.get("/metrics")[1].splitlines() if line.startswith(name)]
        return sum(
            sample.value
            for family in text_string_to_metric_families("\n".join(lines))
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def is_idle(self) -> bool:
        """Whether it leads and has nothing in its queue."""
        return self.leads() and self.metric("vdi_queue_depth") == 0

    def leads(self) -> bool:
        return self.metric("vdi_leader") == 1


class ForkedReplica(Replica):
    """A replica that starts at a fraction of the cost. coverage.py does not measure it."""

    _popen = ForkedProcess  # type: ignore[assignment]
