"""The connection that a verb is handed, with the look-ups that several verbs need."""

import asyncio
import contextlib
import signal
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

import click

from vdi_operator.actions import sessions
from vdi_operator.actions.preflight import KINDS, check_crds
from vdi_operator.actions.summaries import PodSummary, SessionSummary, TemplateSummary
from vdi_operator.api.meta import Json, Key, Resource
from vdi_operator.api.resources import PODS, SESSIONS, TEMPLATES
from vdi_operator.api.session import Session
from vdi_operator.cli.command import DEFAULT_SYSTEM_NAMESPACE, Flags
from vdi_operator.cli.refusals import CliClient
from vdi_operator.cli.terminal import Failure, dump, note, say, table
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import ApiError, KubeError
from vdi_operator.kube.login import Login
from vdi_operator.policy.user_names import quote_names

if TYPE_CHECKING:
    from vdi_operator.api.template import Template

T = TypeVar("T")

_EXIT_INTERRUPTED = 130


class Cluster:
    """A client together with the flags of one run, which choose the namespace and the output format."""

    def __init__(self, client: Client, flags: Flags) -> None:
        self.client = client
        self.flags = flags
        self.namespace = flags.namespace or client.login.namespace
        self._user: str | None = None

    @property
    def scope(self) -> str:
        """Where `list_objects` looks, in words for a message."""
        return "any namespace" if self.flags.all_namespaces else f'namespace "{self.namespace}"'

    async def user(self) -> str:
        """The caller's user name, as the API server knows it."""
        from vdi_operator.actions import tickets

        self._user = self._user or (await tickets.who_am_i(self.client)).name
        return self._user

    async def list_objects(self, resource: Resource, labels: str = "") -> list[Json]:
        """Lists objects in the chosen namespace, or in all of them with -A."""
        return await self._list(resource, "" if self.flags.all_namespaces else self.namespace, labels)

    async def list_sessions(self, labels: str = "") -> list[SessionSummary]:
        return [SessionSummary.read(body) for body in await self.list_objects(SESSIONS, labels)]

    async def list_templates(self) -> list[TemplateSummary]:
        return [TemplateSummary.read(body) for body in await self.list_objects(TEMPLATES)]

    async def list_offered_templates(self) -> list[str]:
        """The names of the templates that are offered in the chosen namespace.

        One that this version cannot read is included, because the operator may be of a later version.
        """
        from vdi_operator.api.template import Template, read_template

        return [
            template.meta.name
            for template in map(read_template, await self.list_objects(TEMPLATES))
            if not isinstance(template, Template) or template.spec.is_offered_in(self.namespace)
        ]

    async def list_pods(self, namespace: str) -> list[PodSummary]:
        """Lists a namespace's Pods, or nothing if the caller may not."""
        return [PodSummary.read(body) for body in await unless_forbidden(self._list(PODS, namespace)) or ()]

    async def list_system_objects(
        self, resource: Resource, namespace: str | None, *, labels: str = "", fields: str = ""
    ) -> list[Json]:
        """Lists objects in the namespace where vdi-operator is installed.

        If that is not given, the default one is tried first, because few people may search the whole cluster.
        """
        found = await self._list(resource, namespace or DEFAULT_SYSTEM_NAMESPACE, labels, fields)
        if found or namespace:
            return found
        return await unless_forbidden(self._list(resource, "", labels, fields)) or []

    async def _list(
        self, resource: Resource, namespace: str, labels: str = "", fields: str = ""
    ) -> list[Json]:
        return [body async for body in self.client.list(resource, namespace, labels=labels, fields=fields)]

    async def get_template(self, name: str) -> "Template | None":
        """Returns None if the template is missing, invalid, or hidden from the caller."""
        from vdi_operator.api.template import Template, read_template

        body = await unless_forbidden(self.client.get(TEMPLATES, Key("", name)))
        template = body and read_template(body)
        return template if isinstance(template, Template) else None

    async def scratch_home_warning(self, session: Session) -> str | None:
        """Says which files a stop loses, if the session has a PVC but its template keeps HOME off it."""
        from vdi_operator.policy.pod_template import has_scratch_home

        template = (
            await self.get_template(session.spec.template) if session.spec.persistence.enabled else None
        )
        if not (template and has_scratch_home(template.spec)):
            return None
        volume = template.spec.persistence.mount_path
        return f"Its HOME is scratch space, so files outside {volume} are lost whenever the desktop stops."

    async def get_own_session(self, name: str) -> SessionSummary | None:
        """The caller's session of this name, or else the one that `vdi start` derives from this name."""
        user = await self.user()
        for candidate in (name, sessions.session_name(name, user)):
            body = await self.client.get(SESSIONS, Key(self.namespace, candidate))
            if body and (session := SessionSummary.read(body)).user == user:
                return session
        return None

    async def find_session(self, name: str) -> Session:
        return sessions.readable(await self.find_session_body(name))

    async def find_session_body(self, name: str) -> Json:
        """Resolves a SESSION argument, which is the name of a session or of the template of one's own.

        The caller's own sessions come first, so that nobody can take over "xfce" by naming a session that.
        """
        if own := await self.get_own_session(name):
            return own.body
        user, listed = await self.user(), await unless_forbidden(self.list_sessions()) or []
        matches = [session for session in listed if session.user == user and session.template == name]
        if len(matches) > 1:
            names = ", ".join(session.meta.name for session in matches)
            raise Failure(f'You have several sessions of template "{name}". Name one: {names}.')
        body = matches[0].body if matches else await self.client.get(SESSIONS, Key(self.namespace, name))
        if body is None:
            similar = similar_names(name, listed)
            hint = f"Did you mean {quote_names(similar)}?" if similar else 'See "kubectl vdi list".'
            raise Failure(
                f'There is no session "{name}" in {self.scope}, nor one of yours from such a template. {hint}'
            )
        return body

    def report(self, data: object, sentence: str) -> None:
        """Prints a verb's result: `data` with -o, and otherwise `sentence`."""
        if self.flags.output:
            dump(data, self.flags.output)
        else:
            say(sentence)

    def print_table(self, plural: str, headings: list[str], rows: list[list[str]]) -> None:
        """Prints a list as kubectl does. Each row starts with its namespace, which is shown only with -A."""
        if not rows:
            note(f"No {plural} in {self.scope}.")
        elif self.flags.all_namespaces:
            table(["NAMESPACE", *headings], rows)
        else:
            table(headings, [row[1:] for row in rows])


