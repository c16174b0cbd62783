"""Builds the desktop's Pod.

Each Pod carries a digest of what was built, in its `build` annotation. The operator finds an outdated desktop by
comparing that digest with the one that it would build now. It never compares the live Pod, which a webhook or a
LimitRange may have changed. So anything added to the Pod here marks every running desktop as outdated after an
upgrade, unless it is added only for templates that ask for it. `tests/unit/test_pod_digest.py` guards that.
"""

from typing import NamedTuple

from vdi_operator.api.meta import Json
from vdi_operator.api.names import (
    AGENT_TOKEN_VARIABLE,
    BUILD_ANNOTATION,
    CONNECTION_ANNOTATION,
    DESKTOP_CONTAINER,
    DISPLAY_PORT,
    DO_NOT_DISRUPT,
    GPUS_ANNOTATION,
    HOME_VOLUME,
    KEY_ANNOTATION,
    PASSWORD_ENTRY,
    RUNTIME_CLASS,
    TEMPLATE_LABEL,
    USER_ANNOTATION,
    host_name,
)
from vdi_operator.api.resources import GROUP
from vdi_operator.api.session import Session, SessionSpec
from vdi_operator.api.template import (
    AuthType,
    Clipboard,
    Protocol,
    TemplateSpec,
)
from vdi_operator.policy.allocation import allocate, home_size
from vdi_operator.policy.hibernation import cannot_hibernate
from vdi_operator.policy.per_template import connection_of, once_per_template
from vdi_operator.workload.child import child_labels, child_metadata
from vdi_operator.workload.fingerprint import fingerprint
from vdi_operator.workload.overlay import lay_over, with_corrections

_DESKTOP_UID = 1000


class _FromTemplate(NamedTuple):
    """The parts of a Pod that are the same for every session."""

    overlay: Json
    variables: list[Json]
    connection: str


@once_per_template
def _from_template(template: TemplateSpec) -> _FromTemplate:
    return _FromTemplate(
        overlay=template.pod_template.to_json() if template.pod_template else {},
        variables=[variable.to_json() for variable in template.env or ()],
        connection=template.connection.model_dump_json(exclude_none=True),
    )


def build_pod(session: Session, template: TemplateSpec) -> Json:
    """Builds a session's Pod. `with_password_key` adds the key's id later, so a rotation changes no digest."""
    metadata = child_metadata(session) | {
        "labels": pod_labels(session, session.spec.template),
        "annotations": {USER_ANNOTATION: session.spec.user},
    }
    pod = assemble_pod(session.spec, template, metadata, host_name(session.meta.name))
    pod["metadata"]["annotations"] = DO_NOT_DISRUPT | pod["metadata"]["annotations"]
    return pod


def assemble_pod(
    session: SessionSpec, template: TemplateSpec, metadata: Json, host: str, build: str | None = None
) -> Json:
    """Builds the Pod of a session or a pool. It refers to the Secret and the PVC that have the Pod's own name.

    `build` is the digest to record, if not that of this very Pod.
    """
    overlay, _, recorded = _from_template(template)
    overlay_metadata = overlay.get("metadata", {})
    spec = lay_over(_pod_spec(session, template, metadata["name"], host), overlay.get("spec", {}))
    own_annotations = {
        BUILD_ANNOTATION: build or fingerprint([session.template, overlay_metadata, spec, recorded]),
        CONNECTION_ANNOTATION: recorded,
    }
    if gpus := allocate(session, template).gpus:
        own_annotations[GPUS_ANNOTATION] = str(gpus)
    # Nothing below is part of the digest.
    defaults = {"kubectl.kubernetes.io/default-container": DESKTOP_CONTAINER}
    if template.display.protocol is Protocol.VNC:
        # A VNC server speaks first, and Linkerd would wait 10 s for the client to reveal the protocol.
        defaults["config.linkerd.io/opaque-ports"] = str(template.display.port)
    labels, annotations = (
        _without_own_keys(overlay_metadata.get(name, {})) for name in ("labels", "annotations")
    )
    merged = {
        "labels": labels | metadata.get("labels", {}),
        "annotations": defaults | annotations | metadata.get("annotations", {}) | own_annotations,
    }
    return {"metadata": metadata | merged, "spec": with_corrections(spec)}


def _without_own_keys(entries: dict[str, str]) -> dict[str, str]:
    """The operator reads its own labels and annotations back from the Pod, so a podTemplate may not set them."""
    return {key: value for key, value in entries.items() if not key.startswith(f"{GROUP}/")}


