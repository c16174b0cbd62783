"""The pytest plugin for any operator's tests. Load it with `-p vdi_testkit.plugin` or `pytest_plugins`."""

import contextlib
import re
import zlib
from collections.abc import Generator, Iterator

import pytest

from vdi_testkit.artifacts import Artifacts, summary_of
from vdi_testkit.binaries import DEFAULT_KUBERNETES_VERSION
from vdi_testkit.clusters import CLUSTERS, ExistingCluster, KindCluster
from vdi_testkit.clusters.base import Cluster, ClusterError, Feature
from vdi_testkit.fakes.kubelet import StandInKubelet
from vdi_testkit.kube import Kube, NotFound, name_of
from vdi_testkit.kubectl import Kubectl
from vdi_testkit.namespaces import Namespaces
from vdi_testkit.selection import fixture_needs
from vdi_testkit.workers import end_the_run

pytest_plugins = ["vdi_testkit.selection", "vdi_testkit.workers"]

_ARTIFACTS = pytest.StashKey[Artifacts]()
_MARKERS = [
    "needs(*features): deselected on a cluster that lacks one of these Features",
    "api_only: real Pods would prove nothing more, so it is deselected on a cluster that has them",
    "own_cluster: boots a cluster of its own, so it runs before the shared one boots",
    "smoke: one of a handful of quick tests of the main path",
    "main_path: a person's everyday path, which `make test` also runs on a real desktop",
    "slow: costly and far from daily changes, so `make test` leaves it to `make test-rest`",
]


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("cluster")
    group.addoption("--cluster", choices=sorted(CLUSTERS), default="envtest", help="default: %(default)s")
    group.addoption("--kubernetes-version", help="default: the version that the kit pins")
    group.addoption("--cluster-context", help="the kubeconfig context that --cluster=existing uses")


def pytest_configure(config: pytest.Config) -> None:
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)
    # Ignoring --cluster-context would run the tests on another cluster than the one that was meant.
    if config.getoption("cluster_context") and config.getoption("cluster") != ExistingCluster.name:
        raise pytest.UsageError("--cluster-context needs --cluster=existing.")


def pytest_report_header(config: pytest.Config) -> str:
    return f"cluster: {config.getoption('cluster')}"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and report.when != "teardown" and _ARTIFACTS in item.stash:
        folder = (
            item.config.rootpath / "test-artifacts" / item.config.getoption("cluster") / _folder_name(item)
        )
        item.stash[_ARTIFACTS].write(folder)
        report.sections.append(("objects, events and logs", summary_of(folder)))
    return report


def _folder_name(item: pytest.Item) -> str:
    # The checksum separates tests that differ only in their folder, class or parameters' punctuation.
    readable = re.sub(r"[^\w.-]+", "-", f"{item.path.stem}.{item.name}")[:200].rstrip("-")
    return f"{readable}-{zlib.crc32(item.nodeid.encode()):08x}"


@pytest.fixture(scope="session")
def cluster(request: pytest.FixtureRequest, pytestconfig: pytest.Config) -> Iterator[Cluster]:
    """The cluster that `--cluster` names, shared by the whole run. Each pytest-xdist worker has its own."""
    chosen = _chosen_cluster(pytestconfig)
    capture = pytestconfig.pluginmanager.getplugin("capturemanager")
    # Downloads and kind report their progress, and kind its errors, straight to the terminal.
    uncaptured = capture.global_and_fixture_disabled if capture else contextlib.nullcontext
    try:
        with uncaptured():
            chosen.start()
    except ClusterError as error:
        end_the_run(request.session, f"The {chosen.name} cluster cannot start: {error}")
    yield chosen
    with uncaptured():
        chosen.stop()


def _chosen_cluster(config: pytest.Config) -> Cluster:
    option = config.getoption
    version = option("kubernetes_version") or DEFAULT_KUBERNETES_VERSION
    if option("cluster") == ExistingCluster.name:
        return ExistingCluster(version, context=option("cluster_context"), source=option("kubeconfig", None))
    if option("cluster") == KindCluster.name:
        # These are pytest-kind's options. Every project shares its default cluster name, so we never use that.
        name = option("cluster_name", None)
        return KindCluster(
            version,
            cluster_name=None if name == "pytest-kind" else name,
            keep=option("keep_cluster", False),
            node_image=option("kind_image", None),
            kind=option("kind_bin", None),
            kubectl=option("kind_kubectl_bin", None),
        )
    return CLUSTERS[option("cluster")](version)


@pytest.fixture(scope="session")
def cluster_kube(cluster: Cluster) -> Kube:
    """The administrator's client, across all namespaces."""
    return Kube(cluster.kubeconfig)


@pytest.fixture(scope="session")
def _stand_in(cluster: Cluster, cluster_kube: Kube) -> Iterator[StandInKubelet | None]:
    if Feature.STAND_IN_KUBELET not in cluster.features:
        yield None
        return
    with StandInKubelet(cluster_kube) as stand_in:
        yield stand_in


@pytest.fixture
@fixture_needs(Feature.STAND_IN_KUBELET)
def kubelet(_stand_in: StandInKubelet | None, namespaces: Namespaces) -> Iterator[StandInKubelet]:
    """The stand-in kubelet, to stage what happens to Pods. The test is deselected where Pods are real."""
    assert _stand_in
    yield _stand_in
    _stand_in.reset()


@pytest.fixture
def namespaces(
    request: pytest.FixtureRequest, cluster: Cluster, cluster_kube: Kube, _stand_in: StandInKubelet | None
) -> Iterator[Namespaces]:
    """Makes more namespaces. After the test, the cluster-scoped objects that it created are deleted.

    Where Pods are real, the test's namespaces are deleted too. On envtest they stay until the cluster stops:
    nothing runs in them, and emptying one costs the API server about as much as a test does.
    """
    made = Namespaces(cluster_kube, request.node.name)
    request.node.stash[_ARTIFACTS] = Artifacts(cluster, cluster_kube, made)
    earlier = len(cluster_kube.created)
    yield made
    while len(cluster_kube.created) > earlier:
        obj = cluster_kube.created.pop()
        stays = "namespace" in obj["metadata"] or (_stand_in and obj["kind"] == "Namespace")
        if not stays:
            with contextlib.suppress(NotFound):
                cluster_kube.delete(obj["kind"], name_of(obj))


@pytest.fixture
def namespace(namespaces: Namespaces) -> str:
    """The test's own namespace. Its name is unique, so it also suits cluster-scoped objects."""
    return namespaces.create()


@pytest.fixture
def kube(cluster_kube: Kube, namespace: str) -> Kube:
    """The administrator's client, in the test's namespace."""
    return cluster_kube.within(namespace)


@pytest.fixture
def kubectl(cluster: Cluster, namespace: str) -> Kubectl:
    """The administrator's kubectl, in the test's namespace."""
    return Kubectl(cluster, namespace)


@pytest.fixture
def artifacts(request: pytest.FixtureRequest, namespaces: Namespaces) -> Artifacts:
    """What is saved if this test fails."""
    saved: Artifacts = request.node.stash[_ARTIFACTS]
    return saved
