"""Carries out a session's plans. It makes the API calls, and leaves every decision to `plan.py`.

One reconcile is a loop: take a snapshot, plan, and apply the plan. The replies go straight into the caches, so
the next round sees its own writes without waiting for a watch. The loop ends when the plan has no step left and
its status is stored. A write that the API server refuses goes into the next snapshot, and the planner
turns it into a reason in status.

While many sessions wait, a reconcile ends as soon as it has created the Pod, and the session goes to the back of the
queue. A status and its Event cost the API server more than a Pod does. So the other desktops start sooner, and a
Pod that is ready by its session's next turn needs one status instead of two.

Caches lag behind the cluster. Patches and deletes carry preconditions, so a stale plan fails and is made again.
A create cannot carry one, and some decisions cannot be taken back, so the reconciler first reads live whatever
those depend on.
"""

import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import replace
from datetime import UTC, datetime

from vdi_operator.api.meta import Key, Meta
from vdi_operator.api.resources import SESSIONS, TEMPLATES
from vdi_operator.api.session import Session, State, UnreadableSession
from vdi_operator.api.status import SessionStatus
from vdi_operator.kube.apply import apply_write, is_conflict, write_status
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import ApiError
from vdi_operator.kube.events import Warnings, record_event
from vdi_operator.kube.queue import Result
from vdi_operator.kube.writes import Create, Delete
from vdi_operator.policy.expiry import published_expiry_has_passed
from vdi_operator.policy.limits import ActivityReports
from vdi_operator.policy.problem import Reason
from vdi_operator.policy.record import restart_is_requested
from vdi_operator.session.caches import Caches
from vdi_operator.session.lookups import LiveLocks, Lookups, read_pod_live
from vdi_operator.session.observe import Observer
from vdi_operator.session.plan import Plan, plan, plan_unmanaged
from vdi_operator.session.quota import UserQuota
from vdi_operator.session.snapshot import GatewayAddress
from vdi_operator.session.status.events import events_for
from vdi_operator.session.status.metrics import count_transition
from vdi_operator.session.steps import Lookup
from vdi_operator.session.writer import ChildWriter, StaleSnapshot
from vdi_operator.workload.password import KeyRing

log = logging.getLogger(__name__)

# A session that is still changing after this many rounds goes back into the queue, so that it frees its worker.
_MAX_ROUNDS = 16


