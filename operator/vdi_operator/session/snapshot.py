"""What the reconciler has observed about one session. A plan depends on this and the time, and on nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from vdi_operator.api.home_backup import HomeBackup
from vdi_operator.api.lock import Lock
from vdi_operator.api.meta import Resource
from vdi_operator.api.session import Session
from vdi_operator.api.template import Template, TemplateSpec, UnreadableTemplate
from vdi_operator.kube.errors import ApiError
from vdi_operator.policy.limits import ActivityReports
from vdi_operator.workload.child import belongs_to
from vdi_operator.workload.network_policy import NetworkPolicy
from vdi_operator.workload.password import KeyRing
from vdi_operator.workload.pod_state import EVICTED, Pod
from vdi_operator.workload.pvc import Pvc
from vdi_operator.workload.secret import Secret
from vdi_operator.workload.service import Service


@dataclass(frozen=True, slots=True)
class GatewayAddress:
    namespace: str
    """Where the gateway's Pods run. A desktop's NetworkPolicy admits only those."""
    url: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    session: Session
    template: Template | UnreadableTemplate | None
    """The template that the session's spec names."""
    keys: KeyRing
    gateway: GatewayAddress

    # The objects that have the name of this session's children. Any of them may belong to someone else.
    pvc: Pvc | None = None
    service: Service | None = None
    network_policy: NetworkPolicy | None = None
    pod: Pod | None = None
    """If the session has adopted a warm Pod, which keeps the name that its pool gave it, this is that Pod."""
    secret: Secret | None = None
    """Secrets are not watched, so None also means that this reconcile has not read the Secret."""

    template_of_pod: Template | UnreadableTemplate | None = None
    """The template that the Pod was started from. The spec may name another one by now."""
    warm_pods: Sequence[Pod] = ()
    """Warm Pods of the session's template that no session has reserved."""
    reserved_pod: Pod | None = None
    """The warm Pod that the session's status names, until the session has adopted it."""
    duplicate_pod: Pod | None = None
    """A Pod whose creation seemed to fail, and that appeared after the session had adopted a warm one."""
    backups: HomeBackup | None = None
    """The record of the home's backups, which the session's status repeats."""
    reports: ActivityReports = field(default_factory=ActivityReports)
    quota_reached: int | None = None
    """The limit on one user's running desktops, if the user's other sessions have used it up."""
    lock: Lock | None = None
    """The lock on the session's user."""

    # What earlier rounds of this reconcile have learned.
    write_errors: Mapping[Resource, ApiError] = field(default_factory=dict)
    """For each kind, the error with which the API server refused a write."""
    warnings: Mapping[str, str | None] = field(default_factory=dict)
    """For the UID of each object whose Events were read, the message of its latest Warning."""
    stores: Mapping[str, bool] = field(default_factory=dict)
    """For each checkpoint store that was looked for, whether some node has it."""
    resumes: Mapping[int, bool] = field(default_factory=dict)
    """For each generation that was looked into, whether the unseen edits up to it changed `spec.state`."""

    @property
    def own_pod(self) -> Pod | None:
        """The Pod, if it belongs to this session."""
        return self.pod if self.pod and belongs_to(self.session, self.pod.meta) else None

    @property
    def home(self) -> Pvc | None:
        """The PVC, if it is this session's home and has no other owner."""
        session, pvc = self.session, self.pvc
        if pvc and session.spec.persistence.enabled and pvc.is_home_of(session):
            return pvc if not pvc.meta.owners or session.meta.uid in pvc.meta.owners else None
        return None

    @property
    def template_spec(self) -> TemplateSpec | None:
        """The spec of the template that the session names, if that exists and can be read."""
        return self.template.spec if isinstance(self.template, Template) else None

    @property
    def template_in_force(self) -> Template | None:
        """The template whose time limits, sharing and egress rules apply now, if it exists and can be read.

        While there is a Pod, that is the Pod's template. Otherwise a user could lift the restrictions of a
        running desktop by naming another template in the spec.
        """
        template = self.template_of_pod if self.own_pod else self.template
        return template if isinstance(template, Template) else None

    def first_ready_time(self, pod: Pod) -> datetime | None:
        """When the Pod first became ready. Status remembers that, because a Pod shows only its latest change."""
        status = self.session.status
        return (status.start_time if status.pod_uid == pod.meta.uid else None) or pod.ready_since

    def node_rejected(self, pod: Pod) -> bool:
        """True if the Pod's node failed or evicted it before it had ever been ready."""
        return pod.exit is not None and pod.exit.reason == EVICTED and self.first_ready_time(pod) is None
