"""An operator that makes a ConfigMap for each Greeting."""

from typing import Any

import kopf
import pykube


@kopf.on.startup()
def configure(settings: kopf.OperatorSettings, **_: Any) -> None:
    settings.scanning.disabled = True
    settings.posting.enabled = False


@kopf.on.create("example.com", "v1", "greetings", backoff=0.2)
def greet(spec: kopf.Spec, **_: Any) -> None:
    child: dict[str, Any] = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "data": {"text": f"Hello, {spec['whom']}"},
    }
    kopf.adopt(child, strict=True)
    child["metadata"]["ownerReferences"][0]["blockOwnerDeletion"] = False
    pykube.ConfigMap(pykube.HTTPClient(pykube.KubeConfig.from_env()), child).create()