def warm_digest(session: SessionSpec, template: TemplateSpec) -> str:
    """The digest of the Pod with its names left out. A session can adopt a warm Pod only if theirs are equal."""
    build: str = assemble_pod(session, template, {"name": ""}, "")["metadata"]["annotations"][
        BUILD_ANNOTATION
    ]
    return build


def with_password_key(pod: Json, key: str) -> Json:
    """Records on the Pod the id of the key from which its password is derived."""
    metadata = pod["metadata"]
    return pod | {"metadata": metadata | {"annotations": metadata["annotations"] | {KEY_ANNOTATION: key}}}


def pod_labels(session: Session, template_name: str) -> dict[str, str]:
    return child_labels(session) | {TEMPLATE_LABEL: template_name}


def _pod_spec(session: SessionSpec, template: TemplateSpec, name: str, host: str) -> Json:
    if session.persistence.enabled:
        home: Json = {"persistentVolumeClaim": {"claimName": name}}
    else:
        home = {"emptyDir": {"sizeLimit": home_size(session, template)}}
    return {
        **({} if cannot_hibernate(session, template) else {"runtimeClassName": RUNTIME_CLASS}),
        "hostname": host,
        "restartPolicy": "OnFailure",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": {
            **_identity(template),
            "fsGroupChangePolicy": "OnRootMismatch",  # "Always" would walk the whole home at every start.
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [_container(session, template, name)],
        "volumes": [
            {"name": HOME_VOLUME, **home},
            {"name": "tmp", "emptyDir": {}},
            {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": template.resources.shm_size}},
        ],
    }


def _identity(template: TemplateSpec) -> Json:
    if template.run_as_root:
        return {"runAsUser": 0, "fsGroup": _DESKTOP_UID}
    if template.platform_assigns_ids:
        return {"runAsNonRoot": True}
    return {"runAsNonRoot": True} | dict.fromkeys(("runAsUser", "runAsGroup", "fsGroup"), _DESKTOP_UID)


def _container(session: SessionSpec, template: TemplateSpec, name: str) -> Json:
    container = {
        "name": DESKTOP_CONTAINER,
        "image": template.image,
        "ports": [
            {"name": name, "containerPort": port} for name, port in connection_of(template).ports.items()
        ],
        "env": _environment(session, template, name),
        "resources": _resources(session, template),
        # The probe allows a whole day, because lifecycle.startTimeout reports a slow start and kills nothing.
        "startupProbe": {"tcpSocket": {"port": DISPLAY_PORT}, "periodSeconds": 1, "failureThreshold": 86400},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [
            {"name": HOME_VOLUME, "mountPath": template.persistence.mount_path},
            {"name": "tmp", "mountPath": "/tmp"},
            {"name": "shm", "mountPath": "/dev/shm"},
        ],
    }
    if not template.run_as_root:
        container["securityContext"] = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    return container


def _environment(session: SessionSpec, template: TemplateSpec, name: str) -> list[Json]:
    variables: list[Json] = [{"name": "HOME", "value": template.persistence.mount_path}]
    variables += _from_template(template).variables
    if session.time_zone:
        variables.append({"name": "TZ", "value": session.time_zone})
    if template.clipboard is not Clipboard.BOTH:
        variables.append({"name": "VDI_CLIPBOARD", "value": template.clipboard.value})
    source = {"secretKeyRef": {"name": name, "key": PASSWORD_ENTRY}}
    if template.agent.enabled:
        variables.append({"name": "VDI_AGENT_PORT", "value": str(template.agent.port)})
        variables.append({"name": AGENT_TOKEN_VARIABLE, "valueFrom": source})
    if template.display.auth.type is not AuthType.NONE:
        # The password comes first, so that the template's own variables can refer to it as $(NAME).
        variables.insert(0, {"name": template.display.auth.secret_env, "valueFrom": source})
    return list({variable["name"]: variable for variable in variables}.values())


def _resources(session: SessionSpec, template: TemplateSpec) -> Json:
    allocation = allocate(session, template)
    limits = {"cpu": f"{allocation.millicores}m", "memory": _bytes(allocation.memory_bytes)}
    if allocation.gpus:
        limits[template.resources.gpu_resource_name] = str(allocation.gpus)
    return {"limits": limits, "requests": limits | {"cpu": f"{allocation.requested_millicores}m"}}


def _bytes(count: int) -> str:
    # The API server shortens 4096Mi to 4Gi and 4000000000 to 4G, but never changes between the two systems.
    return f"{count >> 20}Mi" if count % 2**20 == 0 else str(count)
