"""What the clusters that run as processes on this machine have in common."""

import os
import random
import re
import secrets
import socket
from abc import abstractmethod
from contextlib import ExitStack
from pathlib import Path

from vdi_testkit.binaries import DEFAULT_KUBERNETES_VERSION, BinaryError, kubernetes_program
from vdi_testkit.clusters import admission
from vdi_testkit.clusters.api import ApiError
from vdi_testkit.clusters.base import Cluster, ClusterError, Feature
from vdi_testkit.clusters.control_plane import PROGRAMS, ControlPlane, Placement
from vdi_testkit.clusters.workspace import Workspace
from vdi_testkit.system_packages import SystemPackageError

_PORTS = range(20000, 32768)
_handed_out: set[int] = set()


class LocalCluster(Cluster):
    features = frozenset({Feature.OWN_CONTROL_PLANE, Feature.OWN_STORAGE, Feature.DISPOSABLE})

    _programs: dict[str, Path]
    _workspace: Workspace
    _control_plane: ControlPlane

    def __init__(self, kubernetes_version: str = DEFAULT_KUBERNETES_VERSION) -> None:
        super().__init__(kubernetes_version)
        self._teardown = ExitStack()

    def prepare(self) -> None:
        if blocker := self.blocker():
            raise ClusterError(f"The {self.name} cluster cannot run here: {blocker}.")
        try:
            self._programs = self._fetch_programs()
        except (BinaryError, SystemPackageError) as error:
            raise ClusterError(str(error)) from error
        self.kubectl = self._programs["kubectl"]

    def start(self) -> None:
        self.prepare()
        try:
            self._boot(f"vdi-testkit-{self.name}-{secrets.token_hex(4)}")
        except BaseException as error:
            self.stop()
            if isinstance(error, OSError | ApiError):
                raise ClusterError(f"The {self.name} cluster did not start: {error}") from error
            raise

    def stop(self) -> None:
        self._teardown.close()

    def log_files(self) -> list[Path]:
        return self._workspace.log_files()

    def audit_log(self) -> Path:
        return self._control_plane.audit_log

    def restart_api_server(self, *, wait_for_admission: bool = True) -> None:
        self._control_plane.restart_api_server()
        if wait_for_admission:
            admission.wait_for_discovery(self)

    def restart_etcd(self) -> None:
        self._control_plane.restart_etcd()
        admission.wait_for_discovery(self)

    def back_up_etcd(self) -> Path:
        backup = self._control_plane.back_up_etcd()
        admission.wait_for_discovery(self)
        return backup

    def restore_etcd(self, backup: Path) -> None:
        """Undo every write since the backup. The resourceVersions go back too."""
        self._control_plane.restore_etcd(backup)
        admission.wait_for_discovery(self)

    def discover_new_kinds(self) -> None:
        self._control_plane.restart_controllers()
        admission.wait_for_discovery(self)

    @abstractmethod
    def _boot(self, unique_name: str) -> None:
        """Start everything, and register with `_teardown` what undoes it."""

    def _fetch_programs(self) -> dict[str, Path]:
        return {name: kubernetes_program(name, self.kubernetes_version) for name in PROGRAMS}

    def _open_workspace(self, name: str, *cgroups: Path) -> None:
        self._workspace = Workspace(name, cgroups)
        self._teardown.callback(self._workspace.close)

    def _start_control_plane(self, placement: Placement) -> None:
        self._control_plane = ControlPlane(self._workspace, self._programs, placement)
        self._teardown.callback(self._control_plane.api.close)
        self.kubeconfig = self._control_plane.kubeconfig
        self._control_plane.start()


def free_ports(count: int) -> list[int]:
    """Ports that stay free even while their server is down.

    They lie below the ephemeral range, so no outgoing connection takes one. This process never gets a port
    twice, and each pytest-xdist worker draws from its own share of the range.
    """
    worker = int(re.sub(r"\D", "", os.environ.get("PYTEST_XDIST_WORKER", "")) or 0)
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    candidates = [port for port in _PORTS[worker % workers :: workers] if port not in _handed_out]
    # Test runners seed the global generator, which would give parallel runs the same ports.
    random.SystemRandom().shuffle(candidates)
    ports: list[int] = []
    for port in candidates:
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        ports.append(port)
        if len(ports) == count:
            _handed_out.update(ports)
            return ports
    raise ClusterError(f"No port between {_PORTS[0]} and {_PORTS[-1]} is free on 127.0.0.1.")
