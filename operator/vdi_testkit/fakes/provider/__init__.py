"""A real OpenID provider on loopback: the certified `oidc-provider`, on Node.js from conda-forge."""

import json
import os
import secrets
from pathlib import Path
from urllib.parse import urljoin

from vdi_testkit.clusters.pki import Authority
from vdi_testkit.npm import NODE, install_project
from vdi_testkit.operators import OperatorProcess

_SOURCES = [Path(__file__).with_name(name) for name in ("package.json", "package-lock.json", "server.js")]


class Provider(OperatorProcess):
    """The provider's process. It listens on `port`, and its issuer URL uses `host`, which Pods can reach."""

    client_id = "vdi-gateway"

    def __init__(self, directory: Path, host: str, port: int, redirect_uri: str) -> None:
        self.issuer = f"https://{host}:{port}"
        self.redirect_uri = redirect_uri
        self.client_secret = secrets.token_urlsafe()
        self.chromium_flags = [f"--host-resolver-rules=MAP {host} 127.0.0.1"]
        identity = Authority(directory / "pki").issue("provider", hosts=sorted({host, "127.0.0.1"}))
        self.authority = identity.authority
        settings = {
            "issuer": self.issuer,
            "port": port,
            "certificate": str(identity.certificate),
            "key": str(identity.key),
            "client": {
                "client_id": self.client_id,
                "client_secret": self.client_secret,
                "redirect_uris": [redirect_uri],
                "post_logout_redirect_uris": [urljoin(redirect_uri, "/")],
            },
        }
        server = install_project("provider", _SOURCES) / "server.js"
        command: list[str | Path] = [NODE.program("node"), server, json.dumps(settings)]
        super().__init__(command, Path(os.devnull), directory / "provider.log", ready_text="Serving")