def similar_names(typed: str, listed: Sequence[SessionSummary]) -> list[str]:
    """The sessions whose title in the portal is `typed`, or else those whose name starts with it."""
    typed = typed.lower()
    titled = [one.meta.name for one in listed if sessions.title_of(one.meta.name, one.user) == typed]
    return titled or [one.meta.name for one in listed if one.meta.name.startswith(typed)]


async def unless_forbidden(call: Awaitable[T]) -> T | None:
    """Returns None where the API server answers 403."""
    try:
        return await call
    except ApiError as error:
        if error.code != 403:
            raise
        return None


def run(flags: Flags, body: Callable[[Cluster], Awaitable[T]], silent_for: float | None = None) -> T:
    """Runs `body` on an event loop, and turns API errors and Ctrl-C into click's ways to exit."""
    try:
        return asyncio.run(_run(flags, body, silent_for))
    except KubeError as error:
        raise Failure(str(error)) from error
    except (KeyboardInterrupt, asyncio.CancelledError):
        raise click.exceptions.Exit(_EXIT_INTERRUPTED) from None


async def _run(flags: Flags, body: Callable[[Cluster], Awaitable[T]], silent_for: float | None) -> T:
    if task := asyncio.current_task():
        # SIGTERM cancels the verb as Ctrl-C does, so that no kubectl is left behind. So does SIGHUP, with which
        # ssh ends its ProxyCommand, unless nohup has it ignored. A handler cannot be set on Windows, or outside
        # the main thread.
        with contextlib.suppress(NotImplementedError, RuntimeError):
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
            if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, task.cancel)
    async with asyncio.timeout(silent_for):
        login = await Login.open(flags.kubeconfig, flags.context, silent=silent_for is not None)
        return await _run_with(CliClient(login), flags, body)


async def _run_with(client: Client, flags: Flags, body: Callable[[Cluster], Awaitable[T]]) -> T:
    try:
        return await body(Cluster(client, flags))
    except ApiError as error:
        if error.code in (401, 403, 404):
            # This raises a clearer error if the credentials or the CRDs are at fault. A cluster of an earlier
            # release lacks some CRDs, and that explains only a 404 without a Status.
            await check_crds(client, KINDS if error.code == 404 and not error.reason else [SESSIONS])
        raise
    finally:
        await client.close()
