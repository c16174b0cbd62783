"""The pytest plugin for tests of vdi-operator itself. It builds on `vdi_testkit.plugin`."""

import contextlib
import os
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import pytest

from vdi_testkit.artifacts import Artifacts
from vdi_testkit.audit import Audit
from vdi_testkit.clusters.base import Cluster, ClusterError, Feature
from vdi_testkit.conditions import violations
from vdi_testkit.fakes.job_runner import JobRunner
from vdi_testkit.fakes.kubelet import StandInKubelet
from vdi_testkit.fakes.web_desktop import WebDesktop, serve_desktop
from vdi_testkit.images import ImageError, ImageSource
from vdi_testkit.kube import Kube, NotFound, Object
from vdi_testkit.namespaces import Namespaces
from vdi_testkit.operators import COVERAGE_VARIABLE, Operator, OperatorProcess
from vdi_testkit.s3 import S3Server, put_restic_on_path
from vdi_testkit.selection import fixture_needs
from vdi_testkit.vdi import install
from vdi_testkit.vdi.backups import Repository
from vdi_testkit.vdi.forked import ForkedProcess
from vdi_testkit.vdi.sessions import Desktops, clear_namespace
from vdi_testkit.watcher import Watcher
from vdi_testkit.workers import end_the_run

pytest_plugins = ["vdi_testkit.plugin"]

Target = Literal["full", "minimal"]

_FINAL_CHECK = pytest.StashKey[Callable[[], None]]()


class _ForkedOperator(OperatorProcess):
    _popen = ForkedProcess  # type: ignore[assignment]


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("cluster")
    group.addoption(
        "--image-archives",
        type=Path,
        metavar="DIR",
        help="load the archives that `python -m vdi_testkit.images DIR` wrote, and build nothing",
    )
    group.addoption(
        "--image-registry",
        metavar="PREFIX",
        help="pull PREFIX/vdi-operator:dev, PREFIX/vdi-desktop:dev, PREFIX/vdi-desktop:minimal"
        " and PREFIX/vdi-jupyter:dev",
    )


def pytest_configure(config: pytest.Config) -> None:
    archives, registry = config.getoption("image_archives"), config.getoption("image_registry")
    if archives and registry:
        raise pytest.UsageError("Give either --image-archives or --image-registry, not both.")
    if archives and not archives.is_dir():
        raise pytest.UsageError(f"--image-archives: {archives} is not a directory.")
    if config.getoption("cluster") == "existing" and not registry:
        raise pytest.UsageError(
            "--cluster=existing cannot load images. Push them, and give --image-registry."
        )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    # The check runs here, not in a teardown, so that a violation fails the test while its objects exist.
    yield
    if check := item.stash.get(_FINAL_CHECK, None):
        check()


@pytest.fixture(scope="session")
def image_source(pytestconfig: pytest.Config) -> ImageSource:
    """Where this run's images come from."""
    return ImageSource(pytestconfig.getoption("image_archives"), pytestconfig.getoption("image_registry"))


@pytest.fixture(scope="session")
def installed(
    request: pytest.FixtureRequest,
    cluster: Cluster,
    image_source: ImageSource,
    _desktop_images: object,  # Requested here so that the images load while Helm works.
    tmp_path_factory: pytest.TempPathFactory,
) -> Iterator[Operator]:
    """The chart's release, for tests that need no running operator."""
    with contextlib.ExitStack() as cleanup:
        try:
            # Any other cluster may have been there before the run, and may outlive it.
            if Feature.OWN_CONTROL_PLANE not in cluster.features:
                install.check_unused(cluster)
                cleanup.callback(install.uninstall, cluster)
            operator = install.install(cluster, tmp_path_factory.mktemp("operator"), image_source)
        except (ClusterError, ImageError) as error:
            end_the_run(request.session, f"Cannot install on the {cluster.name} cluster: {error}")
        # Dozens of tests restart the operator, and a fork skips its imports. coverage.py cannot measure a fork.
        if isinstance(operator, OperatorProcess) and COVERAGE_VARIABLE not in os.environ:
            operator = _ForkedOperator(
                operator.command, operator.kubeconfig, operator.log, operator.ready_text
            )
        cleanup.callback(operator.stop)
        yield operator


