"""envtest with the operator and the gateway, a browser, and desktops that run the real images.

All of it runs in a network namespace that has only loopback, so neither Selkies nor its page can reach anything else.
"""

import base64
import contextlib
import itertools
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml
from benchmarks.streaming import browser, content, player, roots
from benchmarks.streaming.browser import Browser, Page
from benchmarks.streaming.container import Container, run_container
from benchmarks.streaming.content import Size
from benchmarks.streaming.link import Link
from benchmarks.streaming.paths import StreamPath

from vdi_operator.api.names import viewer_path
from vdi_testkit.clusters.embedded import linux
from vdi_testkit.clusters.envtest import EnvtestCluster
from vdi_testkit.fakes.kubelet import StandInKubelet
from vdi_testkit.fakes.provider import Provider
from vdi_testkit.helm import helm_program
from vdi_testkit.kube import Kube, Object
from vdi_testkit.namespaces import Namespaces
from vdi_testkit.system_packages import ensure_programs
from vdi_testkit.vdi.gateway import local_gateway
from vdi_testkit.vdi.install import CHECKOUT, install
from vdi_testkit.vdi.sessions import Desktops, Session, desktop_container

_USER = "alice@example.com"
_LINK_PORT, _GATEWAY_PORT, _PROVIDER_PORT = 8000, 8001, 8002
_URL = f"http://localhost:{_LINK_PORT}"
_VIEWER_BAR = 28
"""The height that our viewer takes from the window for its own bar."""
_SELKIES_WITHOUT_OVERLAYS = {
    "SELKIES_UI_SHOW_SIDEBAR": "false",
    "SELKIES_UI_SHOW_CONNECTION_INDICATOR": "false",
}
_TIMEOUT = 90
_numbers = itertools.count(1)


@dataclass(frozen=True)
class Desktop:
    path: StreamPath
    container: Container
    url: str
    applied_at: float


