"""The headless Service that gives a desktop a stable name."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from vdi_operator.api.meta import Json, Meta
from vdi_operator.api.session import Session
from vdi_operator.workload.child import child_metadata, pod_selector
from vdi_operator.workload.fingerprint import fingerprint

APP_PROTOCOL = "tcp"
"""Keeps Istio from guessing the protocol by the client's first bytes. With VNC, the server speaks first."""


@dataclass(frozen=True, slots=True)
class Service:
    meta: Meta
    fingerprint: str
    declares_protocol: bool

    @classmethod
    def read(cls, body: Mapping[str, Any]) -> Self:
        declared = all("appProtocol" in port for port in body["spec"].get("ports", ()))
        return cls(Meta.read(body), service_fingerprint(body), declared)


def service_fingerprint(body: Mapping[str, Any]) -> str:
    """Covers only the fields that decide where traffic goes, because the API server fills in many others."""
    spec = body["spec"]
    ports = [[port.get(field) for field in ("name", "port", "targetPort")] for port in spec.get("ports", ())]
    return fingerprint(
        [ports, *(spec.get(field) for field in ("type", "clusterIP", "externalIPs", "selector"))]
    )


def build_service(session: Session, ports: Mapping[str, int]) -> Json:
    return {
        "metadata": child_metadata(session),
        "spec": {
            "type": "ClusterIP",
            "clusterIP": "None",
            "selector": pod_selector(session),
            "ports": [
                {
                    "name": name,
                    "protocol": "TCP",
                    "appProtocol": APP_PROTOCOL,
                    "port": port,
                    "targetPort": name,
                }
                for name, port in ports.items()
            ],
        },
    }
