"""The clusters that `--cluster` chooses from."""

from vdi_testkit.clusters.base import SPARE, Cluster, ClusterError, Feature
from vdi_testkit.clusters.embedded import EmbeddedCluster
from vdi_testkit.clusters.envtest import EnvtestCluster
from vdi_testkit.clusters.existing import ExistingCluster
from vdi_testkit.clusters.kind import KindCluster
from vdi_testkit.clusters.volumes import DEFAULT_STORAGE_CLASS, PROVISIONER

CLUSTERS: dict[str, type[Cluster]] = {
    cluster.name: cluster for cluster in (EnvtestCluster, EmbeddedCluster, KindCluster, ExistingCluster)
}

__all__ = [
    "CLUSTERS",
    "DEFAULT_STORAGE_CLASS",
    "PROVISIONER",
    "SPARE",
    "Cluster",
    "ClusterError",
    "EmbeddedCluster",
    "EnvtestCluster",
    "ExistingCluster",
    "Feature",
    "KindCluster",
]
