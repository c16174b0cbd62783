"""The real kubectl, for tests of what a person types and reads."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from vdi_testkit.clusters.base import Cluster


class KubectlError(AssertionError):
    """kubectl exited with an error."""

    def __init__(self, arguments: tuple[str | Path, ...], stderr: str) -> None:
        super().__init__(f"kubectl {' '.join(map(str, arguments))} failed:\n{stderr}")
        self.stderr = stderr


@dataclass(frozen=True)
class Kubectl:
    cluster: Cluster
    namespace: str | None = None

    def __call__(self, *arguments: str | Path, stdin: str = "", timeout: float = 90) -> str:
        """Run kubectl as the administrator, and return what it printed."""
        kubeconfig = self.cluster.kubeconfig
        flags = [f"--kubeconfig={kubeconfig}", f"--cache-dir={kubeconfig.parent / 'kubectl-cache'}"]
        if self.namespace:
            flags.append(f"--namespace={self.namespace}")
        done = subprocess.run(
            [self.cluster.kubectl, *flags, *arguments],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=timeout,
        )
        if done.returncode:
            raise KubectlError(arguments, done.stderr)
        return done.stdout
