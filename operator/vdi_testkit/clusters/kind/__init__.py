"""Three Kubernetes nodes in Docker, made through pytest-kind."""

from vdi_testkit.clusters.kind.cluster import KindCluster

__all__ = ["KindCluster"]
