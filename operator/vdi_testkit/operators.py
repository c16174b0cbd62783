"""The operator under test, and one way to run it: as a local process with a service account's permissions."""

import contextlib
import os
import signal
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Self

import yaml

from vdi_testkit.clusters.base import Cluster
from vdi_testkit.kube import Kube
from vdi_testkit.kubectl import Kubectl
from vdi_testkit.waiting import eventually

COVERAGE_VARIABLE = "VDI_TESTKIT_COVERAGE"
"""The environment variable that names the coverage.py settings with which to measure the operator."""

_GUARD = ("sh", "-c", "trap '' HUP; read -r _; kill -s KILL 0")
"""A process that keeps the operator from outliving the tests, even if they are killed.

It kills its process group once its input closes, which the kernel does however our process ends.
"""


class Operator(ABC):
    """What a test may do to the operator, however it is deployed."""

    @abstractmethod
    def start(self) -> None:
        """Start the operator, unless it already runs, and return once it reconciles."""

    @abstractmethod
    def stop(self) -> None:
        """Stop the operator, if it runs, and return once it has shut down."""

    @abstractmethod
    def is_running(self) -> bool: ...

    @abstractmethod
    def logs(self) -> str:
        """Everything that the operator has logged, across restarts."""

    def restart(self) -> None:
        self.stop()
        self.start()

    @contextlib.contextmanager
    def stopped(self) -> Iterator[None]:
        self.stop()
        try:
            yield
        finally:
            self.start()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


class OperatorProcess(Operator):
    """Runs `command` against `kubeconfig`. It counts as started once it logs `ready_text`."""

    _popen: Callable[..., subprocess.Popen[bytes]] = subprocess.Popen
    start_seconds: float = 60

    def __init__(self, command: Sequence[str | Path], kubeconfig: Path, log: Path, ready_text: str) -> None:
        self.command = command
        self.kubeconfig = kubeconfig
        self.log = log
        self.ready_text = ready_text
        self._process: subprocess.Popen[bytes] | None = None
        self._guard: subprocess.Popen[bytes] | None = None
        log.touch()

    def start(self) -> None:
        if self.is_running():
            return
        self.kill()  # An operator that exited by itself has left its guard process behind.
        offset = len(self.logs())
        self._guard = subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0)
        with self.log.open("ab") as log:
            self._process = self._popen(
                self.command,
                env=environment_for(self.kubeconfig),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=self._guard.pid,
            )
        try:
            eventually(
                lambda: self.logs()[offset:],
                lambda text: self.ready_text in text or not self.is_running(),
                what=f"the operator to log {self.ready_text!r}",
                timeout=self.start_seconds,
            )
        except BaseException:
            self.kill()
            raise
        assert self.is_running(), f"The operator exited as it started:\n{self.logs()[offset:]}"

    def stop(self) -> None:
        try:
            if self._process:
                self._process.terminate()
                self._process.send_signal(signal.SIGCONT)
                self._process.wait(30)
        except subprocess.TimeoutExpired:
            raise AssertionError("The operator ignored SIGTERM for 30 s.") from None
        finally:
            self.kill()

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
        if self._guard:
            self._guard.communicate()
            self._guard = None

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        self.freeze()
        try:
            yield
        finally:
            self.thaw()

    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def logs(self) -> str:
        return self.log.read_text(encoding="utf-8", errors="replace")

    @property
    def pid(self) -> int:
        assert self._process, "The operator was never started."
        return self._process.pid

    def _signal(self, number: signal.Signals) -> None:
        assert self._process, "The operator was never started."
        self._process.send_signal(number)


def environment_for(kubeconfig: Path) -> dict[str, str]:
    """This process's environment, with no way left to find a cluster other than `kubeconfig`."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("KUBERNETES_") and not name.lower().endswith("_proxy")
    }
    # Measuring only the operator keeps the tracer out of pytest and of the cluster's own processes.
    if settings := inherited.get(COVERAGE_VARIABLE):
        inherited["COVERAGE_PROCESS_START"] = settings
    return inherited | {"KUBECONFIG": str(kubeconfig), "PYTHONUNBUFFERED": "1"}


def write_kubeconfig(cluster: Cluster, namespace: str, service_account: str, path: Path) -> Path:
    """Write a kubeconfig that holds a token of the service account, and no other credential."""
    kube = Kube(cluster.kubeconfig).within(namespace)
    request = {"spec": {"expirationSeconds": 7 * 24 * 3600}}
    token = kube.request("POST", kube.path("ServiceAccount", service_account, "token"), request)["status"][
        "token"
    ]
    config = yaml.safe_load(Kubectl(cluster)("config", "view", "--minify", "--flatten"))
    config["users"] = [{"name": service_account, "user": {"token": token}}]
    config["contexts"][0]["context"] |= {"user": service_account, "namespace": namespace}
    path.touch(mode=0o600)
    path.write_text(yaml.safe_dump(config))
    return path
