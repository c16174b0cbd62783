"""The caches that the session reconciler reads, and which sessions to enqueue when a cached object changes."""

from collections.abc import Callable, Collection
from itertools import islice
from typing import Any

from vdi_operator.api.home_backup import HomeBackup
from vdi_operator.api.lock import Lock, fold_case, strictest
from vdi_operator.api.meta import Json, Key
from vdi_operator.api.names import MANAGED_BY_LABEL, MANAGED_SELECTOR, POOL_LABEL, PRODUCT, SESSION_LABEL
from vdi_operator.api.resources import (
    HOME_BACKUPS,
    LOCKS,
    PODS,
    POLICIES,
    PVCS,
    SERVICES,
    SESSIONS,
    TEMPLATES,
)
from vdi_operator.api.session import Session, UnreadableSession, read_session
from vdi_operator.api.template import Template, UnreadableTemplate, read_template
from vdi_operator.kube.cache import Cache, Stored
from vdi_operator.kube.index import Index
from vdi_operator.workload.network_policy import NetworkPolicy
from vdi_operator.workload.pod_state import Pod
from vdi_operator.workload.pvc import Pvc
from vdi_operator.workload.service import Service

_WARM_CANDIDATES = 64
_UNKNOWN_USER = ""
"""What an unreadable session is indexed under. Only its Pod says whose it is."""


def is_watched(child: Json) -> bool:
    """True if the child has the label that the watches select by, so that it belongs in a cache."""
    return bool(child["metadata"].get("labels", {}).get(MANAGED_BY_LABEL) == PRODUCT)


class Caches:
    def __init__(self) -> None:
        self.sessions = Cache(SESSIONS, read_session)
        self.templates = Cache(TEMPLATES, read_template)
        self.locks = Cache(LOCKS, Lock.read)
        self.backups = Cache(HOME_BACKUPS, HomeBackup.read)
        self.pvcs = Cache(PVCS, Pvc.read, MANAGED_SELECTOR)
        self.services = Cache(SERVICES, Service.read, MANAGED_SELECTOR)
        self.policies = Cache(POLICIES, NetworkPolicy.read, MANAGED_SELECTOR)
        self.pods = Cache(PODS, Pod.read, MANAGED_SELECTOR)
        self.children: list[Cache[Any]] = [self.pvcs, self.services, self.policies, self.pods]
        self.all: list[Cache[Any]] = [self.templates, self.sessions, self.locks, self.backups, *self.children]
        self._warm_pods = Index(
            self.pods, lambda pod: (pod.meta.namespace, pod.template) if pod.is_warm else None
        )
        self._sessions_by_pod_uid = Index(self.sessions, lambda session: session.status.pod_uid)
        self._sessions_by_template = Index(
            self.sessions, lambda one: one.spec.template if isinstance(one, Session) else None
        )
        self._pods_by_template = Index(self.pods, lambda pod: pod.template)
        self._locks_by_user = Index(self.locks, lambda lock: fold_case(lock.spec.user))
        self._sessions_by_user = Index(
            self.sessions, lambda one: fold_case(one.spec.user) if isinstance(one, Session) else _UNKNOWN_USER
        )

    def lock_of(self, user: str) -> Lock | None:
        """The lock on a user. If there are several and any has a hold, it is one with a hold."""
        return strictest(self._locks_by_user[fold_case(user)])

    def template(self, name: str) -> Template | UnreadableTemplate | None:
        return self.templates.get(Key("", name))

    def pod_in_status(self, session: Session | UnreadableSession) -> Pod | None:
        """The Pod that has the name in the session's status. It may belong to someone else by now."""
        return self.pods.get(Key(session.meta.namespace, session.status.pod_name or ""))

    def warm_pods(self, session: Session) -> Collection[Pod]:
        """The warm Pods of the session's template. A running Pod cannot gain a PVC, so a session with one gets none."""
        if session.spec.persistence.enabled:
            return []
        return self._warm_pods.view((session.meta.namespace, session.spec.template))

    def unreserved_warm_pods(self, session: Session) -> list[Pod]:
        """Some of those that are ready. Were it all of them, emptying a pool would cost the square of its size."""
        free = (
            pod
            for pod in self.warm_pods(session)
            if pod.is_healthy and pod.meta.uid not in self._sessions_by_pod_uid
        )
        return list(islice(free, _WARM_CANDIDATES))

    def sessions_naming(self, template: str) -> list[Session | UnreadableSession]:
        return self._sessions_by_template[template]

    def user_of(self, key: Key) -> str:
        session = self.sessions.get(key)
        return session.spec.user if isinstance(session, Session) else _UNKNOWN_USER

    def on_change(self, enqueue: Callable[[Key], None], resync: Callable[[Key], None]) -> None:
        """`resync` gets the sessions of a template that has changed."""

        def enqueue_owner(child: Stored) -> None:
            if session := child.meta.labels.get(SESSION_LABEL):
                enqueue(Key(child.meta.namespace, session))
            elif POOL_LABEL in child.meta.labels:
                for reserving in self._sessions_by_pod_uid[child.meta.uid]:
                    enqueue(reserving.meta.key)

        def resync_sessions_of(template: Stored) -> None:
            for session in self.sessions_naming(template.meta.name):
                resync(session.meta.key)
            # A running desktop is governed by the template of its Pod, even if its session now names another.
            for pod in self._pods_by_template[template.meta.name]:
                if name := pod.meta.labels.get(SESSION_LABEL):
                    resync(Key(pod.meta.namespace, name))

        def enqueue_locked_sessions(lock: Lock) -> None:
            for user in (fold_case(lock.spec.user), _UNKNOWN_USER):
                for session in self._sessions_by_user[user]:
                    enqueue(session.meta.key)

        self.locks.on_change(enqueue_locked_sessions)
        self.sessions.on_change(lambda session: enqueue(session.meta.key))
        self.templates.on_change(resync_sessions_of)
        for cache in (*self.children, self.backups):
            cache.on_change(enqueue_owner)
