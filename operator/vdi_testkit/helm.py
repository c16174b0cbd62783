"""The real Helm, kept apart from the caller's own configuration."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from vdi_testkit.binaries import BinaryError, CondaPackage
from vdi_testkit.clusters.base import Cluster

HELM_VERSIONS = {3: "3.19.0", 4: "4.2.0"}


class HelmError(AssertionError):
    """Helm exited with an error."""

    def __init__(self, arguments: tuple[str | Path, ...], stderr: str) -> None:
        super().__init__(f"helm {' '.join(map(str, arguments))} failed:\n{stderr}")
        self.stderr = stderr


def helm_program(major: int = 4) -> Path:
    if major not in HELM_VERSIONS:
        raise BinaryError(f"There is no pinned Helm {major}. Choose from {list(HELM_VERSIONS)}.")
    return CondaPackage("kubernetes-helm", HELM_VERSIONS[major]).program("helm")


def run_helm(
    *arguments: str | Path, home: Path, major: int = 4, stdin: str = "", timeout: float = 180
) -> str:
    """Run Helm with its files under `home`, and return what it printed. It knows of no cluster unless told."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HELM_")}
    environment |= {f"HELM_{kind.upper()}_HOME": str(home / kind) for kind in ("cache", "config", "data")}
    environment |= {"KUBECONFIG": os.devnull, "KUBECACHEDIR": str(home / "discovery")}
    done = subprocess.run(
        [helm_program(major), *arguments],
        input=stdin,
        env=environment,
        capture_output=True,
        encoding="utf-8",
        timeout=timeout,
    )
    if done.returncode:
        raise HelmError(arguments, done.stderr or done.stdout)
    return done.stdout


@dataclass(frozen=True)
class Helm:
    cluster: Cluster
    namespace: str
    major: int = 4

    def __call__(self, *arguments: str | Path, stdin: str = "", timeout: float = 180) -> str:
        """Run Helm as the administrator, and return what it printed."""
        kubeconfig = self.cluster.kubeconfig
        flags = [f"--kubeconfig={kubeconfig}", f"--namespace={self.namespace}"]
        home = kubeconfig.parent / f"helm-{self.major}"
        return run_helm(*flags, *arguments, home=home, major=self.major, stdin=stdin, timeout=timeout)
