"""The NetworkPolicy that lets only the gateway in, and limits where a desktop may go."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from vdi_operator.api.borrowed import EgressRule
from vdi_operator.api.meta import Json, Meta
from vdi_operator.api.names import GATEWAY_LABELS
from vdi_operator.api.session import Session
from vdi_operator.api.template import TemplateSpec
from vdi_operator.policy.per_template import once_per_template
from vdi_operator.workload.child import pod_selector
from vdi_operator.workload.fingerprint import fingerprint

# DNS is allowed to any address, because clusters put their resolvers in different places, and a node-local one is
# not a Pod that a selector could match. A policy sees the port of the resolver's Pod, which is 5353 on OpenShift.
_DNS = {"ports": [{"protocol": protocol, "port": port} for port in (53, 5353) for protocol in ("UDP", "TCP")]}


class Rules(NamedTuple):
    """Fingerprints of the two halves of a policy's spec."""

    ingress: str
    egress: str

    @classmethod
    def of(cls, spec: Mapping[str, Any]) -> Self:
        return cls(_ingress_fingerprint(spec), _egress_fingerprint(spec))


@dataclass(frozen=True, slots=True)
class NetworkPolicy:
    meta: Meta
    rules: Rules
    restricts_egress: bool
    finalizers: tuple[str, ...]

    @classmethod
    def read(cls, body: Mapping[str, Any]) -> Self:
        spec, finalizers = body["spec"], tuple(body["metadata"].get("finalizers", ()))
        return cls(Meta.read(body), Rules.of(spec), "egress" in spec, finalizers)


def _ingress_fingerprint(spec: Mapping[str, Any]) -> str:
    return fingerprint([spec.get("podSelector"), spec.get("ingress"), "Ingress" in spec["policyTypes"]])


def _egress_fingerprint(spec: Mapping[str, Any]) -> str:
    is_open = "egress" not in spec and "Egress" not in spec["policyTypes"]
    return "" if is_open else fingerprint([spec.get("egress"), "Egress" in spec["policyTypes"]])


def build_policy_spec(
    session: Session, ports: Iterable[str], template: TemplateSpec | None, gateway_namespace: str
) -> tuple[Json, Rules]:
    """Builds the spec exactly as the API server stores it, so that its fingerprints match the live policy's.

    Without a template, the spec allows no egress but DNS.
    """
    gateway = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": gateway_namespace}},
        "podSelector": {"matchLabels": GATEWAY_LABELS},
    }
    egress, egress_fingerprint = _egress_of(template) if template else _build_egress(())
    spec = egress | {
        "podSelector": {"matchLabels": pod_selector(session)},
        "ingress": [{"from": [gateway], "ports": [{"protocol": "TCP", "port": name} for name in ports]}],
    }
    return spec, Rules(_ingress_fingerprint(spec), egress_fingerprint)


@once_per_template
def _egress_of(template: TemplateSpec) -> tuple[Json, str]:
    return _build_egress(template.network.egress)


def _build_egress(rules: Sequence[EgressRule] | None) -> tuple[Json, str]:
    half: Json = {"policyTypes": ["Ingress"]}
    if rules is not None:
        half["policyTypes"].append("Egress")
        half["egress"] = [_DNS, *(_without_empty_fields(rule.to_json()) for rule in rules)]
    return half, _egress_fingerprint(half)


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
