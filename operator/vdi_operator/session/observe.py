"""Takes the snapshot of a session from the caches."""

from collections.abc import Callable
from dataclasses import dataclass

from vdi_operator.api.meta import Key
from vdi_operator.api.resources import PODS, POLICIES, PVCS, SECRETS, SERVICES
from vdi_operator.api.session import Session
from vdi_operator.policy.limits import ActivityReports
from vdi_operator.session.caches import Caches
from vdi_operator.session.lookups import Lookups
from vdi_operator.session.quota import UserQuota
from vdi_operator.session.snapshot import GatewayAddress, Snapshot
from vdi_operator.session.writer import ChildWriter
from vdi_operator.workload.child import belongs_to, name_of_children
from vdi_operator.workload.password import KeyRing


@dataclass(frozen=True, slots=True)
class Observer:
    caches: Caches
    keys: Callable[[], KeyRing]
    gateway: GatewayAddress
    reports: Callable[[], ActivityReports]
    quota: UserQuota | None

    def snapshot(self, session: Session, children: ChildWriter, lookups: Lookups) -> Snapshot:
        """`children` and `lookups` add what earlier rounds of this reconcile have read and written."""
        child = Key(session.meta.namespace, name_of_children(session))
        # A Pod that the session created has the name of its other children. A warm Pod has the name that its
        # pool gave it, which only the session's status holds.
        by_name, in_status = children.get(PODS, child), self.caches.pod_in_status(session)
        pod = in_status if in_status and belongs_to(session, in_status.meta) else by_name
        is_duplicate = (
            by_name and by_name is not pod and not by_name.meta.deleting and belongs_to(session, by_name.meta)
        )
        is_reserved = pod is None and in_status and in_status.is_warm and not in_status.meta.deleting
        return Snapshot(
            session=session,
            template=self.caches.template(session.spec.template),
            keys=self.keys(),
            gateway=self.gateway,
            pvc=children.get(PVCS, child),
            service=children.get(SERVICES, child),
            network_policy=children.get(POLICIES, child),
            secret=children.get(SECRETS, child),
            pod=pod,
            template_of_pod=self.caches.template(pod.template or session.spec.template) if pod else None,
            warm_pods=[] if pod else self.caches.unreserved_warm_pods(session),
            reserved_pod=in_status if is_reserved else None,
            duplicate_pod=by_name if is_duplicate else None,
            backups=self.caches.backups.get(child) if session.spec.persistence.enabled else None,
            reports=self.reports(),
            quota_reached=self.quota.limit
            if self.quota and not pod and self.quota.is_used_up(session)
            else None,
            lock=self.caches.lock_of(session.spec.user),
            write_errors=children.errors,
            warnings=lookups.warnings,
            stores=lookups.stores,
            resumes=lookups.resumes,
        )
