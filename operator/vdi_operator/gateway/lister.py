"""Looks up sessions, templates and Pods in the gateway's caches, without calling the API server."""

import asyncio
import contextlib
import sys
from collections.abc import Iterator

from vdi_operator.api.fields import length_of
from vdi_operator.api.meta import Json, Key
from vdi_operator.api.names import ANNOUNCEMENT_CONFIG_MAP, MANAGED_SELECTOR
from vdi_operator.api.resources import CONFIG_MAPS, PODS, SESSIONS, TEMPLATES
from vdi_operator.api.session import Session, read_session
from vdi_operator.api.template import Template, read_template
from vdi_operator.gateway.announcement import Announcement
from vdi_operator.gateway.presence.reader import PresenceReader
from vdi_operator.gateway.records import Records
from vdi_operator.kube.cache import Cache
from vdi_operator.kube.client import Client
from vdi_operator.kube.index import Index
from vdi_operator.kube.manager import Manager
from vdi_operator.policy.access import ConnectionPolicy, connection_policy
from vdi_operator.workload.child import name_of_children
from vdi_operator.workload.pod_state import Pod


class Lister:
    def __init__(self, client: Client, records: Records, system_namespace: str, watch_seconds: int) -> None:
        self.sessions = Cache(SESSIONS, read_session)
        self.templates = Cache(TEMPLATES, read_template)
        self._pods = Cache(PODS, Pod.read, MANAGED_SELECTOR)
        self.manager = Manager(client, [self.templates, self.sessions, self._pods], watch_seconds)
        self._by_uid = Index(self.sessions, lambda session: session.meta.uid)
        self._subscribers: dict[str, set[asyncio.Event]] = {}
        self.sessions.on_change(lambda session: self._notify_subscribers(session.meta.uid))
        self.presence = PresenceReader(records)
        self.presence.on_change(self._notify_subscribers)
        self._announcements = Cache(
            CONFIG_MAPS, Announcement.read, fields=f"metadata.name={ANNOUNCEMENT_CONFIG_MAP}"
        )
        self._announcements.on_change(lambda _: self._notify_subscribers(*self._subscribers))
        self.manager.add(records.cache, system_namespace)
        self.manager.add(self._announcements, system_namespace)

    def announcement(self) -> str | None:
        return next((announcement.message for announcement in self._announcements), None)

    def is_stale(self) -> bool:
        """True if a watch has been failing for so long that the caches cannot be trusted."""
        return self.manager.stuck() is not None

    def all_sessions(self) -> Iterator[Session]:
        return (session for session in self.sessions if isinstance(session, Session))

    def session(self, key: Key) -> Session | None:
        found = self.sessions.get(key)
        return found if isinstance(found, Session) else None

    def session_with_uid(self, uid: str) -> Session | None:
        return next((found for found in self._by_uid[uid] if isinstance(found, Session)), None)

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
            pod = self._pods.get(Key(session.meta.namespace, name)) if name else None
            if pod and session.meta.uid in pod.meta.owners:
                return pod
        return None

    def warm_namespaces_and_templates(self) -> set[tuple[str, str | None]]:
        """Returns each pair of a namespace and a template that has warm Pods."""
        return {
            (pod.meta.namespace, pod.template) for pod in self._pods if pod.is_warm and not pod.meta.deleting
        }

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
        """Returns the sharing and clipboard rules of the template that the desktop runs from.

        The Pod's template counts, so that editing `spec.template` cannot loosen the rules of a running
        desktop.
        """
        pod = self.pod_of(session)
        template = self.template((pod and pod.template) or session.spec.template)
        return connection_policy(template.spec if template else None, pod.connection if pod else None)

    def _notify_subscribers(self, *uids: str) -> None:
        for uid in uids:
            for subscriber in self._subscribers.get(uid, ()):
                subscriber.set()


def _idle_seconds(template: object) -> float | None:
    timeout = template.spec.lifecycle.idle_timeout if isinstance(template, Template) else None
    return length_of(timeout).total_seconds() if timeout else None
