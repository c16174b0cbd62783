"""A whole Kubernetes node in private namespaces: real Pods with no Docker and no registry."""

from vdi_testkit.clusters.embedded.cluster import EmbeddedCluster
from vdi_testkit.clusters.embedded.pause import PAUSE_IMAGE

__all__ = ["PAUSE_IMAGE", "EmbeddedCluster"]