class SessionReconciler:
    def __init__(
        self,
        client: Client,
        caches: Caches,
        keys: Callable[[], KeyRing],
        gateway: GatewayAddress,
        reports: Callable[[], ActivityReports],
        quota: UserQuota | None,
        has_backlog: Callable[[], bool],
    ) -> None:
        self._client = client
        self._caches = caches
        self._quota = quota
        self._has_backlog = has_backlog
        self._status_deferred: set[Key] = set()
        """Sessions that have got their Pod during a backlog. They may lack a status, but are no longer new."""
        self._warnings = Warnings(client)
        self._live_locks = LiveLocks(client, caches)
        self._observer = Observer(caches, keys, gateway, reports, quota)

    async def reconcile(self, key: Key) -> Result:
        first, was_deferred = self._caches.sessions.get(key), key in self._status_deferred
        self._status_deferred.discard(key)
        if first is None:
            return Result()  # The garbage collector deletes the children of a deleted session.
        children, lookups = ChildWriter(self._client, self._caches), Lookups(self._client, self._warnings)
        # A session without a status has just come from the watch, so it exists. Any other is read live before
        # its first write: it may have been deleted, and the loss of its children may have reached us first.
        is_new = known_to_exist = first.status.observed_generation < 0 and not was_deferred
        if isinstance(first, Session):
            await self._read_ahead_of_watches(first)

        for _ in range(_MAX_ROUNDS):
            session = self._caches.sessions.get(key)
            if session is None or session.meta.uid != first.meta.uid:
                return Result(retry=session is not None)
            planned = self._plan(session, children, lookups)
            if planned.status == session.status:
                return Result(planned.retry, planned.deadline, children.blocker)
            if planned.steps and not known_to_exist:
                await self._read_session_live(session.meta)
                known_to_exist = True
                continue
            async with self._within_quota(session, planned) as allowed:
                if allowed and planned.status:
                    if await self._write_status(session, planned.status) and planned.is_last:
                        return Result(planned.retry, planned.deadline, children.blocker)
                elif allowed:
                    await self._apply(planned, children, lookups, read_before_create=not is_new)
                    if planned.creates_pod and not children.errors and self._has_backlog():
                        self._status_deferred.add(key)
                        return Result(deadline=datetime.now(UTC))
        return Result(retry=True)

    def _plan(self, session: Session | UnreadableSession, children: ChildWriter, lookups: Lookups) -> Plan:
        now = datetime.now(UTC)
        if isinstance(session, Session) and not session.meta.deleting:
            return plan(self._observer.snapshot(session, children, lookups), now)
        if children.errors:
            # Deleting the Pod was refused. Status is written now, and the delete is retried later.
            return replace(plan_unmanaged(session, None, now), retry=True)
        pod = self._caches.pod_in_status(session)
        return plan_unmanaged(
            session, pod, now, locked=bool(pod and pod.user and self._caches.lock_of(pod.user))
        )

    def _within_quota(
        self, session: Session | UnreadableSession, planned: Plan
    ) -> AbstractAsyncContextManager[bool]:
        if planned.uses_quota and self._quota and isinstance(session, Session):
            return self._quota.admit(session)
        return nullcontext(True)

    async def _apply(
        self, planned: Plan, children: ChildWriter, lookups: Lookups, *, read_before_create: bool
    ) -> None:
        creates = [step for step in planned.steps if isinstance(step, Create)]
        with suppress(StaleSnapshot):
            # A child that needs another is planned only once that exists, so one plan's creates are independent.
            if len(planned.steps) == len(creates) > 1:
                await children.create_together(creates, read_before_create=read_before_create)
                return
            for step in planned.steps:
                if isinstance(step, Lookup):
                    await lookups.read(step)
                elif isinstance(step, Delete) and step.resource is SESSIONS:
                    await self._delete_session(step, children)
                else:
                    await children.write(step, read_before_create=read_before_create)

    async def _delete_session(self, step: Delete, children: ChildWriter) -> None:
        if await self._hold_was_just_placed(step.key):
            return
        try:
            await apply_write(self._client, step)
            log.info("Deleted, as its template's deleteAfterExpiry asks", extra={"session": str(step.key)})
        except ApiError as error:
            if not is_conflict(error, step):
                children.errors[SESSIONS] = error
        await self._read_session_live(step.meta)

    async def _hold_was_just_placed(self, key: Key) -> bool:
        """Reads the locks live, because a delete cannot carry a precondition on another object."""
        await self._live_locks.read()
        session = self._caches.sessions.get(key)
        lock = self._caches.lock_of(session.spec.user) if isinstance(session, Session) else None
        return lock is not None and lock.spec.hold

    async def _write_status(self, session: Session | UnreadableSession, status: SessionStatus) -> bool:
        """Returns False if the session has changed or gone since it was read."""
        written = await write_status(self._client, SESSIONS, session.meta, status)
        if written is None:
            await self._read_session_live(session.meta)
            return False
        self._caches.sessions.put(written, notify=False)
        count_transition(session, status, self._caches)
        for reason, message, warning in events_for(session.status, status):
            log.info("%s: %s", reason, message, extra={"session": str(session.meta.key)})
            await record_event(self._client, SESSIONS, session.meta, reason, message, warning=warning)
        return True

    async def _read_ahead_of_watches(self, session: Session) -> None:
        """Reads the template and the Pod live, in the cases where a stale copy would do lasting harm."""
        status, name = session.status, session.spec.template
        may_adopt = self._may_adopt_warm_pod(session)
        template_must_be_fresh = (
            # A template is often applied together with its session, and must not be reported as missing.
            (not self._caches.template(name) and status.reason != Reason.TEMPLATE_NOT_FOUND)
            # A restart often follows an edit of the template, and is meant to apply that edit.
            or restart_is_requested(session, status.pod_uid)
            # An edit may have taken back the deleteAfterExpiry that is about to delete the session.
            or published_expiry_has_passed(session, datetime.now(UTC))
            # An edit may have made the warm Pods outdated.
            or may_adopt
        )
        if template_must_be_fresh and (body := await self._client.get(TEMPLATES, Key("", name))):
            self._caches.templates.put(body)
        if may_adopt:
            # An earlier create may have succeeded without a reply, and a session gets only one Pod.
            await read_pod_live(self._client, self._caches, session)

    def _may_adopt_warm_pod(self, session: Session) -> bool:
        pod = self._caches.pod_in_status(session)
        has_desktop = pod and not (pod.is_warm or pod.finished or pod.meta.deleting)
        return (
            not has_desktop and session.spec.state is State.RUNNING and bool(self._caches.warm_pods(session))
        )

    async def _read_session_live(self, meta: Meta) -> None:
        if body := await self._client.get(SESSIONS, meta.key):
            self._caches.sessions.put(body, notify=False)
        else:
            self._caches.sessions.evict(meta.key, meta.uid, meta.version)
