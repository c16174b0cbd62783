"""Waiting until the API server's admission plugins know every CRD.

They share a copy of discovery that is renewed only every 30 s. It lacks any CRD that was added since, and after a
restart it can lack all of them. Until it is renewed, OwnerReferencesPermissionEnforcement refuses every object that
names a custom resource as its owner with `blockOwnerDeletion`.
"""

import json
import subprocess
import uuid

from vdi_testkit.clusters.api import Object
from vdi_testkit.clusters.base import Cluster
from vdi_testkit.waiting import eventually

# The plugin skips its lookup for an administrator. Every cluster lets this account create ConfigMaps.
_ORDINARY_USER = "system:serviceaccount:kube-system:root-ca-cert-publisher"
_UNKNOWN_KIND = "cannot find RESTMapping"


def wait_for_discovery(cluster: Cluster) -> None:
    """Make a dry run of one child for each CRD, until none is refused for its owner's kind."""
    # A kubectl cache that is filled this early could lack the CRDs too, so the tests' kubectl does not share it.
    cache = cluster.kubeconfig.parent / "admission-cache"
    kubectl = [str(cluster.kubectl), f"--kubeconfig={cluster.kubeconfig}", f"--cache-dir={cache}"]
    listing = subprocess.check_output(
        [*kubectl, "get", "--raw=/apis/apiextensions.k8s.io/v1/customresourcedefinitions"], timeout=90
    )
    children = [
        _child_of(crd, version["name"])
        for crd in json.loads(listing)["items"]
        if _is_established(crd)
        for version in crd["spec"]["versions"]
        if version["served"]
    ]

    def unknown_kinds() -> list[str]:
        flags = [f"--as={_ORDINARY_USER}", "--dry-run=server", "--validate=false", "--filename=-"]
        refusals = subprocess.run(
            [*kubectl, "create", *flags],
            input=json.dumps({"apiVersion": "v1", "kind": "List", "items": children}),
            capture_output=True,
            encoding="utf-8",
            timeout=90,
        ).stderr
        return [refusal for refusal in refusals.splitlines() if _UNKNOWN_KIND in refusal]

    if children:
        eventually(unknown_kinds, lambda left: not left, what="admission to know every CRD", timeout=90)


def _is_established(crd: Object) -> bool:
    conditions = crd["status"].get("conditions") or []
    holding = {condition["type"] for condition in conditions if condition["status"] == "True"}
    return "Established" in holding and "Terminating" not in holding


def _child_of(crd: Object, version: str) -> Object:
    owner = {
        "apiVersion": f"{crd['spec']['group']}/{version}",
        "kind": crd["spec"]["names"]["kind"],
        "name": "absent",
        "uid": str(uuid.uuid4()),
        "blockOwnerDeletion": True,
    }
    metadata = {"namespace": "default", "name": "vdi-testkit-probe", "ownerReferences": [owner]}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
