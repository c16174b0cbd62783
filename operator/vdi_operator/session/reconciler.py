"""Applies plans. All of a session's I/O is here, and none of its decisions."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from vdi_operator.api.meta import Json, Key, Meta, Resource
from vdi_operator.api.names import MANAGED_BY_LABEL, PRODUCT
from vdi_operator.api.resources import CLAIMS, PODS, POLICIES, SECRETS, SERVICES, SESSIONS
from vdi_operator.api.session import Session, UnreadableSession
from vdi_operator.api.status import SessionStatus
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import ApiError, KubeError
from vdi_operator.kube.events import latest_warning, record_event
from vdi_operator.rules.password import KeyRing
from vdi_operator.session.caches import Caches
from vdi_operator.session.plan import Plan, plan, plan_hands_off
from vdi_operator.session.snapshot import Snapshot
from vdi_operator.session.steps import Create, Delete, Patch, ReadWarning, Step, Write
from vdi_operator.session.transitions import transitions
from vdi_operator.workload.child import name_of_children
from vdi_operator.workload.secret import Secret

log = logging.getLogger(__name__)

_MOST_ROUNDS = 12


class Result(NamedTuple):
    retry: bool = False
    deadline: datetime | None = None


class _Stale(Exception):
    """The snapshot is out of date."""


@dataclass
class _Memory:
    """What one reconcile has learnt that no cache holds."""

    unwatched: dict[Resource, Any] = field(default_factory=dict)
    refusals: dict[Resource, ApiError] = field(default_factory=dict)
    warnings: dict[str, str | None] = field(default_factory=dict)
    written: set[tuple[type, Resource]] = field(default_factory=set)
    session_confirmed: bool = False


class SessionReconciler:
    def __init__(
        self, client: Client, caches: Caches, keys: Callable[[], KeyRing], gateway_namespace: str
    ) -> None:
        self._client = client
        self._caches = caches
        self._keys = keys
        self._gateway_namespace = gateway_namespace
        self._child_caches = {cache.resource: cache for cache in caches.children}

    async def reconcile(self, key: Key) -> Result:
        memory, uid = _Memory(), None
        for _ in range(_MOST_ROUNDS):
            session = self._caches.sessions.get(key)
            if session is None:
                return Result()  # Owner references clean up.
            if uid not in (None, session.meta.uid):
                break  # What we have learnt is about its predecessor.
            uid = session.meta.uid
            planned = self._plan(session, memory)
            try:
                for step in planned.steps:
                    await self._take(step, session, memory)
                if planned.status == session.status:
                    return Result(planned.retry, planned.deadline)
                if planned.status:
                    await self._report(session, planned.status)
            except _Stale:
                continue
        return Result(retry=True)

    def _plan(self, session: Session | UnreadableSession, memory: _Memory) -> Plan:
        now = datetime.now(UTC)
        if isinstance(session, UnreadableSession) or session.meta.deleting:
            return plan_hands_off(session, now)
        caches, unwatched = self._caches, memory.unwatched
        child = Key(session.meta.namespace, name_of_children(session))
        pod = caches.pods.get(child) or unwatched.get(PODS)
        snapshot = Snapshot(
            session=session,
            template=caches.templates.get(Key("", session.spec.template)),
            keys=self._keys(),
            gateway_namespace=self._gateway_namespace,
            claim=caches.claims.get(child) or unwatched.get(CLAIMS),
            service=caches.services.get(child) or unwatched.get(SERVICES),
            policy=caches.policies.get(child) or unwatched.get(POLICIES),
            pod=pod,
            secret=unwatched.get(SECRETS),
            template_of_pod=caches.templates.get(Key("", pod.template or session.spec.template))
            if pod
            else None,
            refusals=memory.refusals,
            warnings=memory.warnings,
        )
        return plan(snapshot, now)

    async def _take(self, step: Step, session: Session | UnreadableSession, memory: _Memory) -> None:
        if isinstance(step, ReadWarning):
            try:
                memory.warnings[step.meta.uid] = await latest_warning(self._client, step.meta)
            except KubeError:
                memory.warnings[step.meta.uid] = None
            return
        # A session seen for the first time has just come from the watch. Any other may have been deleted,
        # and the loss of its children may have reached us before that news.
        is_new = session.status.observed_generation < 0
        if not is_new and not memory.session_confirmed:
            memory.session_confirmed = True
            await self._refresh_session(session.meta)
            if self._caches.sessions.get(session.meta.key) is not session:
                raise _Stale
        try:
            await self._write(step, memory, look_first=not is_new)
        except ApiError as error:
            if not isinstance(step, Create) and error.code in (404, 409):
                await self._look(step.resource, step.meta.key, memory, expected=step.meta)
                raise _Stale from error
            if error.reason == "AlreadyExists" and isinstance(step, Create):
                await self._look(step.resource, _key_of(step.body), memory)
                raise _Stale from error
            if error.code == 409:  # Two writers raced for a quota.
                raise _Stale from error
            memory.refusals[step.resource] = error

    async def _write(self, step: Write, memory: _Memory, *, look_first: bool) -> None:
        if (
            isinstance(step, Create)
            and look_first
            and await self._look(step.resource, _key_of(step.body), memory)
        ):
            return
        if (type(step), step.resource) in memory.written and not isinstance(step, Patch):
            raise ApiError(403, "", "something in the cluster, such as a webhook, undoes what is written")
        match step:
            case Create(resource, body):
                self._remember(resource, await self._client.create(resource, body), memory)
            case Patch(resource, meta, fields):
                patched = await self._client.set_fields(resource, meta, fields)
                if int(patched["metadata"]["resourceVersion"]) == meta.version:
                    raise ApiError(
                        403, "", "something in the cluster, such as a webhook, undoes what is written"
                    )
                self._remember(resource, patched, memory)
            case Delete(resource, meta, if_unchanged):
                reply = await self._client.delete(resource, meta, if_unchanged=if_unchanged)
                left = reply.get("metadata", {})
                if left.get("deletionTimestamp") and (
                    left.get("finalizers") or left.get("deletionGracePeriodSeconds")
                ):
                    self._remember(resource, reply, memory)
                else:
                    self._forget(resource, meta, memory, int(left.get("resourceVersion") or meta.version))
        memory.written.add((type(step), step.resource))

    async def _look(
        self, resource: Resource, key: Key, memory: _Memory, expected: Meta | None = None
    ) -> bool:
        body = await self._client.get(resource, key)
        if body:
            self._remember(resource, body, memory)
        if expected and (body is None or resource in memory.unwatched) and resource in self._child_caches:
            self._child_caches[resource].evict(key, expected.uid, expected.version)
        if body is None:
            memory.unwatched.pop(resource, None)
        return body is not None

    def _remember(self, resource: Resource, body: Json, memory: _Memory) -> None:
        cache = self._child_caches.get(resource)
        if cache is not None and body["metadata"].get("labels", {}).get(MANAGED_BY_LABEL) == PRODUCT:
            memory.unwatched.pop(resource, None)
            cache.put(body, notify=False)
        else:  # No watch would ever take it out of a cache.
            memory.unwatched[resource] = Secret.read(body) if cache is None else cache.read(body)

    def _forget(self, resource: Resource, meta: Meta, memory: _Memory, version: int) -> None:
        memory.unwatched.pop(resource, None)
        if resource in self._child_caches:
            self._child_caches[resource].evict(meta.key, meta.uid, version)

    async def _refresh_session(self, meta: Meta) -> None:
        if body := await self._client.get(SESSIONS, meta.key):
            self._caches.sessions.put(body, notify=False)
        else:
            self._caches.sessions.evict(meta.key, meta.uid, meta.version)

    async def _report(self, session: Session | UnreadableSession, status: SessionStatus) -> None:
        try:
            body = await self._client.set_fields(
                SESSIONS, session.meta, {"/status": status.to_json()}, "status"
            )
        except ApiError as error:
            if error.code not in (404, 409):
                raise
            await self._refresh_session(session.meta)
            return
        self._caches.sessions.put(body, notify=False)
        for reason, message, warning in transitions(session.status, status):
            log.info("%s: %s", reason, message, extra={"session": str(session.meta.key)})
            await record_event(self._client, SESSIONS, session.meta, reason, message, warning=warning)


def _key_of(body: Json) -> Key:
    return Key(body["metadata"]["namespace"], body["metadata"]["name"])