@pytest.fixture
def operator(
    request: pytest.FixtureRequest,
    installed: Operator,
    cluster_kube: Kube,
    namespaces: Namespaces,
    artifacts: Artifacts,
) -> Iterator[Operator]:
    """The running operator. Every status that it writes during the test is checked afterwards."""
    earlier = len(installed.logs())
    artifacts.kinds += ["VDISession", "VDITemplate", "VDIPool", "VDIRestore", "VDIHomeBackup", "Job"]
    artifacts.logs["operator"] = lambda: installed.logs()[earlier:]
    installed.start()
    history: list[Object] = []

    def check() -> None:
        ours = [session for session in history if session["metadata"]["namespace"] in namespaces.names]
        if found := violations(ours):
            pytest.fail("A status broke the rules of conditions:\n" + "\n".join(found), pytrace=False)
        assert installed.is_running(), "The operator is no longer running."

    request.node.stash[_FINAL_CHECK] = check
    with Watcher(cluster_kube, "VDISession", history.append):
        yield installed
    # The namespace is deleted seconds later, if at all, and its sessions must not slow the next test down.
    for namespace in namespaces.names:
        with contextlib.suppress(NotFound):
            clear_namespace(cluster_kube.within(namespace))


@pytest.fixture(scope="session")
def _desktop_images(
    request: pytest.FixtureRequest, cluster: Cluster, image_source: ImageSource
) -> Iterator[dict[Target, Future[str]]]:
    def load(target: Target) -> str:
        if Feature.REAL_PODS not in cluster.features:
            return f"stand-in.invalid/desktop:{target}"
        return image_source.load(cluster, target)

    targets: list[Target] = ["minimal"]
    if any("full_desktop_image" in getattr(item, "fixturenames", ()) for item in request.session.items):
        targets.append("full")
    # The full image takes a while, and the first tests do not need it.
    with ThreadPoolExecutor(1) as loader:
        yield {target: loader.submit(load, target) for target in targets}


@pytest.fixture
def minimal_desktop_image(_desktop_images: dict[Target, Future[str]]) -> str:
    """The tag of the minimal image, once it is in the cluster."""
    return _desktop_images["minimal"].result()


@pytest.fixture
def full_desktop_image(_desktop_images: dict[Target, Future[str]]) -> str:
    """The tag of the XFCE image, once it is in the cluster."""
    return _desktop_images["full"].result()


@pytest.fixture(scope="session")
@fixture_needs(Feature.REAL_PODS)
def jupyter_image(cluster: Cluster, image_source: ImageSource) -> str:
    """The tag of the JupyterLab image. The first test that asks for it builds and loads it."""
    return image_source.load(cluster, "jupyter")


@pytest.fixture
def desktops(operator: Operator, kube: Kube, minimal_desktop_image: str) -> Desktops:
    """Makes templates of the minimal desktop, and sessions in the test's namespace."""
    return Desktops(kube, minimal_desktop_image)


@pytest.fixture
@fixture_needs(Feature.OWN_CONTROL_PLANE)
def audit(cluster: Cluster, operator: Operator) -> Audit:
    """The operator's writes during this test."""
    return Audit(cluster.audit_log(), install.USER)


@pytest.fixture
@fixture_needs(Feature.STAND_IN_KUBELET)
def web_desktop(desktops: Desktops, tmp_path: Path) -> Iterator[Callable[..., WebDesktop]]:
    """Starts a session whose stand-in Pod has a real web server. Its arguments are those of `serve_desktop`."""
    with contextlib.ExitStack() as cleanup:
        yield lambda name="alice", **more: cleanup.enter_context(
            serve_desktop(desktops, tmp_path, name, **more)
        )


@pytest.fixture(scope="session")
@fixture_needs(Feature.DISPOSABLE)
def _s3(cluster: Cluster) -> Iterator[tuple[S3Server, str]]:
    with S3Server() as server:
        yield server, cluster.expose(server.port)


@pytest.fixture
def repository(
    _s3: tuple[S3Server, str],
    operator: Operator,
    kube: Kube,
    _stand_in: StandInKubelet | None,
    tmp_path: Path,
) -> Iterator[Repository]:
    """An empty S3 bucket, named by the Secret `home-backups`. Where Pods are not real, Jobs run as processes."""
    made = Repository(kube, *_s3)
    made.write_secret()
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(made.delete_secret)
        if _stand_in:
            put_restic_on_path()
            made.jobs = cleanup.enter_context(JobRunner(kube, _stand_in, [install.VDI], tmp_path / "jobs"))
        yield made
