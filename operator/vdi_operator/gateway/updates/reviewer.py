"""Asks about each stream's permissions when it opens, and again when they may have changed.

Most people's streams are asked about again only after a change to a role or a binding that names them. A stream that
shows other people's sessions by a permission is also asked about now and then, because a webhook has no watch.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Iterable, Iterator

from vdi_operator.gateway.auth.authorizer import CACHE_SECONDS, OUTAGE_CACHE_SECONDS
from vdi_operator.gateway.auth.role_bindings import subjects_of
from vdi_operator.gateway.services import Services
from vdi_operator.gateway.updates.permissions import Permissions, ask_permissions, ask_startable
from vdi_operator.gateway.updates.stream import Stream
from vdi_operator.kube.errors import KubeError

log = logging.getLogger(__name__)

_WORKERS_FOR_EACH_QUEUE = 4
_RETRY_SECONDS = 1
_SELDOM_SECONDS = 60


def _subjects(stream: Stream) -> set[str]:
    return {*subjects_of(stream.principal.person), *(f"session {uid}" for uid in stream.confined_to())}


class Reviewer:
    def __init__(self, services: Services, on_change: Callable[[Stream], None]) -> None:
        self._services = services
        self._on_change = on_change
        self._open: set[Stream] = set()
        self._by_subject: dict[str, set[Stream]] = {}
        self._privileged: set[Stream] = set()
        # Each queue has its own workers, so that thousands of new portals delay no review that could end an access.
        self._urgent, self._ordinary, self._failed = (asyncio.Queue[Stream]() for _ in range(3))
        self._slow = asyncio.Queue[Stream]()
        """Home pages that have their templates, and wait for a review in every namespace."""
        self._waiting: set[Stream] = set()
        self._in_progress: dict[Stream, bool] = {}
        """Says for each whether it must be asked about again, because something has changed meanwhile."""
        services.bindings.on_change(self._request_for)

    @contextlib.contextmanager
    def reviewing(self, stream: Stream) -> Iterator[None]:
        self._open.add(stream)
        for subject in _subjects(stream):
            self._by_subject.setdefault(subject, set()).add(stream)
        self.request(stream)
        try:
            yield
        finally:
            self._open.remove(stream)
            self._privileged.discard(stream)
            for subject in _subjects(stream):
                self._by_subject[subject].remove(stream)
                if not self._by_subject[subject]:
                    del self._by_subject[subject]

    def request(self, stream: Stream) -> None:
        if stream in self._in_progress:
            self._in_progress[stream] = True
        elif stream not in self._waiting:
            self._waiting.add(stream)
            is_slow = stream.permissions and self._asks_everywhere(stream)
            (self._urgent if not stream.is_home else self._slow if is_slow else self._ordinary).put_nowait(
                stream
            )

    def ask_about_new_session(self, uid: str) -> None:
        """A stream may be confined to a session that has reached this replica only now."""
        self._request_for([f"session {uid}"])

    def ask_about_new_namespace(self) -> None:
        """Only namespaces that had sessions were asked about. Home pages are too many to ask about again."""
        if not self._services.bindings.hints_are_complete():
            for stream in self._open:
                if not stream.is_home and self._asks_everywhere(stream):
                    self.request(stream)

    def ask_about_new_template(self) -> None:
        """Those who may use every template need no review for a new one."""
        for stream in self._open:
            held = stream.permissions
            if stream.is_home and (held is None or any(usable is not None for _, usable in held.startable)):
                self.request(stream)

    def review_privileged(self) -> None:
        """Call this every second."""
        now, is_stale = time.monotonic(), self._services.lister.is_stale()
        is_watched = self._services.bindings.reports_every_change()
        for stream in list(self._privileged):
            assert stream.permissions
            age = now - stream.permissions.asked_at
            period = _SELDOM_SECONDS if is_watched or not stream.shows_by_permission else CACHE_SECONDS
            if stream.shows_by_permission and (is_stale or age > period + OUTAGE_CACHE_SECONDS):
                self._store(stream, None)
                self.request(stream)
            elif age > period and stream not in self._in_progress:
                self.request(stream)

    async def ask(self, stream: Stream, *, templates_only: bool = False) -> Permissions | None:
        """Returns None if they are unknown."""
        try:
            if templates_only:
                return await ask_startable(self._services, stream.principal)
            permissions = await ask_permissions(
                self._services, stream.principal, stream.uid, with_templates=stream.is_home
            )
        except KubeError as error:
            log.debug("Cannot review a portal's permissions: %s", error)
            return None
        # The authorizer's cache may still answer. But with stale caches, nobody reaches others' desktops.
        is_cut_off = (
            stream.shows_by_permission and permissions.is_privileged() and self._services.lister.is_stale()
        )
        return None if is_cut_off else permissions

    async def run(self) -> None:
        async with asyncio.TaskGroup() as workers:
            for queue in (self._urgent, self._ordinary, self._slow, self._failed) * _WORKERS_FOR_EACH_QUEUE:
                workers.create_task(self._work(queue))

    async def _work(self, queue: asyncio.Queue[Stream]) -> None:
        while True:
            stream = await queue.get()
            await self._services.pacer.pause()
            self._waiting.remove(stream)
            if stream not in self._open:
                continue
            self._in_progress[stream] = False
            templates_only = (
                queue is self._ordinary and not stream.permissions and self._asks_everywhere(stream)
            )
            permissions = await self.ask(stream, templates_only=templates_only)
            is_outdated = self._in_progress.pop(stream)
            if stream not in self._open:
                continue
            self._store(stream, permissions)
            if permissions is None:
                self._waiting.add(stream)
                if queue is self._failed:
                    await asyncio.sleep(_RETRY_SECONDS)
                self._failed.put_nowait(stream)
            elif is_outdated or templates_only:
                self.request(stream)

    def _asks_everywhere(self, stream: Stream) -> bool:
        return not (stream.is_confined or self._services.bindings.hints_are_complete())

    def _store(self, stream: Stream, permissions: Permissions | None) -> None:
        if permissions and permissions.is_privileged():
            self._privileged.add(stream)
        else:
            self._privileged.discard(stream)
        if stream.set_permissions(permissions):
            self._on_change(stream)

    def _request_for(self, subjects: Iterable[str]) -> None:
        for subject in subjects:
            for stream in self._by_subject.get(subject, ()):
                self.request(stream)
