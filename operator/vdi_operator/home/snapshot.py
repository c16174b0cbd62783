"""What a planner of backups or restores is given, and what it returns."""

from dataclasses import dataclass
from datetime import datetime

from vdi_operator.api.backup_policy import BackupPolicy
from vdi_operator.api.fields import Model
from vdi_operator.api.session import Session
from vdi_operator.api.template import Template, TemplateSpec
from vdi_operator.kube.writes import Write
from vdi_operator.restic.job.task import JobResult
from vdi_operator.restic.repository import HomeIdentity
from vdi_operator.workload.pod_state import Pod
from vdi_operator.workload.pvc import Pvc
from vdi_operator.workload.restic_job import JobRequest
from vdi_operator.workload.restic_job_state import Job, JobPod


@dataclass(frozen=True, slots=True, kw_only=True)
class HomeSnapshot:
    identity: HomeIdentity
    session: Session | None = None
    """The session that has this home. A kept home has none."""
    template: Template | None = None
    pvc: Pvc | None = None
    """The PVC, if it is this home and is not being deleted."""
    desktop: Pod | None = None
    held: bool = False
    """True if a VDIUserLock holds the user's data."""
    shortage_since: datetime | None = None
    """When a desktop last began to wait for quota or room that this home's Job may be holding."""
    job: Job | None = None
    """The Job that has the name of this home's Jobs. It may be a backup's or any restore's."""
    job_pod: JobPod | None = None

    # What earlier rounds of this reconcile have learned.
    job_warning: str | None = None
    """The latest Warning Event about a Job that has not started."""
    created_job_uid: str | None = None
    start_failure: JobResult | None = None

    @property
    def template_spec(self) -> TemplateSpec | None:
        return self.template.spec if self.template else None

    @property
    def policy(self) -> BackupPolicy | None:
        """A template that is not offered here has none, or naming it would bring its storage's credentials here."""
        spec = self.template_spec
        return spec.persistence.backup if spec and spec.is_offered_in(self.identity.namespace) else None

    def job_with(self, uid: str | None) -> Job | None:
        return self.job if self.job and self.job.meta.uid == uid else None


@dataclass(frozen=True, slots=True, kw_only=True)
class HomePlan:
    """The reconciler does the first of `status`, `write` and `start` that is set and would change anything."""

    status: Model | None = None
    write: Write | None = None
    start: JobRequest | None = None
    deadline: datetime | None = None
    read_live: bool = False
    """True if this plan would do harm on a stale view, so it must be made again after live reads."""
