"""The PersistentVolumeClaim that holds a home."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

from vdi_operator.api.fields import amount
from vdi_operator.api.meta import Json, Meta
from vdi_operator.api.names import LAST_USED, SESSION_ANNOTATION, UNUSED_SINCE, USER_ANNOTATION
from vdi_operator.api.session import Session
from vdi_operator.api.template import TemplateSpec
from vdi_operator.policy.allocation import home_size
from vdi_operator.policy.homes import HomeFate, home_fate
from vdi_operator.workload.child import child_metadata, lasting_labels


@dataclass(frozen=True, slots=True)
class Pvc:
    meta: Meta
    phase: str
    size: str
    """The size that its spec requests."""
    capacity: str | None
    """The size that its volume has, once it is bound."""
    storage_class: str | None
    resizing: bool
    """True while the CSI driver is being asked to grow the volume."""
    resize_error: str | None
    """What the CSI driver said when it could not grow the volume."""

    @classmethod
    def read(cls, body: Mapping[str, Any]) -> Self:
        status = body.get("status", {})
        conditions = {one["type"]: one for one in status.get("conditions", ()) if one.get("status") == "True"}
        failed = conditions.get("ControllerResizeError") or conditions.get("NodeResizeError") or {}
        state = status.get("allocatedResourceStatuses", {}).get("storage", "")
        return cls(
            Meta.read(body),
            phase=status.get("phase", "Pending"),
            size=body["spec"]["resources"]["requests"]["storage"],
            capacity=status.get("capacity", {}).get("storage"),
            storage_class=body["spec"].get("storageClassName"),
            resizing="Resizing" in conditions,
            resize_error=failed.get("message")
            or (state if state.endswith(("Infeasible", "Failed")) else None),
        )

    @property
    def is_growing(self) -> bool:
        """True if the volume is smaller than the PVC requests."""
        return self.capacity not in (None, self.size) and amount(self.capacity or "0") < amount(self.size)

    @property
    def last_used(self) -> datetime | None:
        """When a desktop that had this home last stopped. None if that is not recorded, or not as a time."""
        return self._time_in(LAST_USED)

    @property
    def unused_since(self) -> datetime | None:
        """When the session that last had this home last showed a sign of use, or a later time if that was missed."""
        return self._time_in(UNUSED_SINCE)

    def _time_in(self, annotation: str) -> datetime | None:
        try:
            time = datetime.fromisoformat(self.meta.annotations.get(annotation, ""))
            return time.astimezone(UTC) if time.tzinfo else None
        except (ValueError, OverflowError):
            return None

    def is_home_of(self, session: Session) -> bool:
        """True if the PVC's annotations name this session and its user. No other session may mount it."""
        recorded = self.meta.annotations
        return (
            recorded.get(SESSION_ANNOTATION) == session.meta.name
            and recorded.get(USER_ANNOTATION) == session.spec.user
        )


def build_pvc(session: Session, template: TemplateSpec) -> Json:
    metadata = child_metadata(session) | {
        "labels": lasting_labels(session),
        "annotations": {SESSION_ANNOTATION: session.meta.name, USER_ANNOTATION: session.spec.user},
    }
    if home_fate(session.spec) is HomeFate.KEPT:
        # Without an owner, the garbage collector leaves the PVC when the session is deleted.
        del metadata["ownerReferences"]
    spec: Json = {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": home_size(session.spec, template)}},
    }
    if template.persistence.storage_class_name is not None:
        spec["storageClassName"] = template.persistence.storage_class_name
    return {"metadata": metadata, "spec": spec}
