"""Which desktops can be checkpointed, and which checkpoints can be restored."""

from vdi_operator.api.meta import Json
from vdi_operator.api.session import Session, SessionSpec
from vdi_operator.api.template import TemplateSpec
from vdi_operator.policy.allocation import allocate

# These Pod fields choose another runtime, or give the desktop state that lies outside its own container.
_INCOMPATIBLE_FIELDS = (
    "runtimeClassName",
    "hostNetwork",
    "hostPID",
    "hostIPC",
    "shareProcessNamespace",
    "resourceClaims",
)


def cannot_hibernate(session: SessionSpec, template: TemplateSpec) -> str | None:
    """Why a desktop started from this template could not hibernate, or None if it could."""
    if not template.hibernation.enabled:
        return "its template does not set hibernation.enabled"
    if not session.persistence.enabled:
        return "its home is temporary"
    return "it has a GPU" if allocate(session, template).gpus else None


def restore_problem(
    session: Session, template: TemplateSpec | None, *, home_is_gone: bool, pod_template: str | None = None
) -> str | None:
    """Says why the next start would not restore the session's checkpoint, or one that is taken of its Pod now.

    Mirrors `_mismatch` in session/hibernation/restore.py, except for the keys, which only the operator sees.
    """
    spec, checkpoint = session.spec, session.status.checkpoint
    if (checkpoint.template if checkpoint else pod_template) not in (None, spec.template):
        cause = "Its template has changed"
    elif home_is_gone:
        cause = "Its home has been deleted"
    elif template and cannot_hibernate(spec, template):
        cause = "Its settings no longer allow hibernation"
    else:
        return None
    return f"{cause}, so its next start does not bring back its open windows or unsaved work."


def field_that_prevents_checkpoints(overlay: Json) -> str | None:
    """Names the first field in a podTemplate's spec with which the Pod cannot be checkpointed."""
    found = [field for field in _INCOMPATIBLE_FIELDS if overlay.get(field)]
    found += ["hostUsers"] if overlay.get("hostUsers") is False else []
    containers = overlay.get("containers")
    for container in containers if isinstance(containers, list) else ():
        # An extended resource, whose name has a slash, is a device such as a GPU.
        found += [name for name in _within(container, "resources", "limits") if "/" in name]
    return found[0] if found else None


def _within(value: object, *path: str) -> Json:
    """Returns the map at `path`, or an empty one. A podTemplate is not validated here, and may have any shape."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}
