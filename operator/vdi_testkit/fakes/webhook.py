"""A real admission webhook on loopback, whose answers a test dictates."""

import base64
import contextlib
import json
import socket
import ssl
import tempfile
import threading
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Self

from vdi_testkit.clusters.pki import Authority
from vdi_testkit.kube import ApiError, Kube, Object
from vdi_testkit.waiting import eventually

CONFINED = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}
"""The securityContext with which a container passes the `restricted` level."""


class Webhook:
    """A mutating webhook for every Pod that is created or deleted in `kube`'s namespace.

    It is registered while its `with` block lasts, and needs Feature.HOST_NETWORK.
    """

    def __init__(self, kube: Kube) -> None:
        self.answer: Object | None = {"allowed": True}
        """The fields of an AdmissionResponse, or None to fail with HTTP 500."""
        self.requests: list[Object] = []
        self._kube = kube

    def mutate(self, json_patch: list[Object]) -> None:
        patch = base64.b64encode(json.dumps(json_patch).encode()).decode()
        self.answer = {"allowed": True, "patchType": "JSONPatch", "patch": patch}

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as undo:
            authority = Authority(Path(undo.enter_context(tempfile.TemporaryDirectory())) / "pki")
            server = undo.enter_context(self._server(authority))
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
            undo.callback(server.shutdown)
            name = self._register(server.server_port, authority)
            undo.callback(self._kube.delete, "MutatingWebhookConfiguration", name)
            eventually(
                lambda: refusal_of_a_pod(self._kube),
                lambda _: self.requests,
                what="the API server to call the webhook",
            )
            self.requests.clear()
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def _server(self, authority: Authority) -> ThreadingHTTPServer:
        webhook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                request = review.pop("request")
                webhook.requests.append(request)
                if (answer := webhook.answer) is None:
                    self.send_error(HTTPStatus.INTERNAL_SERVER_ERROR)
                    return
                body = json.dumps(review | {"response": {"uid": request["uid"], **answer}}).encode()
                self.send_response(HTTPStatus.OK)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        identity = authority.issue("webhook", hosts=["127.0.0.1"])
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(identity.certificate, identity.key)
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        return server

    def _register(self, port: int, authority: Authority) -> str:
        name = f"webhook-{port}"
        pods = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
        webhook = {
            "name": "pods.example.com",
            "clientConfig": {
                "url": f"https://127.0.0.1:{port}",
                "caBundle": base64.b64encode(authority.certificate.read_bytes()).decode(),
            },
            "rules": [pods | {"operations": ["CREATE", "DELETE"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self._kube.namespace}},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }
        self._kube.create("MutatingWebhookConfiguration", name, webhooks=[webhook])
        return name


@contextlib.contextmanager
def mute_webhook(kube: Kube, seconds: int) -> Iterator[None]:
    """Makes the creation of each Pod in `kube`'s namespace hang for that long, and then fail."""
    with socket.create_server(("127.0.0.1", 0)) as mute:
        pods = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}
        webhook = {
            "name": "mute.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{mute.getsockname()[1]}"},
            "rules": [pods],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": kube.namespace}},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": seconds,
        }
        name = f"mute-{kube.namespace}"
        kube.create("ValidatingWebhookConfiguration", name, webhooks=[webhook])
        try:
            yield
        finally:
            kube.delete("ValidatingWebhookConfiguration", name)


def refusal_of_a_pod(kube: Kube) -> str | None:
    """The message with which admission now rejects a harmless Pod, or None if it admits the Pod.

    A new admission policy takes a moment to apply, so tests poll this to wait for it.
    """
    container = {"name": "probe", "image": "probe", "securityContext": CONFINED}
    try:
        kube.create("Pod", "probe", dry_run=True, spec={"containers": [container]})
    except ApiError as error:
        return error.message
    return None
