"""Shell completion, for `vdi` through click and for `kubectl vdi` through kubectl."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import click

from vdi_operator.cli.command import Flags, run_on_cluster
from vdi_operator.cli.parameters import ObjectName

if TYPE_CHECKING:
    from vdi_operator.cli.cluster import Cluster

_TIMEOUT_SECONDS = 3
# kubectl expects an answer to end with one of Cobra's directives, which say whether to offer file names too.
_FILES, _NO_FILES = ":0", ":4"


def _completer(
    names: Callable[["Cluster"], Awaitable[set[str]]],
) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    def complete(ctx: click.Context, _: click.Parameter, prefix: str) -> list[str]:
        try:
            found = run_on_cluster(Flags.of(ctx), names, silent_for=_TIMEOUT_SECONDS)
        except (click.ClickException, TimeoutError):
            return []  # An error would land in the middle of the line being typed.
        return sorted(name for name in found if name.startswith(prefix))

    return complete


async def _session_names(cluster: "Cluster") -> set[str]:
    user, sessions = await cluster.user(), await cluster.list_sessions()
    own_templates = {session.template for session in sessions if session.user == user}
    return {session.meta.name for session in sessions} | own_templates


async def _template_names(cluster: "Cluster") -> set[str]:
    return set(await cluster.list_offered_templates())


complete_session = _completer(_session_names)
session_argument = click.argument(
    "name", metavar="SESSION", type=ObjectName(), shell_complete=complete_session
)
template_argument = click.argument("template", type=ObjectName(), shell_complete=_completer(_template_names))


def answer_kubectl(root: click.Command, words: list[str]) -> None:
    """Prints completions for the words after "kubectl vdi". The last one is being typed, and may be empty."""
    from click.shell_completion import ShellComplete

    *before, prefix = words or [""]
    items = ShellComplete(root, {}, "vdi", "").get_completions(before, prefix)
    for item in items:
        if item.type == "plain":
            click.echo(f"{item.value}\t{item.help}" if item.help else item.value)
    wants_file = before[-1:] == ["--kubeconfig"] or any(item.type == "file" for item in items)
    click.echo(_FILES if wants_file else _NO_FILES)
