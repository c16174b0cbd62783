"""How a verb gets its sessions, by name or with `-l`, and acts on each of them.

    @click.command()
    @session_or_selector
    @on_cluster
    async def verb(cluster: "Cluster", name: str | None, selector: str | None) -> None:
        async def act(session: "Session") -> Outcome: ...

        await (await select(cluster, name, selector)).run(act)

With a name, the verb prints and fails as if there were no `-l`. With a selector, one session's failure does not
stop the others: each is reported under the session's name, and the verb then exits with 1. A selector never
means "everything" by accident. An empty one is wrong usage, and one that matches nothing is a failure.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import click

from vdi_operator.cli.completion import complete_session
from vdi_operator.cli.parameters import ObjectName
from vdi_operator.cli.terminal import Failure, dump, note, notes_about, say

if TYPE_CHECKING:
    from vdi_operator.actions.summaries import SessionSummary
    from vdi_operator.api.session import Session
    from vdi_operator.cli.cluster import Cluster

F = TypeVar("F", bound=Callable[..., Any])

REQUESTS_AT_ONCE = 16
"""The `at_once` for a verb that only makes a few requests for each session, and waits for nothing."""

_MAX_SELECTOR_LENGTH = 4096
_MAX_NAMES_IN_SUMMARY = 10
# This stands in SESSION's place when -l is given. No real argument can hold a NUL.
_NO_SESSION = "\0"


def _join_selectors(ctx: click.Context, param: click.Parameter, values: Sequence[str]) -> str | None:
    """A session must match every -l. kubectl would drop all but the last, and so select more than was meant."""
    selectors = [value.removeprefix("=").strip() for value in values]  # kubectl takes -l=course=cs101.
    if not all(selectors):
        raise click.BadParameter("it is empty. Give a label selector such as course=cs101", ctx, param)
    if len(joined := ",".join(selectors)) > _MAX_SELECTOR_LENGTH:
        raise click.BadParameter(f"it has more than {_MAX_SELECTOR_LENGTH} characters", ctx, param)
    return joined or None


selector_option = click.option(
    "-l",
    "--selector",
    metavar="SELECTOR",
    multiple=True,
    is_eager=True,
    callback=_join_selectors,
    help="Every session with these labels, such as course=cs101.",
)


class _SessionName(ObjectName):
    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return None if value == _NO_SESSION else super().convert(value, param, ctx)


def _require_one(name: str | None, selector: str | None) -> str | None:
    if bool(name) == bool(selector):
        raise click.UsageError("Give either SESSION or -l SELECTOR.")
    return name


def _check_name(ctx: click.Context, _: click.Parameter, name: str | None) -> str | None:
    """Reports wrong usage before the cluster is contacted. -l is eager, so its value is known by now."""
    return name if ctx.resilient_parsing else _require_one(name, ctx.params["selector"])


def _session_argument(callback: Callable[..., str | None] | None) -> Callable[[F], F]:
    return click.argument(
        "name",
        metavar="[SESSION]",
        type=_SessionName(),
        required=False,
        callback=callback,
        shell_complete=complete_session,
    )


def session_or_selector(command: F) -> F:
    """Adds SESSION and -l, as `name` and `selector`. A verb with more arguments also needs `SelectingCommand`."""
    return _session_argument(_check_name)(selector_option(command))


def optional_session_or_selector(command: F) -> F:
    """For a verb that has a third way to choose sessions, and so checks its usage itself."""
    return _session_argument(None)(selector_option(command))


class SelectingCommand(click.Command):
    """Lets -l take the place of SESSION where other arguments follow, as in `extend -l course=cs101 2h`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        given, _, _ = self.make_parser(ctx).parse_args(list(args))
        return super().parse_args(ctx, [_NO_SESSION, *args] if "selector" in given else args)


class Outcome(NamedTuple):
    """What a verb did to one session."""

    data: object
    """What -o prints."""
    sentence: str
    """What is printed without -o. It names the session."""
    notes: Sequence[str] = ()
    """Advice that follows the result, on stderr."""


Action = Callable[["Session"], Awaitable[Outcome]]


@dataclass(frozen=True)
class Selection:
    cluster: "Cluster"
    sessions: "Sequence[SessionSummary]"
    """These are not validated, so that one unreadable session is one failure, and does not stop the rest."""
    many: bool = True
    """False if the session was named. A selector that matches one session still prints a list."""

    def name_of(self, session: "SessionSummary") -> str:
        return str(session.meta.key) if self.cluster.flags.all_namespaces else session.meta.name

    async def run(self, act: Action, *, at_once: int | None = None) -> None:
        """Acts on every session, `at_once` at a time or all together, and prints each outcome as it comes.

        `act` fails by raising `Failure` or `KubeError`. What it prints with `note` gets the session's name.
        """
        import asyncio

        from vdi_operator.actions.sessions import readable
        from vdi_operator.kube.errors import KubeError

        if not self.many:
            result = await act(readable(self.sessions[0].body))
            self.cluster.report(result.data, result.sentence)
            for text in result.notes:
                note(text)
            return
        output, slots = self.cluster.flags.output, asyncio.Semaphore(at_once or len(self.sessions) or 1)

        async def attempt(session: "SessionSummary") -> Outcome | None:
            async with slots:
                with notes_about(self.name_of(session)):
                    try:
                        outcome = await act(readable(session.body))
                    except (Failure, KubeError) as error:
                        note(f"Failed: {error}")
                        return None
            if outcome.sentence and not output:
                namespace = f"{session.meta.namespace}: " if self.cluster.flags.all_namespaces else ""
                say(namespace + outcome.sentence)
            for text in outcome.notes:
                note(f"{self.name_of(session)}: {text}")
            return outcome

        outcomes = await asyncio.gather(*map(attempt, self.sessions))
        if output:
            items = [outcome.data for outcome in outcomes if outcome]
            dump({"apiVersion": "v1", "kind": "List", "items": items}, output)
        if failed := [self.name_of(s) for s, done in zip(self.sessions, outcomes, strict=True) if not done]:
            more = len(failed) - _MAX_NAMES_IN_SUMMARY
            names = ", ".join(failed[:_MAX_NAMES_IN_SUMMARY]) + (f" and {more} more" if more > 0 else "")
            raise Failure(f"{len(failed)} of {count_sessions(len(outcomes))} failed: {names}.")


def count_sessions(count: int) -> str:
    return f"{count} session{'s' * (count != 1)}"


async def select(cluster: "Cluster", name: str | None, selector: str | None) -> Selection:
    """Resolves SESSION or -l to at least one session."""
    from vdi_operator.actions.summaries import SessionSummary

    _require_one(name, selector)
    if selector:
        return Selection(cluster, await matching_sessions(cluster, selector))
    return Selection(cluster, [SessionSummary.read(await cluster.find_session_body(str(name)))], many=False)


async def matching_sessions(cluster: "Cluster", selector: str) -> "list[SessionSummary]":
    """Lists the sessions that match, and fails if there are none. The API server parses the selector."""
    from vdi_operator.kube.errors import ApiError

    try:
        found = await cluster.list_sessions(selector)
    except ApiError as error:
        if error.code != 400:
            raise
        raise click.UsageError(
            f"{selector!r} is not a label selector such as course=cs101: {error}"
        ) from error
    if not found:
        raise Failure(
            f'No session in {cluster.scope} matches "{selector}".'
            ' "kubectl get vdisessions --show-labels" shows their labels.'
        )
    return found
