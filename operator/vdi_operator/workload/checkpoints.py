"""The protocol between the operator and a node's hibernation agent, which is annotations on the desktop's Pod.

To hibernate a desktop, the operator writes a `CheckpointRequest`, and the agent answers with a `CheckpointReport`.
To restore one, the operator creates a Pod that names the checkpoint, and the agent says how that went in a
`StartReport`. The operator knows nothing else about how a checkpoint is taken or restored.
"""

from dataclasses import dataclass
from typing import Literal, Self, TypeVar

from pydantic import Field, ValidationError

from vdi_operator.api.fields import Model, Time
from vdi_operator.api.meta import Json, Key, Meta
from vdi_operator.api.names import (
    CHECKPOINT_REPORT_ANNOTATION,
    CHECKPOINT_REQUEST_ANNOTATION,
    DESKTOP_CONTAINER,
    RESTORES_ANNOTATION,
    START_REPORT_ANNOTATION,
    STORE_LABEL,
    digest,
)
from vdi_operator.api.status import Checkpoint
from vdi_operator.api.template import Agent, TemplateSpec

M = TypeVar("M", bound=Model)


class CheckpointRequest(Model):
    """Asks the node for a checkpoint. Removing the request asks it to drop the checkpoint and thaw the desktop."""

    time: Time
    seal: str = Field(max_length=64, description="The hash of the token that a restore will have to present.")


class CheckpointReport(Model):
    """The node's answer to a request. While it has neither a store nor a fault, the checkpoint is in progress."""

    request: Time
    """The time in the request that this report answers."""
    time: Time | None = None
    store: str | None = Field(None, pattern="^[0-9a-f]{16}$")
    size: int = Field(0, ge=0, lt=2**63)
    fault: str | None = None

    @property
    def is_final(self) -> bool:
        return self.store is not None or self.fault is not None


class StartReport(Model):
    """Whether a Pod's programs were restored from the checkpoint and, if they were not, why."""

    reason: Literal[
        "Restored", "CheckpointMissing", "CheckpointDamaged", "CheckpointMismatch", "RestoreFailed"
    ]
    fault: str = ""


@dataclass(frozen=True, slots=True)
class CheckpointAnnotations:
    """The hibernation annotations of one Pod. An annotation that cannot be parsed counts as absent."""

    request: CheckpointRequest | None
    report: CheckpointReport | None
    """The report on the current request. A report on an earlier request is left out."""
    thawing: bool
    """True if the request was withdrawn and the node has not removed its report, so the desktop may be frozen."""
    restores: str | None
    """The UID of the Pod whose checkpoint this one is to restore."""
    start: StartReport | None

    @classmethod
    def on(cls, pod: Meta) -> Self:
        request = _read(CheckpointRequest, pod, CHECKPOINT_REQUEST_ANNOTATION)
        report = _read(CheckpointReport, pod, CHECKPOINT_REPORT_ANNOTATION)
        return cls(
            request,
            report if request and report and report.request == request.time else None,
            report is not None and request is None,
            pod.annotations.get(RESTORES_ANNOTATION),
            _read(StartReport, pod, START_REPORT_ANNOTATION),
        )


def checkpoint_name(session: Key, session_uid: str, pod_uid: str) -> str:
    return "_".join([*session, session_uid, pod_uid])


def token_hash(token: str) -> str:
    return digest(token, 64)


def as_checkpointed(template: TemplateSpec, checkpoint: Checkpoint) -> TemplateSpec:
    """The template to build a restoring Pod from, with the image and the agent that the checkpoint was taken with.

    An upgrade of the chart changes both, and a node would then start the desktop cold. The Pod's digest shows that
    the template has changed since.
    """
    agent = Agent(enabled=True, port=checkpoint.agent_port) if checkpoint.agent_port else Agent()
    template = template.model_copy(update={"agent": agent})
    if checkpoint.image is None or template.image in (checkpoint.image, checkpoint.image.partition("@")[0]):
        return template
    return template.model_copy(update={"image": checkpoint.image})


def restoring(pod: Json, session: Meta, checkpoint: Checkpoint, token: str) -> Json:
    """Makes a built Pod restore the checkpoint, with the image that it was taken of and on a node that has it.

    The token goes into an environment variable and into no annotation, because annotations get copied.
    """
    name = checkpoint_name(session.key, session.uid, checkpoint.pod_uid)
    variable = {"name": "VDI_RESTORE", "value": f"{name}:{token}"}
    image = {"image": checkpoint.image} if checkpoint.image else {}
    containers = [
        one | image | {"env": [*one.get("env", ()), variable]}
        if one.get("name") == DESKTOP_CONTAINER
        else one
        for one in pod["spec"]["containers"]
    ]
    selector = pod["spec"].get("nodeSelector", {}) | {STORE_LABEL: checkpoint.store}
    spec = pod["spec"] | {"containers": containers, "nodeSelector": selector}
    return _annotated(pod, RESTORES_ANNOTATION, checkpoint.pod_uid) | {"spec": spec}


def starting_cold(pod: Json, why: StartReport) -> Json:
    """Records on a built Pod why it does not restore the session's checkpoint."""
    return _annotated(pod, START_REPORT_ANNOTATION, why.model_dump_json())


def _annotated(pod: Json, name: str, value: str) -> Json:
    metadata = pod["metadata"]
    return pod | {"metadata": metadata | {"annotations": metadata["annotations"] | {name: value}}}


def _read(model: type[M], pod: Meta, annotation: str) -> M | None:
    try:
        return (
            model.model_validate_json(pod.annotations[annotation]) if annotation in pod.annotations else None
        )
    except ValidationError:
        return None
