"""Installing vdi-operator on a test cluster, with the checkout's chart."""

import functools
import json
import sysconfig
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from vdi_testkit.clusters.base import Cluster, ClusterError, Feature
from vdi_testkit.clusters.local import free_ports
from vdi_testkit.deployment import OperatorDeployment
from vdi_testkit.helm import Helm
from vdi_testkit.images import ImageSource
from vdi_testkit.kube import Kube, Object, condition
from vdi_testkit.namespaces import RESTRICTED
from vdi_testkit.operators import OperatorProcess, write_kubeconfig
from vdi_testkit.waiting import eventually

CHECKOUT = Path(__file__).parents[3]
CHART = CHECKOUT / "charts" / "vdi-operator"
VDI = Path(sysconfig.get_path("scripts")) / "vdi"
NAMESPACE = "vdi-system"
RELEASE = "vdi-operator"
SERVICE_ACCOUNT = "vdi-operator"
USER = f"system:serviceaccount:{NAMESPACE}:{SERVICE_ACCOUNT}"
CRDS = (
    "vdisessions.vdi-operator.dev",
    "vditemplates.vdi-operator.dev",
    "vdipools.vdi-operator.dev",
    "vdiuserlocks.vdi-operator.dev",
    "vdirestores.vdi-operator.dev",
    "vdihomebackups.vdi-operator.dev",
)

READY_TEXT = "Reconciling"


def install(
    cluster: Cluster,
    directory: Path,
    images: ImageSource | None = None,
    settings: Sequence[str] = ("--set=defaultTemplate.enabled=false",),
) -> OperatorDeployment | OperatorProcess:
    """Run `helm install` with these extra `settings`, and return the operator, not yet started.

    Where Pods are real it is the chart's Pod, and elsewhere a local process with the chart's service
    account. Its log, and that process's kubeconfig, go into `directory`.
    """
    images = images or ImageSource()
    kube = Kube(cluster.kubeconfig).within(NAMESPACE)
    log = directory / "operator.log"
    if not kube.find("Namespace", NAMESPACE):
        kube.create("Namespace", NAMESPACE, metadata={"labels": RESTRICTED})
    url = gateway_url(cluster)
    settings = [*operator_settings(images, replicas=0), f"--set=gateway.url={url}", *settings]

    if Feature.REAL_PODS not in cluster.features:
        install_chart(cluster, *settings)
        kubeconfig = write_kubeconfig(cluster, NAMESPACE, SERVICE_ACCOUNT, directory / "operator.kubeconfig")
        flags = [
            f"--gateway-url={url}",
            f"--backup-image={images.tag('operator')}",
            "--repository-secret=home-backups",
        ]
        return OperatorProcess([VDI, "operator", *flags], kubeconfig, log, READY_TEXT)
    with ThreadPoolExecutor(1) as loader:
        loading = loader.submit(images.load, cluster, "operator")
        install_chart(cluster, *settings)
        loading.result()
    return OperatorDeployment(kube, RELEASE, log, READY_TEXT)


@functools.cache
def gateway_url(cluster: Cluster) -> str:
    """The URL at which this cluster's gateway is reached, once a test starts it."""
    return f"http://localhost:{free_ports(1)[0]}"


def image_settings(value: str, image: str) -> list[str]:
    """Helm's flags that point one of the chart's image values at `image`."""
    repository, _, tag = image.rpartition(":")
    return [f"--set-string={value}.repository={repository}", f"--set-string={value}.tag={tag}"]


def operator_settings(images: ImageSource, replicas: int) -> list[str]:
    """Helm's flags for an operator that runs this run's image, and a gateway that is scaled to zero."""
    return [
        *image_settings("image", images.tag("operator")),
        # A registry's tag stays the same from one push to the next, so a node's copy may be stale.
        f"--set=image.pullPolicy={'Always' if images.registry else 'Never'}",
        f"--set=operator.replicas={replicas}",
        "--set=gateway.replicas=0",
    ]


def helm(cluster: Cluster) -> Helm:
    """Helm 4, whose server-side apply can undo what a test changed."""
    return Helm(cluster, NAMESPACE, major=4)


def install_chart(cluster: Cluster, *settings: str) -> None:
    helm(cluster)("install", RELEASE, CHART, *settings)
    wait_for_crds(cluster)


def apply_manifests(cluster: Cluster, *settings: str) -> None:
    """Undo any change to the release's objects, deletion included. The operator keeps its replicas."""
    replicas = Kube(cluster.kubeconfig).within(NAMESPACE).get("Deployment", RELEASE)["spec"]["replicas"]
    flags = ["--reuse-values", "--force-conflicts", f"--set=operator.replicas={replicas}"]
    helm(cluster)("upgrade", RELEASE, CHART, *flags, *settings)
    wait_for_crds(cluster)


def uninstall(cluster: Cluster) -> None:
    """The CRDs, the namespace and the password key stay, as they do for a user."""
    helm(cluster)("uninstall", RELEASE, "--ignore-not-found")


def check_unused(cluster: Cluster) -> None:
    """Raise ClusterError if someone uses vdi-operator here: the tests stop, replace and remove it."""
    kube = Kube(cluster.kubeconfig)
    releases = json.loads(helm(cluster)("list", "--all-namespaces", "--max=0", "--output=json"))
    for release in releases:
        if release["chart"].startswith(f"{CHART.name}-"):
            raise ClusterError(
                f'Release "{release["name"]}" in namespace "{release["namespace"]}" was not installed by '
                "this run. Use another cluster or, if a killed run left it, `helm uninstall` it."
            )
    if kube.find("CustomResourceDefinition", CRDS[0]) and (sessions := kube.list("VDISession")):
        first = sessions[0]["metadata"]
        raise ClusterError(
            f"It holds VDISessions that this run did not create, such as {first['namespace']}/{first['name']}. "
            "Use another cluster, or delete them."
        )


def wait_for_crds(cluster: Cluster) -> None:
    """Wait until the chart's CRDs are served, and the garbage collector and admission have noticed them.

    An earlier release's chart has fewer, so this waits for those that have been created.
    """
    kube = Kube(cluster.kubeconfig)
    crds = eventually(
        lambda: [crd for name in CRDS if (crd := kube.find("CustomResourceDefinition", name))],
        lambda found: bool(found) and all(map(_is_established, found)),
        what="the CRDs to be established",
    )
    eventually(
        lambda: [kube.list(crd["spec"]["names"]["kind"]) for crd in crds], what="the CRDs to be served"
    )
    cluster.discover_new_kinds()


def _is_established(crd: Object) -> bool:
    return (condition(crd["status"], "Established") or {}).get("status") == "True"
