"""What the hibernation agents have found on their nodes."""

from typing import Literal

from vdi_operator.api.meta import Json, Meta
from vdi_operator.api.names import NODE_FAULT_ANNOTATION, PROVEN, PROVEN_LABEL, STORE_LABEL


def judge_nodes(bodies: list[Json]) -> tuple[Literal["ok", "warning", "failed"], str]:
    nodes = [Meta.read(body) for body in bodies]
    proven = [node for node in nodes if node.labels.get(PROVEN_LABEL) == PROVEN]
    stores = {node.labels.get(STORE_LABEL) for node in proven}
    faults = [
        f' On node "{node.name}", {node.annotations[NODE_FAULT_ANNOTATION]}.'
        for node in nodes
        if NODE_FAULT_ANNOTATION in node.annotations
    ]
    trouble = "".join(faults[:1]) + (f" {len(faults) - 1} more have faults." if faults[1:] else "")
    if not proven:
        return "failed", "No node can hibernate desktops." + (trouble or " Check that the agent's Pods run.")
    where = "one store" if len(stores) == 1 else f"{len(stores)} stores"
    return (
        "warning" if faults else "ok",
        f"Proven nodes: {len(proven)} of {len(nodes)}, with {where}.{trouble}",
    )
