"""Fixtures for the gateway's tests. They add to those of `vdi_testkit.vdi.gateway_plugin`."""

import contextlib

import pytest

from vdi_testkit.clients.browser import Pages, chromium
from vdi_testkit.clusters.base import Feature
from vdi_testkit.system_packages import SystemPackageError, ensure_programs
from vdi_testkit.vdi.gateway import clear_lease, deployed_gateway, local_gateway
from vdi_testkit.waiting import eventually

HEADLESS_SHELL = "chromium-headless-shell"
# Emulating a GPU, and animating the viewer's spinner with it, would take much of a test's CPU.
CHEAP_RENDERING = ["--disable-gpu", "--disable-software-rasterizer", "--force-prefers-reduced-motion"]


@pytest.fixture(scope="package")
def _shared_gateway(cluster, cluster_kube, _gateway_url, provider, tmp_path_factory):
    """One gateway for this folder, where the kit starts one for each module. No test here reinstalls the chart."""
    directory = tmp_path_factory.mktemp("gateway")
    with contextlib.ExitStack() as cleanup:
        if Feature.REAL_PODS in cluster.features:
            shared = cleanup.enter_context(deployed_gateway(cluster, directory, _gateway_url, provider))
        else:
            shared = local_gateway(cluster, directory, _gateway_url, provider=provider)
        cleanup.callback(clear_lease, cluster_kube)
        cleanup.callback(shared.server.stop)
        yield shared


@pytest.fixture
def gateway(gateway, cluster):
    """The kit's fixture, once the previous test's connections have ended and so cannot show up in this audit log."""
    # The log of a Pod that was replaced may lack its last lines.
    if Feature.REAL_PODS not in cluster.features:
        eventually(
            lambda: [
                gateway.server.logs().count(f'"audit": "{event}"') for event in ("connect", "disconnect")
            ],
            lambda counts: counts[0] == counts[1],
            what="earlier connections to end",
        )
        gateway.forget_logs()
    return gateway


@pytest.fixture(scope="module")
def browser(cluster, provider):
    """Chromium. Playwright holds an event loop in this thread while it runs, so it does not outlive the module.

    Real desktops get the full browser, as people have it. Other tests use Chromium's headless shell where it can
    be installed, which opens a page with a sixth of the CPU.
    """
    program, flags = "chromium", provider.chromium_flags
    if Feature.REAL_PODS not in cluster.features:
        with contextlib.suppress(SystemPackageError):
            ensure_programs({HEADLESS_SHELL: HEADLESS_SHELL})
            program, flags = HEADLESS_SHELL, [*flags, *CHEAP_RENDERING]
    with chromium(flags, program) as browser:
        yield browser


class SignedInPages(Pages):
    """Signs in without the browser, which saves it two page loads. Tests of the sign-in itself use `log_in`."""

    def __init__(self, browser, gateway):
        super().__init__(browser, gateway.url)
        self._gateway = gateway

    def signed_in(self, user, groups=(), **options):
        [(name, value)] = self._gateway.sign_in(user, groups).cookies["localhost"].items()
        page = self.anonymous(**options)
        cookie = {"name": name, "value": value, "url": self._gateway.url, "httpOnly": True, "sameSite": "Lax"}
        page.context.add_cookies([cookie])
        page.goto("/")
        return page


@pytest.fixture
def pages(browser, gateway):
    """`pages.signed_in(user)` and `pages.anonymous()` give Playwright pages, whose paths are the portal's."""
    pages = SignedInPages(browser, gateway)
    yield pages
    pages.close()
    assert not pages.faults
