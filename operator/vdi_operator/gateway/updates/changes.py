"""Turns each change to something that a portal shows into the topics that it concerns.

Whatever a stream's message reads must be followed here. Otherwise an open page would keep showing the old state.
"""

import asyncio
import contextlib
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from aiohttp import web

from vdi_operator.actions.homes import owner_of
from vdi_operator.api.meta import Key
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.listing.entries import Entry
from vdi_operator.gateway.services import Services
from vdi_operator.gateway.updates.dispatcher import Dispatcher
from vdi_operator.gateway.updates.restore_watch import RestoreWatch
from vdi_operator.gateway.updates.reviewer import Reviewer
from vdi_operator.gateway.updates.shared_views import SharedViews
from vdi_operator.gateway.updates.stream import Sources, Stream
from vdi_operator.gateway.updates.topics import About, Topic, pool_topic
from vdi_operator.workload.pod_state import Pod
from vdi_operator.workload.pvc import Pvc

_TICK_SECONDS = 1
# A watch that breaks is usually back at once, which is not worth a warning on every page.
_FAILING_TICKS = 3
# Each filter that is in use adds to the cost of every change to a session in its list.
_MAX_FILTERED_STREAMS_PER_USER = 16


class Updates:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._lister = lister = services.lister
        self._views = SharedViews(services, self._session_changed)
        self._restores = RestoreWatch(services.client, services.settings.watch_seconds)
        self.sources = Sources(services, self._views, self._restores, services.pacer)
        self.request_sources = self.sources._replace(pacer=services.request_pacer)
        self.dispatcher = Dispatcher(services.pacer)
        self.reviewer = Reviewer(services, self.dispatcher.refresh)
        self._changed = self.dispatcher.changed
        self._warm: set[tuple[str, str]] = set()
        self._namespaces: set[str] = set()
        self._filtered: Counter[str] = Counter()
        services.index.on_change(self._follow_entry)
        lister.pods.on_change(self._follow_pod)
        lister.pvcs.on_change(self._follow_pvc)
        lister.templates.track(self._follow_template)
        lister.locks.on_change(self._follow_lock)
        lister.presence.on_change(self._session_changed)
        lister.announcements.on_change(lambda _: self._changed(Topic(About.STATE)))
        self._restores.cache.on_change(lambda restore: self._session_changed(*restore.meta.owners))

    def counted(self, stream: Stream) -> contextlib.AbstractContextManager[None]:
        """Counts a stream against its user's limits while the block runs, or raises 429."""
        if stream.is_filtered:
            return self._counted_as_filtered(stream)
        return self._services.connections.counted(stream.principal)

    @contextlib.contextmanager
    def _counted_as_filtered(self, stream: Stream) -> Iterator[None]:
        user, limit = stream.principal.person.name, _MAX_FILTERED_STREAMS_PER_USER
        if self._filtered[user] >= limit:
            raise HttpError(429, f"You have {limit} filtered lists open, which is the limit. Close one.")
        self._filtered[user] += 1
        try:
            with self._services.connections.counted(stream.principal):
                yield
        finally:
            self._filtered[user] -= 1
            if not self._filtered[user]:
                del self._filtered[user]

    async def run(self, namespaces: Sequence[str]) -> None:
        await self._lister.manager.synced.wait()
        async with asyncio.TaskGroup() as jobs:
            jobs.create_task(self.dispatcher.run())
            jobs.create_task(self.dispatcher.send_heartbeats(self._services.settings.ping_seconds))
            jobs.create_task(self.reviewer.run())
            jobs.create_task(self._tick())
            jobs.create_task(self._restores.watch.run(namespaces))

    async def _tick(self) -> None:
        """Looks at what has no event. Its cost does not grow with the number of ordinary portals."""
        lister, failing, state, presence = self._lister, 0, (True, False), False
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            failing = failing + 1 if lister.manager.is_failing(lister.sessions) else 0
            self.dispatcher.is_in_touch = failing < _FAILING_TICKS and not lister.is_stale()
            state_before, state = state, (self.dispatcher.is_in_touch, self._restores.watch.is_current())
            if state != state_before:
                self._changed(Topic(About.STATE))
            presence_before, presence = (
                presence,
                lister.may_miss_connections() or self._services.presence.is_failing,
            )
            if presence != presence_before:
                lister.notify_all_subscribers()
            # A view is shared only to get through a burst. Kept for longer, its countdown would be wrong.
            self._views.forget_all()
            self.dispatcher.retry_slow_readers()
            self.reviewer.review_privileged()

    def _session_changed(self, *uids: str, in_bulk: bool = False) -> None:
        for uid in uids:
            self._views.forget_session(uid)
            self._changed(Topic(About.SESSION, uid), in_bulk=in_bulk)

    def _follow_entry(self, old: Entry | None, new: Entry | None, in_bulk: bool) -> None:
        entries = [entry for entry in (old, new) if entry]
        key = entries[0].key
        self._session_changed(*{entry.uid for entry in entries}, in_bulk=in_bulk)
        if old is new and in_bulk:
            return
        for user in {*(entry.owner for entry in entries), *self._lister.users_with_home_for(key)}:
            self._changed(Topic(About.OWNER, user), in_bulk=in_bulk)
        if old is new:
            return
        before, after = (one.audiences.union(one.guests) if one else frozenset() for one in (old, new))
        is_replaced = old and new and (old.uid, old.owner) != (new.uid, new.owner)
        for audience in before | after:
            self._changed(Topic(About.DETAILS, audience), key, in_bulk=in_bulk)
            if is_replaced or (audience in before) != (audience in after):
                self._changed(Topic(About.MEMBERS, audience), key, in_bulk=in_bulk)
        if self._lister.has_sessions_in(key.namespace) != (key.namespace in self._namespaces):
            self._namespaces ^= {key.namespace}
            self._changed(Topic(About.NAMESPACES))
            if key.namespace in self._namespaces:
                self.reviewer.ask_about_new_namespace()
        if old is None:
            self.reviewer.ask_about_new_session(entries[0].uid)

    def _follow_pod(self, pod: Pod) -> None:
        for session in filter(None, map(self._lister.session_with_uid, pod.meta.owners)):
            self._session_changed(session.meta.uid)
            self._changed(Topic(About.OWNER, session.spec.user))
        pool = pod.meta.namespace, pod.template or ""
        if self._lister.has_warm_pods(*pool) != (pool in self._warm):
            self._warm ^= {pool}
            if pool[0] in self._services.settings.session_namespaces:
                for namespace, template in itertools.product((pool[0], ""), (pool[1], "")):
                    self._changed(pool_topic(namespace, template))

    def _follow_pvc(self, pvc: Pvc) -> None:
        if owner := owner_of(pvc):
            self._changed(Topic(About.OWNER, owner.user))
            if session := self._lister.session(Key(pvc.meta.namespace, owner.session)):
                self._session_changed(session.meta.uid)

    def _follow_template(self, old: object, new: object) -> None:
        """The index reports the sessions that use it."""
        self._views.forget_all()
        self._changed(Topic(About.TEMPLATES))
        if new and type(old) is not type(new):
            self.reviewer.ask_about_new_template()

    def _follow_lock(self, _: object) -> None:
        """The index reports the sessions of the locked person."""
        self._views.forget_all()
        self._changed(Topic(About.LOCKS))


UPDATES = web.AppKey("updates", Updates)
