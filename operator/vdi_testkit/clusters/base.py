"""What every test cluster offers."""

import enum
import socket
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import ClassVar, Protocol, Self

from vdi_testkit.binaries import DEFAULT_KUBERNETES_VERSION

SPARE = "vdi-operator.dev/spare"
"""A spare node's label, whose value is "true", and the key of its NoSchedule taint."""


class ClusterError(Exception):
    """A cluster cannot start here. The message says why, and what to do."""


class Feature(enum.StrEnum):
    """What a test may need from its cluster. The value completes "needs a cluster with ..."."""

    REAL_PODS = "a real kubelet"
    STAND_IN_KUBELET = "the stand-in kubelet"
    OWN_CONTROL_PLANE = "a control plane that the kit runs"
    HOST_NETWORK = "an API server that reaches this machine's loopback"
    OWN_STORAGE = "the kit's storage, whose volumes bind at once and grow"
    DISPOSABLE = "no other use, so that a test may change its nodes, CRDs and other shared state"
    SPARE_NODES = "spare nodes to drain and stop"


class SpareNode(Protocol):
    """A node that runs only the Pods that tolerate SPARE, so losing it disturbs nothing else."""

    @property
    def name(self) -> str: ...

    def load_image(self, archive: Path) -> None: ...

    def powered_off(self) -> AbstractContextManager[None]:
        """Cut the node's power without warning, and boot it again after the `with` block."""


class Cluster(ABC):
    """A running Kubernetes cluster, for the length of a `with` block."""

    name: ClassVar[str]
    features: ClassVar[frozenset[Feature]]

    kubeconfig: Path
    """An administrator's kubeconfig, of this cluster alone. It works from any process on this machine."""

    kubectl: Path

    def __init__(self, kubernetes_version: str = DEFAULT_KUBERNETES_VERSION) -> None:
        self.kubernetes_version = kubernetes_version

    @classmethod
    def blocker(cls) -> str | None:
        """Why this kind of cluster cannot run on this machine, or None if it can."""
        return None

    def prepare(self) -> None:
        """Download and install what `start` needs, showing progress. `start` does so itself if need be."""
        return

    @abstractmethod
    def start(self) -> None:
        """Return once the cluster serves, or raise ClusterError and leave nothing behind."""

    @abstractmethod
    def stop(self) -> None:
        """Remove everything that `start` made. Safe to call twice."""

    def log_files(self) -> list[Path]:
        """The logs of the cluster's own components."""
        return []

    def audit_log(self) -> Path:
        """A file of JSON lines, one for each finished write by a service account outside kube-system."""
        raise NotImplementedError(Feature.OWN_CONTROL_PLANE)

    def restart_api_server(self, *, wait_for_admission: bool = True) -> None:
        """Kill the API server and return once its successor serves, at the same address.

        Without `wait_for_admission`, the successor may refuse the children of custom resources for 30 s more.
        """
        raise NotImplementedError(Feature.OWN_CONTROL_PLANE)

    def restart_etcd(self) -> None:
        """Kill etcd and the API server, and return once their successors serve the same data."""
        raise NotImplementedError(Feature.OWN_CONTROL_PLANE)

    def discover_new_kinds(self) -> None:
        """Return once garbage collection, quota and admission know new CRDs, which each looks for every 30 s."""
        return

    def dial(self, address: str, port: int, timeout: float = 5) -> socket.socket:
        """Connect to a Pod's IP address."""
        raise NotImplementedError(Feature.REAL_PODS)

    def expose(self, port: int) -> str:
        """Let Pods reach a port of this machine's loopback, and return the address at which they do."""
        raise NotImplementedError(Feature.DISPOSABLE)

    def load_image(self, archive: Path) -> None:
        """Make the images in a `docker save` archive available to every node but the spare ones."""
        raise NotImplementedError(Feature.REAL_PODS)

    def spare_nodes(self) -> Sequence[SpareNode]:
        return ()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
