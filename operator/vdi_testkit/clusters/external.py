"""What the clusters that the kit reaches only through a kubeconfig have in common."""

import shlex
import socket
import subprocess
import tempfile
from abc import abstractmethod
from contextlib import ExitStack
from pathlib import Path

from vdi_testkit.binaries import DEFAULT_KUBERNETES_VERSION, BinaryError
from vdi_testkit.clusters import admission, collector, port_forward
from vdi_testkit.clusters.base import Cluster, ClusterError


def output_of(*command: str | Path, stdin: str = "", timeout: float = 300) -> str:
    """Run a program and return its output. If it fails, raise a ClusterError that quotes its error."""
    shown = shlex.join([Path(command[0]).name, *map(str, command[1:])])
    try:
        done = subprocess.run(
            command, input=stdin, capture_output=True, encoding="utf-8", errors="replace", timeout=timeout
        )
    except subprocess.TimeoutExpired:
        raise ClusterError(f"`{shown}` did not finish in {timeout:g} s") from None
    except OSError as error:
        raise ClusterError(f"`{shown}` could not be run: {error.strerror}") from error
    if done.returncode != 0:
        raise ClusterError(f"`{shown}` failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout


class ExternalCluster(Cluster):
    def __init__(self, kubernetes_version: str = DEFAULT_KUBERNETES_VERSION) -> None:
        super().__init__(kubernetes_version)
        self._teardown = ExitStack()
        self._discovered: set[str] = set()

    def prepare(self) -> None:
        if blocker := self.blocker():
            raise ClusterError(f"The {self.name} cluster cannot run here: {blocker}.")
        try:
            self._fetch_programs()
        except BinaryError as error:
            raise ClusterError(str(error)) from error

    def start(self) -> None:
        self.prepare()
        try:
            directory = self._teardown.enter_context(tempfile.TemporaryDirectory(prefix="vdi-testkit-"))
            self.kubeconfig = Path(directory, "kubeconfig")
            self.kubeconfig.touch(0o600)
            self._connect()
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        self._teardown.close()

    def discover_new_kinds(self) -> None:
        kinds = set(self._ask("get", "crds", "--output=jsonpath={.items[*].metadata.uid}").split())
        if not kinds <= self._discovered:
            collector.wait_for_discovery(self._ask)
            admission.wait_for_discovery(self)
        self._discovered = kinds

    def dial(self, address: str, port: int, timeout: float = 5) -> socket.socket:
        """Connect through the API server, as Pod addresses may be unreachable. A closed port looks like EOF."""
        selector = f"--field-selector=status.podIP={address},status.phase=Running"
        template = "--output=jsonpath={range .items[*]}{.metadata.namespace} {.metadata.name} {end}"
        try:
            found = self._ask("get", "pods", "--all-namespaces", selector, template).split()
        except ClusterError as error:
            raise ConnectionError(str(error)) from error
        if not found:
            raise ConnectionError(f"No running Pod has the address {address}.")
        namespace, pod = found[:2]
        return port_forward.connect(
            [*self._kubectl_command(), f"--namespace={namespace}"], pod, port, timeout
        )

    @abstractmethod
    def _fetch_programs(self) -> None:
        """Set `kubectl`, and whatever else `_connect` runs."""

    @abstractmethod
    def _connect(self) -> None:
        """Fill in the empty `kubeconfig`, and register with `_teardown` what is to be undone."""

    def _ask(self, *arguments: str, stdin: str = "") -> str:
        return output_of(*self._kubectl_command(), *arguments, stdin=stdin)

    def _kubectl_command(self) -> list[str | Path]:
        cache = self.kubeconfig.parent / "kubectl-cache"
        return [self.kubectl, f"--kubeconfig={self.kubeconfig}", f"--cache-dir={cache}"]