@dataclass(frozen=True)
class Testbed:
    size: Size
    desktops: Desktops
    kubelet: StandInKubelet
    gateway_pid: int
    link: Link
    browser: Browser
    cookies: dict[str, str]
    layers: dict[str, list[Path]]
    directory: Path

    @contextlib.contextmanager
    def desktop(self, path: StreamPath) -> Iterator[Desktop]:
        """Apply a session, do a kubelet's part for its Pod, and yield once the session is Running."""
        spec = _template_spec(path) | {"image": self.desktops.image}
        template = self.desktops.template(**spec)
        self.kubelet.stall(self.desktops.image)
        applied_at = time.monotonic()
        session = self.desktops.create(f"desk-{next(_numbers)}", template=template, user=_USER)
        _poll(lambda: any("podIP" in pod["status"] for pod in session.children("Pod")), "a Pod")
        pod, log = session.pod(), self.directory / f"{session.name}.log"
        address = pod["status"]["podIP"], desktop_container(pod)["ports"][0]["containerPort"]
        with run_container(self.layers[path.server], _variables(session, pod), log) as container:
            try:
                _poll(lambda: _accepts(address), "the desktop's port")
                self.kubelet.release(self.desktops.image)
                _poll(lambda: session.status()["phase"] == "Running", "the session to run")
                url = _URL + viewer_path(str(session.kube.namespace), session.name)
                yield Desktop(path, container, url, applied_at)
            except Exception:
                print(f"The desktop's log:\n{log.read_text()[-4000:]}", file=sys.stderr)
                raise
        # The agent logs only what is wrong, and a figure from a run in which it crashed would mislead.
        if "vdi-agent" in log.read_text():
            print(f"The desktop's log:\n{log.read_text()[-4000:]}", file=sys.stderr)
        session.kube.delete("VDISession", session.name)

    def blank_page(self, path: StreamPath) -> contextlib.AbstractContextManager[Page]:
        """A signed-in page of the size at which the desktop's screen gets the size that is measured."""
        width, height = self.size
        return self.browser.page(
            (width, height + _VIEWER_BAR * (path.server != "selkies")), _URL, self.cookies
        )

    @contextlib.contextmanager
    def viewer(self, desktop: Desktop) -> Iterator[Page]:
        with self.blank_page(desktop.path) as page:
            page.call("Page.navigate", url=desktop.url)
            page.wait_for("probe.showsDesktop({}, {})".format(*self.size), "the desktop at the window's size")
            if desktop.path.jpeg_quality is not None:
                _set_jpeg_quality(page, desktop.path.jpeg_quality)
            # A click closes the toolbar, and leaves the pointer where it covers little.
            page.click(self.size[0] - 3, self.size[1] // 2)
            yield page


@contextlib.contextmanager
def new_testbed(size: Size, servers: Collection[str]) -> Iterator[Testbed]:
    with contextlib.ExitStack() as stack:
        enter = stack.enter_context
        directory = Path(enter(tempfile.TemporaryDirectory()))
        ensure_programs({"ip": "iproute2"} | browser.PACKAGES | content.PACKAGES | player.PACKAGES)
        layers = {"selkies": roots.selkies_layers()} if "selkies" in servers else {}
        if set(servers) - {"selkies"}:
            layers |= dict.fromkeys(("vnc", "agent"), roots.desktop_layers(directory))
        flags = (f"--listen=127.0.0.1:{_GATEWAY_PORT}", f"--novnc={roots.novnc()}")
        provider = Provider(directory, "127.0.0.1", _PROVIDER_PORT, f"{_URL}/auth/callback")
        cluster = EnvtestCluster()
        cluster.prepare()
        helm_program()

        # Nothing can be downloaded from here on. Threads and processes inherit the namespaces.
        linux.unshare(linux.NEW_NETWORK | linux.NEW_IPC)
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        kube = Kube(enter(cluster).kubeconfig)
        kubelet = enter(StandInKubelet(kube))
        enter(install(cluster, directory))
        gateway = local_gateway(cluster, directory, _URL, *flags, provider=enter(provider))
        enter(gateway.server)
        link = Link(_LINK_PORT, _GATEWAY_PORT)
        cookies = gateway.sign_in(_USER).cookies["localhost"]
        desktops = Desktops(kube.within(Namespaces(kube, "streaming").create()), "stand-in.invalid/desktop")
        chromium = enter(browser.chromium())
        yield Testbed(size, desktops, kubelet, gateway.pid, link, chromium, cookies, layers, directory)


def _template_spec(path: StreamPath) -> Object:
    if path.server != "selkies":
        return {"agent": {"enabled": path.server == "agent"}}
    spec: Object = yaml.safe_load((CHECKOUT / "config/templates/selkies.yaml").read_text())["spec"]
    spec["env"] += [
        {"name": name, "value": value} for name, value in (_SELKIES_WITHOUT_OVERLAYS | path.settings).items()
    ]
    return spec


def _variables(session: Session, pod: Object) -> dict[str, str]:
    def resolve(variable: Object) -> str:
        match variable:
            case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
                return base64.b64decode(session.kube.get("Secret", name)["data"][key]).decode()
            case {"valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}:
                return str(pod["status"]["podIP"])
        return str(variable["value"])

    return {variable["name"]: resolve(variable) for variable in desktop_container(pod)["env"]}


def _set_jpeg_quality(page: Page, level: int) -> None:
    """The viewer keeps its RFB object to itself, but calls its `focus` when the toolbar closes."""
    changed = page.evaluate(
        f"""import("/novnc/core/rfb.js").then(({{ default: RFB }}) => {{
            const {{ focus }} = RFB.prototype;
            let rfb;
            RFB.prototype.focus = function () {{ rfb = this; }};
            document.getElementById("handle").click();
            RFB.prototype.focus = focus;
            return (rfb.qualityLevel = {level});
        }})"""
    )
    assert changed == level


def _accepts(address: tuple[str, int]) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


def _poll(happened: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + _TIMEOUT
    while not happened():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {_TIMEOUT} s for {what}.")
        time.sleep(0.025)
