"""What a namespace holds, in a form that is equal for two namespaces in which the same thing happened."""

import json
import re

from vdi_testkit.kube import Kube, Object
from vdi_testkit.vdi.sessions import CHILD_KINDS

_RANDOM_PARTS = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<=vdi-pool-)[a-z0-9-]+|(?<=-)[0-9a-f]{12}\b"
)
_STATUS_FIELDS = ("phase", "reason", "podName", "serviceName", "claimName", "stoppedBy", "readyReplicas")


def outcome(kube: Kube, *more_kinds: str) -> list[Object]:
    """The sessions, pools and children in the client's namespace, without UIDs and generated names.

    The namespace's name is masked wherever it appears, and so is a template that has the same name.
    """
    kinds = ("VDISession", "VDIPool", *CHILD_KINDS, *more_kinds)
    found = [_comparable(obj) for kind in kinds for obj in kube.list(kind)]
    texts = (json.dumps(obj, sort_keys=True).replace(kube.namespace or "", "*") for obj in found)
    return [json.loads(text) for text in sorted(_RANDOM_PARTS.sub("*", text) for text in texts)]


def _comparable(obj: Object) -> Object:
    metadata, status = obj["metadata"], obj.get("status", {})
    return {
        "kind": obj["kind"],
        "name": metadata["name"],
        "labels": metadata.get("labels"),
        "owners": sorted(owner["kind"] for owner in metadata.get("ownerReferences", [])),
        "deleting": "deletionTimestamp" in metadata,
        "spec": obj.get("spec"),
        "status": {field: status.get(field) for field in _STATUS_FIELDS},
        "conditions": sorted((one["type"], one["status"]) for one in status.get("conditions", [])),
    }
