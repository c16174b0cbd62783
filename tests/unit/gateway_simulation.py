"""The gateway's real services, with thousands of sessions, on a clock that jumps and a cluster that is a dictionary."""

import asyncio
import contextlib
import itertools
import selectors
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from unittest.mock import patch

from samples import metadata

from vdi_operator.api.heartbeat import heartbeats_in
from vdi_operator.api.meta import Meta
from vdi_operator.api.names import child_name
from vdi_operator.api.resources import LEASES, PODS, SESSIONS, TEMPLATES
from vdi_operator.gateway.activity.heartbeat import HeartbeatSender
from vdi_operator.gateway.lister import Lister
from vdi_operator.gateway.records import Records

CALL_SECONDS = 0.01


def simulate(story):
    """Runs a coroutine. Whenever it would wait, the clocks jump to the end of the wait."""
    clock = SimpleNamespace(now=1000.0)

    class Jumping(selectors.DefaultSelector):
        def select(self, timeout=None):
            assert timeout is not None, "The story waits for something that will never happen."
            clock.now += timeout
            return []

    epoch = time.time() - clock.now
    with (
        patch("time.monotonic", lambda: clock.now),
        patch("time.time", lambda: epoch + clock.now),
        asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(Jumping())) as runner,
    ):
        return runner.run(story)


class Cluster:
    """Stands in for the client, and fills the caches as the watches would."""

    def __init__(self):
        self.calls = Counter()
        self.hanging = set()
        """The namespaces in which a write never returns."""
        self.reported = Counter()
        self.heartbeat_annotations = {}
        self._versions = itertools.count(1)
        self._tasks = []
        self._created = {}
        self.records = Records(self, "system")
        self.lister = Lister(self, self.records, "system", 30)
        self.lister.manager.synced.set()
        caches = self.lister.sessions, self.lister.templates, self.lister.locks, self.lister.pods
        self._caches = {cache.resource: cache for cache in caches}

    def put(self, resource, body):
        body["metadata"]["resourceVersion"] = str(next(self._versions))
        self._caches[resource].put(body)
        return self._caches[resource].get(Meta.read(body).key)

    def template(self, **lifecycle):
        spec = {"image": "desktop:1", "agent": {"enabled": True}, "lifecycle": lifecycle}
        self.put(TEMPLATES, {"metadata": metadata("xfce", namespace=""), "spec": spec})

    def running(self, name, namespace="desktops", *, idle_for=timedelta(days=1), status=None, **spec):
        """Stores a session whose user has its name, and its Pod."""
        own = metadata(name, namespace=namespace)
        owner = {"uid": own["uid"], "kind": "VDISession"}
        pod = metadata(child_name(name, name), namespace=namespace, ownerReferences=[owner])
        self.put(PODS, {"metadata": pod, "spec": {"containers": []}})
        started = {"phase": "Running", "startTime": (datetime.now(UTC) - idle_for).isoformat()}
        spec = {"user": name, "template": "xfce", **spec}
        return self.put(SESSIONS, {"metadata": own, "spec": spec, "status": started | (status or {})})

    def start(self, *jobs):
        self._tasks += map(asyncio.create_task, jobs)

    def start_heartbeat(self, activity, cpu):
        self.start(
            activity.run(),
            cpu.run(),
            HeartbeatSender(self, "system", "one", self.lister, activity, cpu).run(),
        )

    def heartbeat(self):
        [only] = heartbeats_in(self.heartbeat_annotations).values()
        return only

    @contextlib.contextmanager
    def counting(self, owner, method):
        """Yields a list that grows by one with each call of the method."""
        calls, real = [], getattr(owner, method)
        with patch.object(owner, method, lambda *args, **more: calls.append(None) or real(*args, **more)):
            yield calls

    async def _write(self, verb, resource, namespace):
        self.calls[verb, resource] += 1
        await asyncio.sleep(3600 if namespace in self.hanging else CALL_SECONDS)

    async def create(self, resource, body):
        await self._write("create", resource, body["metadata"]["namespace"])
        version = next(self._versions)
        stamp = {"uid": f"{version:08}", "resourceVersion": str(version)}
        stored = body | {"metadata": metadata() | body["metadata"] | stamp}
        self._created[stamp["uid"]] = stored
        return stored

    async def merge(self, resource, meta, _):
        await self._write("patch", resource, meta.namespace)
        if resource is SESSIONS:
            self.reported[meta.name] += 1
            return {}
        stored = self._created[meta.uid]
        return stored | {"metadata": stored["metadata"] | {"resourceVersion": str(next(self._versions))}}

    async def delete(self, resource, meta):
        await self._write("delete", resource, meta.namespace)

    async def call(self, _method, _path, body, **_):
        """Only the heartbeat is written this way."""
        await self._write("heartbeat", LEASES, "system")
        self.heartbeat_annotations |= body["metadata"]["annotations"]
        return {"metadata": {"annotations": self.heartbeat_annotations}}
