"""Installing vdi-operator on a test cluster, from a checkout."""

import sysconfig
from pathlib import Path

from vdi_testkit.clusters.base import Cluster
from vdi_testkit.kube import Kube, condition
from vdi_testkit.kubectl import Kubectl
from vdi_testkit.namespaces import RESTRICTED
from vdi_testkit.operators import OperatorProcess, write_kubeconfig
from vdi_testkit.waiting import eventually

CHECKOUT = Path(__file__).parents[2]
VDI = Path(sysconfig.get_path("scripts")) / "vdi"
NAMESPACE = "vdi-system"
SERVICE_ACCOUNT = "vdi-operator"
USER = f"system:serviceaccount:{NAMESPACE}:{SERVICE_ACCOUNT}"
CRDS = ("vdisessions.vdi-operator.dev", "vditemplates.vdi-operator.dev")


def install(cluster: Cluster, directory: Path, checkout: Path = CHECKOUT) -> OperatorProcess:
    """Apply the CRDs and the shipped RBAC, and return the operator, not yet started.

    Its kubeconfig and its log go into `directory`.
    """
    apply_manifests(cluster, checkout)
    kubeconfig = write_kubeconfig(cluster, NAMESPACE, SERVICE_ACCOUNT, directory / "operator.kubeconfig")
    return OperatorProcess(
        [VDI, "operator"], kubeconfig, directory / "operator.log", ready_text="Reconciling"
    )


def apply_manifests(cluster: Cluster, checkout: Path = CHECKOUT) -> None:
    """Also undoes any change to them."""
    manifests = ["-f", checkout / "crds", "-f", checkout / "config/rbac/operator.yaml"]
    Kubectl(cluster)("apply", "--server-side", "--force-conflicts", *map(str, manifests))
    kube = Kube(cluster.kubeconfig)
    kube.patch("Namespace", NAMESPACE, {"metadata": {"labels": RESTRICTED}})
    eventually(
        lambda: [
            condition(kube.get("CustomResourceDefinition", crd)["status"], "Established") for crd in CRDS
        ],
        lambda found: all(entry and entry["status"] == "True" for entry in found),
        what="the CRDs to be established",
    )
    eventually(lambda: (kube.list("VDISession"), kube.list("VDITemplate")), what="the CRDs to be served")
    cluster.discover_new_kinds()
