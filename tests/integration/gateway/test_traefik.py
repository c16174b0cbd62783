"""The way from a link to a desktop as people have it: a browser, TLS, a real Traefik and an identity provider."""

import os
import uuid
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect
from urllib3.exceptions import HTTPError

from vdi_testkit.binaries import CondaPackage
from vdi_testkit.clients.browser import Pages, chromium, log_in
from vdi_testkit.clients.visitor import Visitor, api_path
from vdi_testkit.clusters.base import Feature
from vdi_testkit.clusters.local import free_ports
from vdi_testkit.clusters.pki import Authority
from vdi_testkit.fakes.provider import Provider
from vdi_testkit.fakes.vnc_server import VncServer
from vdi_testkit.kube import uid
from vdi_testkit.operators import OperatorProcess
from vdi_testkit.vdi.gateway import clear_lease, local_gateway
from vdi_testkit.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.api_only, pytest.mark.needs(Feature.HOST_NETWORK)]

TRAEFIK = CondaPackage("traefik", "3.7.1")
# These are different sites to a browser, as docs/installing.md advises, so SameSite applies between them.
PORTAL_HOST, DESKTOP_DOMAIN = "vdi.example.test", "example-desktops.test"

FIRST_MESSAGE = """([path, greeting]) => new Promise((resolve, reject) => {
  const socket = new WebSocket(`wss://${location.host}${path}`);
  socket.onopen = () => greeting && socket.send(greeting);
  socket.onmessage = ({ data }) => resolve(new Response(data).text());
  socket.onclose = ({ code }) => reject(new Error(`The websocket closed with ${code}.`));
})"""


def traefik(directory, port, backend, identity):
    """Traefik with the routes of the chart's Ingress. Its health check names a Pod as the host."""
    routes = {
        "http": {
            "routers": {
                "gateway": {
                    "rule": f"Host(`{PORTAL_HOST}`) || HostRegexp(`^[^.]+[.]{DESKTOP_DOMAIN}$`)",
                    "service": "gateway",
                    "tls": {},
                }
            },
            "services": {
                "gateway": {
                    "loadBalancer": {
                        "servers": [{"url": backend}],
                        "healthCheck": {"path": "/readyz", "hostname": "10.0.3.7:8080"},
                    }
                }
            },
        },
        "tls": {
            "stores": {
                "default": {
                    "defaultCertificate": {
                        "certFile": str(identity.certificate),
                        "keyFile": str(identity.key),
                    }
                }
            }
        },
    }
    settings = {
        "global": {"checkNewVersion": False, "sendAnonymousUsage": False},
        "log": {"level": "INFO", "noColor": True},
        "entryPoints": {"websecure": {"address": f"127.0.0.1:{port}"}},
        "providers": {"file": {"filename": str(directory / "routes.yaml"), "watch": False}},
    }
    for name, content in (("routes.yaml", routes), ("traefik.yaml", settings)):
        (directory / name).write_text(yaml.safe_dump(content))
    command = [TRAEFIK.program("traefik"), f"--configFile={directory / 'traefik.yaml'}"]
    return OperatorProcess(command, Path(os.devnull), directory / "traefik.log", "Starting provider")


@pytest.fixture
def portal(cluster, cluster_kube, _gateway_url, _password_key, artifacts, tmp_path):
    """The public address of a gateway behind Traefik."""
    public_port, gateway_port, provider_port = free_ports(3)
    url, backend = f"https://{PORTAL_HOST}:{public_port}", f"http://127.0.0.1:{gateway_port}"
    identity = Authority(tmp_path / "tls").issue("ingress", hosts=[PORTAL_HOST, "127.0.0.1"])
    provider = Provider(tmp_path, "127.0.0.1", provider_port, f"{url}/auth/callback")
    provider.client_secret += "\n"  # As in a Secret that was made from a file.
    flags = [f"--url={url}", f"--desktop-domain={DESKTOP_DOMAIN}"]
    gateway = local_gateway(cluster, tmp_path, backend, *flags, provider=provider)
    proxy = traefik(tmp_path, public_port, backend, identity)
    artifacts.logs.update(gateway=gateway.logs, traefik=proxy.logs)

    def status():
        try:
            return Visitor(url, identity.authority).get("/api/v1/info").status
        except HTTPError as error:
            return error

    with provider, gateway.server, proxy:
        eventually(status, lambda seen: seen == 200, what="Traefik to load its routes")
        yield url
    clear_lease(cluster_kube)
    assert "Health check failed" not in proxy.logs()


def test_someone_in_200_groups_follows_a_deep_link_and_opens_both_kinds_of_desktop(
    portal, web_desktop, desktops
):
    groups = [str(uuid.uuid4()) for _ in range(200)]
    shares = [{"group": groups[-1], "access": "Control"}]
    notebook, vnc = web_desktop("notebook", sharedWith=shares), desktops.running("vnc", sharedWith=shares)
    origin = portal.replace(PORTAL_HOST, f"{uid(notebook.session.read())}.{DESKTOP_DOMAIN}")
    link = f"{origin}/lab/tree/a%20b.ipynb?kernel=3#cell-4"

    with chromium(["--host-resolver-rules=MAP *.test 127.0.0.1"]) as browser, VncServer.of(vnc):
        page = Pages(browser, portal).anonymous()
        page.goto(link, wait_until="commit")
        log_in(page, "bob@example.com", groups)

        expect(page.locator("body")).to_have_text("notebook")
        assert page.url == link
        assert page.evaluate(FIRST_MESSAGE, ["/websockify", "echo"]) == "echo"
        assert not any("Cookie" in request.headers for request in notebook.requests)

        page.goto("/")
        assert page.evaluate(FIRST_MESSAGE, [api_path(vnc, "vnc"), None]) == "RFB 003.008\n"
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("link", name="Sign in")).to_be_visible()
        assert [cookie["name"] for cookie in page.context.cookies(portal)] == [
            "__Host-vdi-gateway-signed-out"
        ]
