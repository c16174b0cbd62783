"""Reads from a backup Job and its Pod the facts that decisions need."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import ValidationError

from vdi_operator.api.meta import Json, Meta
from vdi_operator.api.names import BACKUP_ANNOTATION, TASK_LABEL
from vdi_operator.restic.errors import Fault
from vdi_operator.restic.job.task import JobResult
from vdi_operator.workload.container_state import waiting_reason_of
from vdi_operator.workload.restic_job import (
    DELETES_ANNOTATION,
    HOME_IN_USE_ANNOTATION,
    REPOSITORY_SECRET_ANNOTATION,
)


def _conditions(body: Mapping[str, Any]) -> dict[str, Json]:
    return {one["type"]: one for one in body.get("status", {}).get("conditions") or ()}


@dataclass(frozen=True, slots=True)
class Job:
    meta: Meta
    suspended: bool
    ended: str | None
    """Kubernetes' reason for the Job's end, once it has ended."""

    @classmethod
    def read(cls, body: Mapping[str, Any]) -> Self:
        true = {kind: one for kind, one in _conditions(body).items() if one["status"] == "True"}
        end = true.get("Failed") or true.get("Complete")
        return cls(
            Meta.read(body),
            bool(body["spec"].get("suspend")),
            end.get("reason", end["type"]) if end else None,
        )

    @property
    def task(self) -> str | None:
        return self.meta.labels.get(TASK_LABEL)

    @property
    def repository_secret(self) -> str:
        return self.meta.annotations.get(REPOSITORY_SECRET_ANNOTATION, "")

    @property
    def answers(self) -> str | None:
        return self.meta.annotations.get(BACKUP_ANNOTATION)

    @property
    def deletes_backups(self) -> bool:
        return DELETES_ANNOTATION in self.meta.annotations

    @property
    def home_was_in_use(self) -> bool:
        """True if a desktop had the home at any time during the Job."""
        return HOME_IN_USE_ANNOTATION in self.meta.annotations


@dataclass(frozen=True, slots=True)
class JobPod:
    meta: Meta
    node: str | None
    pending: bool
    blocker: str | None
    """What the scheduler or kubelet says keeps it from starting."""
    result: JobResult | None

    @classmethod
    def read(cls, body: Mapping[str, Any]) -> Self:
        status = body.get("status", {})
        container: Json = next(
            (one for one in status.get("containerStatuses", ()) if one["name"] == "restic"), {}
        )
        waiting, ended = waiting_reason_of(container), container.get("state", {}).get("terminated")
        return cls(
            Meta.read(body),
            node=body["spec"].get("nodeName"),
            pending=status.get("phase", "Pending") == "Pending",
            blocker=waiting.message if waiting else _conditions(body).get("PodScheduled", {}).get("message"),
            result=_result_of(ended, status.get("message"))
            if ended or status.get("phase") == "Failed"
            else None,
        )


def _result_of(ended: Json | None, eviction: str | None) -> JobResult:
    ended = ended or {}
    try:
        return JobResult.model_validate_json(ended.get("message", ""))
    except ValidationError:
        pass
    if ended.get("reason") == "OOMKilled":
        cause = "it ran out of memory. Raise the chart's backups.resources.limits.memory"
    else:
        last_line = ended.get("message", "").strip().rpartition("\n")[2]
        cause = eviction or last_line or f"exit code {ended.get('exitCode', 'unknown')}"
    return JobResult(fault=Fault.INTERRUPTED, message=f"The Job's Pod ended early: {cause.rstrip('.')}.")
