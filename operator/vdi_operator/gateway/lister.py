"""Looks things up in the gateway's caches, without calling the API server, and tells subscribers of changes."""

import asyncio
import contextlib
import sys
from collections.abc import Iterable, Iterator

from vdi_operator.actions.homes import owner_of
from vdi_operator.api.fields import length_of
from vdi_operator.api.lock import Lock, fold_case, strictest
from vdi_operator.api.meta import Json, Key
from vdi_operator.api.names import ANNOUNCEMENT_CONFIG_MAP, MANAGED_SELECTOR, USER_ANNOTATION, child_name
from vdi_operator.api.resources import CONFIG_MAPS, LOCKS, PODS, PVCS, SESSIONS, TEMPLATES
from vdi_operator.api.session import Session, UnreadableSession, read_session
from vdi_operator.api.template import Template, read_template
from vdi_operator.gateway.announcement import Announcement
from vdi_operator.gateway.multi_index import MultiIndex
from vdi_operator.gateway.presence.reader import PresenceReader
from vdi_operator.gateway.records import Records
from vdi_operator.kube.cache import Cache
from vdi_operator.kube.client import Client
from vdi_operator.kube.index import Index
from vdi_operator.kube.manager import Manager
from vdi_operator.policy.access import ConnectionPolicy, connection_policy
from vdi_operator.policy.homes import is_garbage
from vdi_operator.workload.child import name_of_children
from vdi_operator.workload.pod_state import Pod
from vdi_operator.workload.pvc import Pvc


