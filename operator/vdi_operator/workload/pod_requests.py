"""What a live Pod reserves on its node, which is what a cluster's cost follows."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from vdi_operator.api.fields import amount


def requested(spec: Mapping[str, Any], resource: str) -> int:
    """The Pod's request in thousandths of a core or of a byte, by the scheduler's rule.

    Sidecars run beside the containers. Any other init container runs alone, beside only the sidecars before it.
    """
    running = peak = 0
    for container in spec.get("initContainers", ()):
        own = _request_of(container, resource)
        peak = max(peak, running + own)
        running += own if container.get("restartPolicy") == "Always" else 0
    running += sum(_request_of(container, resource) for container in spec["containers"])
    return (_request_of(spec, resource) or max(running, peak)) + _thousandths(
        spec.get("overhead", {}).get(resource)
    )


def _request_of(holder: Mapping[str, Any], resource: str) -> int:
    return _thousandths(holder.get("resources", {}).get("requests", {}).get(resource))


@lru_cache(maxsize=1024)
def _thousandths(quantity: str | None) -> int:
    return int(amount(quantity) * 1000) if quantity else 0
