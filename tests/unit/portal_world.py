"""The gateway's caches, index and streams in one process. The test plays the API server and the browsers."""

import asyncio
import contextlib
import dataclasses
import itertools
import json
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from samples import metadata

from vdi_operator.api.meta import Key
from vdi_operator.gateway import pacer
from vdi_operator.gateway.auth.authenticator import Principal
from vdi_operator.gateway.services import Services
from vdi_operator.gateway.settings import Branding, NamespaceDiscovery, Settings
from vdi_operator.gateway.updates.changes import Updates
from vdi_operator.gateway.updates.models import Subscription, Update
from vdi_operator.gateway.updates.stream import Stream
from vdi_operator.kube.manager import cancel
from vdi_operator.policy.access import Person

SETTINGS = Settings(
    system_namespace="vdi",
    watched=(),
    session_namespaces=("desktops",),
    namespace_discovery=NamespaceDiscovery.ROLE_BINDINGS,
    url=None,
    desktop_domain=None,
    oidc=None,
    branding=Branding(name="Desktops", logo=None, support_url=None),
    novnc=Path("/nonexistent"),
    watch_seconds=20,
    sign_in_seconds=3600,
    ping_seconds=20,
    max_sessions_per_user=10,
    max_connections_per_user=10,
)


class Reviews:
    """Answers access reviews. `allowed` holds (user, verb, namespace), where "" is the whole cluster."""

    def __init__(self):
        self.allowed, self.asked, self.status = set(), [], {}

    async def create(self, _resource, body):
        asked = body["spec"]["user"], *map(body["spec"]["resourceAttributes"].get, ("verb", "namespace"))
        self.asked.append(asked)
        await asyncio.sleep(0)
        allowed = not self.allowed.isdisjoint([asked, (*asked[:2], "")])
        return {"status": {"allowed": allowed} | self.status}


class Page:
    """Stands for a websocket, its transport, and the page that puts its messages together."""

    closed = False

    def __init__(self):
        self.messages, self.fields, self.views, self.unread_bytes = [], {}, {}, 0

    async def send_str(self, text):
        self.messages.append(message := json.loads(text))
        self.views |= {view["uid"]: view for view in message.get("sessions", ())}
        self.fields |= {name: value for name, value in message.items() if name != "sessions"}

    def is_closing(self):
        return False

    def get_write_buffer_size(self):
        return self.unread_bytes

    def shown(self):
        uids = [*self.fields.get("own", ()), *(self.fields["page"] or {}).get("uids", ())]
        state = self.fields | {"sessions": [self.views[uid] for uid in uids]}
        Update.model_validate(state)
        return state


def principal(user, *groups):
    return Principal(Person(user, groups), expires=4e9)


def run(story, *arguments, **settings):
    """Runs a story in a new world. A slice of time would depend on the clock, so each step gets its own."""

    async def tell():
        async with World(**settings) as world, asyncio.timeout(60):
            return await story(world, *arguments)

    with patch.object(pacer, "_SLICE_SECONDS", -1):
        return asyncio.run(tell())


class World:
    def __init__(self, **settings):
        self.reviews = Reviews()
        self.services = Services(self.reviews, dataclasses.replace(SETTINGS, **settings), None)
        self.lister = self.services.lister
        self.updates = Updates(self.services)
        self.roles, _, self.role_bindings, _ = self.services.bindings._watch._caches
        self._versions = itertools.count(1)
        self._pages = contextlib.ExitStack()

    async def __aenter__(self):
        jobs = self.services.index.run(), self.updates.dispatcher.run(), self.updates.reviewer.run()
        self._tasks = [asyncio.create_task(job) for job in jobs]
        self.template()
        return self

    async def __aexit__(self, *_):
        self._pages.close()
        await cancel(self._tasks)

    def put(self, cache, name, meta=None, **body):
        stamp = {"resourceVersion": str(next(self._versions))} | (meta or {})
        cache.put({"metadata": metadata(name, **stamp), **body})

    def delete(self, cache, name, namespace=""):
        if found := cache.get(Key(namespace, name)):
            cache.evict(found.meta.key, found.meta.uid, next(self._versions))

    def template(self, **spec):
        self.put(self.lister.templates, "xfce", {"namespace": ""}, spec={"image": "desktop:1", **spec})

    def session(self, name, phase="Running", meta=None, **spec):
        status = {"phase": phase, "observedGeneration": 1}
        self.put(
            self.lister.sessions, name, meta, spec={"user": name, "template": "xfce", **spec}, status=status
        )

    def watch_rbac(self, *, has_webhook=False):
        """Until this is called, the gateway acts as if it may not read roles and bindings."""
        bindings = self.services.bindings
        bindings._watch._informers = [SimpleNamespace(silence_seconds=lambda: 0)]
        bindings._watch.started.set()
        bindings._has_other_authorizers = has_webhook

    def bind(self, user, verb, namespace, meta=None):
        """Makes a Role and a RoleBinding with the user's name, and lets the reviews agree with them."""
        meta = {"namespace": namespace, "uid": f"{namespace}-{user}"} | (meta or {})
        self.put(self.roles, user, meta, rules=[{"apiGroups": ["*"], "resources": ["*"], "verbs": [verb]}])
        subjects = [{"kind": "User", "name": user}]
        self.put(self.role_bindings, user, meta, roleRef={"kind": "Role", "name": user}, subjects=subjects)
        self.reviews.allowed.add((user, verb, namespace))

    def open(self, who, **query):
        page, stream = Page(), Stream(self.updates.sources, who, Subscription.model_validate(query))
        self._pages.enter_context(self.updates.dispatcher.serving(stream, page, page))
        self._pages.enter_context(self.updates.reviewer.reviewing(stream))
        return page

    async def read_once(self, who, **query):
        page, stream = Page(), Stream(self.updates.sources, who, Subscription.model_validate(query))
        stream.set_permissions(await self.updates.reviewer.ask(stream))
        await page.send_str(await stream.next_message(is_in_touch=True))
        return page.shown()

    async def settle(self):
        """Returns once nothing is left to do."""
        dispatcher, reviewer = self.updates.dispatcher, self.updates.reviewer
        while (
            not self.services.index.caught_up.is_set()
            or dispatcher._has_work.is_set()
            or reviewer._waiting
            or reviewer._in_progress
            or self.services.pacer._turn.locked()
        ):
            assert not any(task.done() for task in self._tasks)
            await asyncio.sleep(0)