class Lister:
    def __init__(self, client: Client, records: Records, system_namespace: str, watch_seconds: int) -> None:
        self.sessions = Cache(SESSIONS, read_session)
        self.templates = Cache(TEMPLATES, read_template)
        self.locks = Cache(LOCKS, Lock.read)
        self.pods = Cache(PODS, Pod.read, MANAGED_SELECTOR)
        self.pvcs = Cache(PVCS, Pvc.read, MANAGED_SELECTOR)
        self.manager = Manager(
            client, [self.templates, self.sessions, self.locks, self.pods, self.pvcs], watch_seconds
        )
        self._by_namespace = MultiIndex(self.sessions, lambda session: [session.meta.namespace])
        self._by_template = Index(self.sessions, _template_of)
        self._pods_by_template = Index(self.pods, lambda pod: pod.template)
        self._pvcs_by_session = Index(self.pvcs, _session_of_home)
        # Users are indexed without letter case, so that the same indexes find the spellings of a name.
        self._by_user = Index(self.sessions, _folded_user)
        self._pvcs_by_user = Index(self.pvcs, _folded_user_of_home)
        self._locks_by_user = Index(self.locks, lambda lock: fold_case(lock.spec.user))
        self._warm_pods = Index(self.pods, _pool_of)
        self._by_uid = Index(self.sessions, lambda session: session.meta.uid)
        self._subscribers: dict[str, set[asyncio.Event]] = {}
        self.sessions.on_change(lambda session: self._notify_subscribers(session.meta.uid))
        self._records = records.cache
        self.presence = PresenceReader(records)
        self.presence.on_change(self._notify_subscribers)
        self.announcements = Cache(
            CONFIG_MAPS, Announcement.read, fields=f"metadata.name={ANNOUNCEMENT_CONFIG_MAP}"
        )
        self.announcements.on_change(lambda _: self.notify_all_subscribers())
        self.manager.add(records.cache, system_namespace)
        self.manager.add(self.announcements, system_namespace)

    def may_miss_connections(self) -> bool:
        return self.is_stale() or self.manager.is_failing(self._records)

    def announcement(self) -> str | None:
        return next((announcement.message for announcement in self.announcements), None)

    def is_stale(self) -> bool:
        """True if a watch has been failing for so long that the caches cannot be trusted."""
        return self.manager.stuck() is not None

    def session(self, key: Key) -> Session | None:
        found = self.sessions.get(key)
        return found if isinstance(found, Session) else None

    def session_with_uid(self, uid: str) -> Session | None:
        return next((found for found in self._by_uid[uid] if isinstance(found, Session)), None)

    def namespaces_with_sessions(self) -> list[str]:
        return self._by_namespace.terms()

    def has_sessions_in(self, namespace: str) -> bool:
        return namespace in self._by_namespace

    def keys_using(self, template: str) -> Iterator[Key]:
        """Yields the sessions whose spec or whose Pod has this template, some of them twice."""
        yield from (session.meta.key for session in self._by_template[template])
        for pod in self._pods_by_template[template]:
            yield from (found.meta.key for uid in pod.meta.owners for found in self._by_uid[uid])

    def users_with_home_for(self, key: Key) -> list[str]:
        """Returns those whose home goes with a session of this name, whoever has that name now."""
        return [pvc.meta.annotations[USER_ANNOTATION] for pvc in self._pvcs_by_session[key]]

    def sessions_of(self, user: str) -> list[Session]:
        return [session for session in _readable(self._by_user[user.casefold()]) if session.spec.user == user]

    def lock_of(self, user: str) -> Lock | None:
        return strictest(self._locks_by_user[fold_case(user)])

    def sessions_locked_by(self, lock: Lock) -> list[Session]:
        found = _readable(self._by_user[lock.spec.user.casefold()])
        return [session for session in found if lock.matches(session.spec.user)]

    def spellings_of(self, user: str) -> set[str]:
        """Returns the owners of sessions and homes who have this name, in any letter case."""
        folded = user.casefold()
        return {session.spec.user for session in _readable(self._by_user[folded])} | {
            pvc.meta.annotations[USER_ANNOTATION] for pvc in self._pvcs_by_user[folded]
        }

    def pvcs_of(self, user: str) -> list[Pvc]:
        found = self._pvcs_by_user[user.casefold()]
        return [pvc for pvc in found if pvc.meta.annotations[USER_ANNOTATION] == user]

    def home_of(self, session: Session) -> Pvc | None:
        """Returns the session's PVC, unless there is none yet, or only an earlier session's that is to go."""
        pvc = self.pvcs.get(Key(session.meta.namespace, name_of_children(session)))
        if pvc is None or not session.spec.persistence.enabled or not pvc.is_home_of(session):
            return None
        return None if is_garbage(pvc.meta, session.meta.uid) else pvc

    def record_deletion(self, session: Session, response: Json) -> None:
        """Applies the API server's response to a DELETE, so that the next read on this replica reflects it."""
        if response["kind"] == "Status":
            # The session is gone, and the response does not say at which resourceVersion. The operator may have
            # written its status since we read it, so every version of this UID must count as deleted.
            self.sessions.evict(session.meta.key, session.meta.uid, sys.maxsize)
        else:  # A finalizer keeps the session in existence for now.
            self.sessions.put(response)

    def template(self, name: str) -> Template | None:
        found = self.templates.get(Key("", name))
        return found if isinstance(found, Template) else None

    def pod_of(self, session: Session) -> Pod | None:
        """Returns the Pod that the session owns.

        A Pod adopted from a pool keeps its name, which only the status gives. The status could be wrong or
        forged, so a Pod counts only if its owner reference has the session's UID.
        """
        for name in (name_of_children(session), session.status.pod_name):
            pod = self.pods.get(Key(session.meta.namespace, name)) if name else None
            if pod and session.meta.uid in pod.meta.owners:
                return pod
        return None

    def has_warm_pods(self, namespace: str, template: str) -> bool:
        return (namespace, template) in self._warm_pods

    def template_in_force(self, session: Session) -> Template | None:
        """Returns the template that the session's Pod runs from, or else the one that its next Pod will."""
        pod = self.pod_of(session)
        return self.template((pod and pod.template) or session.spec.template)

    def idle_seconds(self, session: Session) -> float | None:
        """Returns the idle timeout of the template that the session's Pod runs from, if it has a Pod."""
        pod = self.pod_of(session)
        return _idle_seconds(self.template(pod.template or session.spec.template)) if pod else None

    def shortest_idle_seconds(self) -> float | None:
        return min(filter(None, map(_idle_seconds, self.templates)), default=None)

    @contextlib.contextmanager
    def subscribe(self, uid: str) -> Iterator[asyncio.Event]:
        """Yields an event that is set whenever this session, its connections or the announcement change."""
        changed, subscribers = asyncio.Event(), self._subscribers.setdefault(uid, set())
        subscribers.add(changed)
        try:
            yield changed
        finally:
            subscribers.remove(changed)
            if not subscribers:
                del self._subscribers[uid]

    def connection_policy(self, session: Session) -> ConnectionPolicy:
        """Returns the sharing rule and the capabilities of the template that the desktop runs from.

        The Pod's template counts, so that editing `spec.template` cannot loosen the rules of a running
        desktop.
        """
        pod, template = self.pod_of(session), self.template_in_force(session)
        return connection_policy(template.spec if template else None, pod.connection if pod else None)

    def notify_all_subscribers(self) -> None:
        self._notify_subscribers(*self._subscribers)

    def _notify_subscribers(self, *uids: str) -> None:
        for uid in uids:
            for subscriber in self._subscribers.get(uid, ()):
                subscriber.set()


def _readable(found: Iterable[Session | UnreadableSession]) -> list[Session]:
    return [session for session in found if isinstance(session, Session)]


def _template_of(session: Session | UnreadableSession) -> str | None:
    return session.spec.template if isinstance(session, Session) else None


def _session_of_home(pvc: Pvc) -> Key | None:
    owner = owner_of(pvc)
    return Key(pvc.meta.namespace, owner.session) if owner else None


def _folded_user(session: Session | UnreadableSession) -> str | None:
    return session.spec.user.casefold() if isinstance(session, Session) else None


def _folded_user_of_home(pvc: Pvc) -> str | None:
    """A copy of a home has its annotations under another name. No session would mount it, so it is left out."""
    owner = owner_of(pvc)
    return owner.user.casefold() if owner and pvc.meta.name == child_name(*owner) else None


def _pool_of(pod: Pod) -> tuple[str, str | None] | None:
    return (pod.meta.namespace, pod.template) if pod.is_warm and not pod.meta.deleting else None


def _idle_seconds(template: object) -> float | None:
    timeout = template.spec.lifecycle.idle_timeout if isinstance(template, Template) else None
    return length_of(timeout).total_seconds() if timeout else None
