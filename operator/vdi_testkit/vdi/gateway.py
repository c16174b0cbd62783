"""The gateway under test: a local process with the chart's service account, or the chart's Pod."""

import contextlib
import json
import os
import socket
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from vdi_testkit.clients.visitor import Visitor
from vdi_testkit.clusters import relay
from vdi_testkit.clusters.base import Cluster
from vdi_testkit.deployment import OperatorDeployment
from vdi_testkit.fakes.provider import Provider
from vdi_testkit.kube import Kube, NotFound, Object
from vdi_testkit.operators import COVERAGE_VARIABLE, Operator, OperatorProcess, write_kubeconfig
from vdi_testkit.vdi import install
from vdi_testkit.vdi.forked import ForkedProcess

NAME = f"{install.RELEASE}-gateway"
SESSION_NAMESPACE = "desktops"
LEASE = "vdi-gateway"

_READY_TEXT = "Serving on"
_POD_PORT = 8080
_OIDC_OBJECTS = "test-provider"
_HEARTBEAT_PREFIX = "gateway.vdi-operator.dev/"


class Gateway:
    """A gateway as a test uses it: its URL, its process or Deployment, its log, and clients for it."""

    namespace = SESSION_NAMESPACE
    """The namespace in which the gateway creates sessions."""

    def __init__(self, url: str, server: Operator, provider: Provider | None = None) -> None:
        self.url = url
        self.server = server
        self._provider = provider
        self._earlier = 0

    @property
    def pid(self) -> int:
        assert isinstance(self.server, OperatorProcess), "This gateway is a Pod."
        return self.server.pid

    def anonymous(self) -> Visitor:
        return Visitor(self.url, self._provider.authority if self._provider else None)

    def sign_in(self, user: str, groups: Sequence[str] = ()) -> Visitor:
        visitor = self.anonymous()
        response = visitor.get(visitor.authorize("/auth/login", user, groups))
        assert response.status == 303, response.data
        return visitor

    def restart(self) -> None:
        self.server.restart()

    def logs(self) -> str:
        """What the gateway has logged since the last call of `forget_logs`."""
        return self.server.logs()[self._earlier :]

    def forget_logs(self) -> None:
        self._earlier = len(self.server.logs())

    def audit(self) -> list[Object]:
        lines = [json.loads(line) for line in self.logs().splitlines() if line.startswith("{")]
        return [line for line in lines if "audit" in line]


def heartbeats(kube: Kube) -> dict[str, Object]:
    """The last heartbeat of each gateway replica, keyed by its annotation on the Lease."""
    annotations = kube.within(install.NAMESPACE).get("Lease", LEASE)["metadata"].get("annotations", {})
    return {
        name: json.loads(value) for name, value in annotations.items() if name.startswith(_HEARTBEAT_PREFIX)
    }


def clear_lease(kube: Kube) -> None:
    """Remove every heartbeat from the Lease. One that a stopped gateway left would hold off idle stops."""
    with contextlib.suppress(NotFound):
        patch = {"metadata": {"annotations": dict.fromkeys(heartbeats(kube))}, "spec": {"renewTime": None}}
        kube.within(install.NAMESPACE).patch("Lease", LEASE, patch)


class _ForkedGateway(OperatorProcess):
    _popen = ForkedProcess  # type: ignore[assignment]


def local_gateway(
    cluster: Cluster, directory: Path, url: str, *flags: str, provider: Provider | None = None
) -> Gateway:
    """Return a gateway process for the port of `url`, not yet started. `flags` override the defaults."""
    command: list[str | Path] = [
        install.VDI,
        "gateway",
        f"--listen=127.0.0.1:{urlsplit(url).port}",
        f"--url={url}",
        f"--session-namespace={SESSION_NAMESPACE}",
    ]
    if provider:
        command = [
            "env",
            f"VDI_OIDC_CLIENT_SECRET={provider.client_secret}",
            *command,
            f"--oidc-issuer-url={provider.issuer}",
            f"--oidc-client-id={provider.client_id}",
            f"--oidc-ca-file={provider.authority}",
            "--oidc-username-claim=email",
            "--oidc-groups-claim=groups",
            "--oidc-post-logout-redirect",
        ]
    kubeconfig = write_kubeconfig(cluster, install.NAMESPACE, NAME, directory / "gateway.kubeconfig")
    # coverage.py does not measure a forked process, and a command that starts with `env` cannot be forked.
    kind = OperatorProcess if provider or COVERAGE_VARIABLE in os.environ else _ForkedGateway
    process = kind([*command, *flags], kubeconfig, directory / "gateway.log", _READY_TEXT)
    return Gateway(url, process, provider)


@contextlib.contextmanager
def deployed_gateway(
    cluster: Cluster, directory: Path, url: str, provider: Provider | None = None
) -> Iterator[Gateway]:
    """Yield the chart's gateway, not yet started.

    While the block lasts, a relay at the port of `url` takes the place of an Ingress. If the release does
    not use `provider` yet, it is upgraded to do so.
    """
    kube = Kube(cluster.kubeconfig).within(install.NAMESPACE)
    if provider and provider.issuer not in json.dumps(kube.get("Deployment", NAME)):
        # `prepare_sign_in` leaves this value out, because the charts of earlier releases refuse it.
        logout = "--set=gateway.oidc.postLogoutRedirect=true"
        install.apply_manifests(cluster, *prepare_sign_in(kube, provider), logout)
    deployment = OperatorDeployment(kube, NAME, directory / "gateway.log", _READY_TEXT)

    def dial() -> socket.socket:
        for pod in deployment.pods():
            if "podIP" in pod["status"] and "deletionTimestamp" not in pod["metadata"]:
                return cluster.dial(pod["status"]["podIP"], _POD_PORT)
        raise ConnectionRefusedError

    with relay.serving(socket.create_server(("127.0.0.1", urlsplit(url).port), backlog=128), dial):
        yield Gateway(url, deployment, provider)


def prepare_sign_in(kube: Kube, provider: Provider) -> list[str]:
    """Store the provider's client secret and CA, and return the Helm flags that make the gateway use them."""
    system = kube.within(install.NAMESPACE)
    contents: dict[str, Object] = {
        "Secret": {"stringData": {"secret": provider.client_secret}},
        "ConfigMap": {"data": {"ca.crt": provider.authority.read_text()}},
    }
    for kind, fields in contents.items():
        # A cluster that an earlier run kept still holds the credentials of that run's provider.
        if system.find(kind, _OIDC_OBJECTS):
            system.patch(kind, _OIDC_OBJECTS, fields)
        else:
            system.create(kind, _OIDC_OBJECTS, **fields)
    oidc = {
        "issuerUrl": provider.issuer,
        "clientId": provider.client_id,
        "clientSecret.name": _OIDC_OBJECTS,
        "clientSecret.key": "secret",
        "caConfigMap.name": _OIDC_OBJECTS,
        "caConfigMap.key": "ca.crt",
        "usernameClaim": "email",
        "groupsClaim": "groups",
    }
    return [
        f"--set=gateway.sessionNamespaces={{{SESSION_NAMESPACE}}}",
        *(f"--set-string=gateway.oidc.{name}={value}" for name, value in oidc.items()),
    ]
