"""The clusters that `--cluster` chooses from."""

from vdi_testkit.clusters.base import Cluster, ClusterError, Feature
from vdi_testkit.clusters.embedded import EmbeddedCluster
from vdi_testkit.clusters.envtest import EnvtestCluster
from vdi_testkit.clusters.volumes import DEFAULT_STORAGE_CLASS, PROVISIONER

CLUSTERS: dict[str, type[Cluster]] = {cluster.name: cluster for cluster in (EnvtestCluster, EmbeddedCluster)}

__all__ = [
    "CLUSTERS",
    "DEFAULT_STORAGE_CLASS",
    "PROVISIONER",
    "Cluster",
    "ClusterError",
    "EmbeddedCluster",
    "EnvtestCluster",
    "Feature",
]
