"""A gateway that can show the viewer on envtest, a browser, and the `scene` in which a screen is reached."""

import contextlib
from pathlib import Path

import pytest

from vdi_testkit.clients.browser import Pages, chromium
from vdi_testkit.clusters.base import Feature
from vdi_testkit.npm import install_project
from vdi_testkit.s3 import put_restic_on_path
from vdi_testkit.vdi.gateway import clear_lease, deployed_gateway, local_gateway

from .scene import Scene


@pytest.fixture(scope="session")
def node_modules():
    files = [Path(__file__).with_name(name) for name in ("package.json", "package-lock.json")]
    return install_project("screens", files) / "node_modules"


@pytest.fixture(scope="module")
def _shared_gateway(cluster, cluster_kube, _gateway_url, provider, node_modules, tmp_path_factory):
    directory = tmp_path_factory.mktemp("gateway")
    with contextlib.ExitStack() as cleanup:
        if Feature.REAL_PODS in cluster.features:
            shared = cleanup.enter_context(deployed_gateway(cluster, directory, _gateway_url, provider))
        else:
            put_restic_on_path()
            flags = [f"--novnc={node_modules}/@novnc/novnc", "--support-url=mailto:help@example.com"]
            shared = local_gateway(cluster, directory, _gateway_url, *flags, provider=provider)
        cleanup.callback(clear_lease, cluster_kube)
        cleanup.callback(shared.server.stop)
        yield shared


@pytest.fixture(scope="module")
def browser(provider):
    # Without motion, nothing is measured or photographed halfway through a transition.
    flags = ["--force-prefers-reduced-motion", "--disable-gpu", "--disable-software-rasterizer"]
    with chromium([*provider.chromium_flags, *flags], "chromium-headless-shell") as browser:
        yield browser


@pytest.fixture
def scene(request, browser, gateway, desktops, allow):
    with contextlib.closing(Pages(browser, gateway.url)) as pages, contextlib.ExitStack() as cleanup:
        yield Scene(pages.anonymous(timezone_id="Europe/Berlin"), gateway, desktops, allow, request, cleanup)
    assert not pages.faults
