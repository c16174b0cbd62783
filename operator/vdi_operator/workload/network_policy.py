"""The NetworkPolicy that lets only the gateway in, and limits where a desktop may go."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from vdi_operator.api.borrowed import EgressRule
from vdi_operator.api.meta import Json, Meta
from vdi_operator.api.names import GATEWAY_LABELS
from vdi_operator.api.session import Session
from vdi_operator.workload.child import pod_selector
from vdi_operator.workload.fingerprint import fingerprint

# DNS is allowed to any address, because clusters put their resolvers in different places, and a node-local one is
# not a Pod that a selector could match. A policy sees the port of the resolver's Pod, which is 5353 on OpenShift.
_DNS = {"ports": [{"protocol": protocol, "port": port} for port in (53, 5353) for protocol in ("UDP", "TCP")]}


@dataclass(frozen=True, slots=True)
class NetworkPolicy:
    meta: Meta
    fingerprint: str
    ingress_fingerprint: str
    restricts_egress: bool
    finalizers: tuple[str, ...]

    @classmethod
    def read(cls, body: Mapping[str, Any]) -> Self:
        spec, finalizers = body["spec"], tuple(body["metadata"].get("finalizers", ()))
        return cls(
            Meta.read(body), fingerprint(spec), ingress_fingerprint(spec), "egress" in spec, finalizers
        )


def ingress_fingerprint(spec: Mapping[str, Any]) -> str:
    return fingerprint([spec.get("podSelector"), spec.get("ingress"), "Ingress" in spec["policyTypes"]])


def build_policy_spec(
    session: Session, ports: Iterable[str], egress: Sequence[EgressRule] | None, gateway_namespace: str
) -> Json:
    """Builds the spec exactly as the API server stores it, so that its fingerprint matches the live policy's."""
    gateway = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": gateway_namespace}},
        "podSelector": {"matchLabels": GATEWAY_LABELS},
    }
    spec: Json = {
        "podSelector": {"matchLabels": pod_selector(session)},
        "policyTypes": ["Ingress"],
        "ingress": [{"from": [gateway], "ports": [{"protocol": "TCP", "port": name} for name in ports]}],
    }
    if egress is not None:
        spec["policyTypes"].append("Egress")
        spec["egress"] = [_DNS, *(_without_empty_fields(rule.to_json()) for rule in egress)]
    return spec


def _without_empty_fields(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_empty_fields(item) for item in value]
    if isinstance(value, dict):
        # The API server drops empty lists and empty matchLabels. It keeps an empty selector, which selects all.
        return {
            name: _without_empty_fields(item)
            for name, item in value.items()
            if item != [] and (name, item) != ("matchLabels", {})
        }
    return value
