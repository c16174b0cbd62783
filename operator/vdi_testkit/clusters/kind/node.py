"""One node of a kind cluster, which is a Docker container."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from vdi_testkit.clusters.base import ClusterError
from vdi_testkit.clusters.external import output_of

_LOGS = {
    "kubelet": "journalctl --no-pager --lines=2000 --unit=kubelet",
    "containerd": "journalctl --no-pager --lines=2000 --unit=containerd",
    "system-pods": "tail --lines=300 /var/log/containers/*_kube-system_* /var/log/containers/local-path-* 2>&1; :",
}


@dataclass(frozen=True)
class KindNode:
    name: str
    cluster_name: str
    kind: Path

    def load_image(self, archive: Path) -> None:
        if not archive.is_file():
            raise ClusterError(f"There is no image archive at {archive}.")
        where = [f"--name={self.cluster_name}", f"--nodes={self.name}"]
        try:
            output_of(self.kind, "load", "image-archive", archive.absolute(), *where, timeout=900)
        except ClusterError as error:
            raise ClusterError(f"{archive} could not be loaded: {error}") from error

    @contextlib.contextmanager
    def powered_off(self) -> Iterator[None]:
        output_of("docker", "stop", "-t", "0", self.name)
        try:
            yield
        finally:
            output_of("docker", "start", self.name)

    def save_logs(self, directory: Path) -> Iterator[Path]:
        for component, command in _LOGS.items():
            try:
                text = output_of("docker", "exec", self.name, "sh", "-c", command, timeout=20)
            except ClusterError as error:
                text = f"{error}\n"
            path = directory / f"{self.name}.{component}.log"
            path.write_text(text, encoding="utf-8")
            yield path
