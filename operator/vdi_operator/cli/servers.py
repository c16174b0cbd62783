"""What the commands that run a server share: their flags, logging and the event loop."""

import gc
import os
import signal
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from vdi_operator.cli.parameters import NamespaceName

if TYPE_CHECKING:
    from vdi_operator.kube.client import Client

F = TypeVar("F", bound=Callable[..., None])

_EXIT_SECONDS = 10

_SERVER_OPTIONS = (
    click.option("--kubeconfig", metavar="PATH", help="The kubeconfig to use."),
    click.option("--context", metavar="NAME", help="The kubeconfig's context to use."),
    click.option(
        "-n",
        "--namespace",
        type=NamespaceName(),
        help="The namespace of the Leases and the password key, if not the context's.",
    ),
    click.option(
        "--watch-namespace",
        type=NamespaceName(),
        multiple=True,
        help="Serve only this namespace. Repeatable.",
    ),
    click.option(
        "--watch-timeout",
        type=click.IntRange(1, 600),
        default=20,
        metavar="SECONDS",
        help="How often each watch is renewed. A watch counts as broken after twice this, plus 5 seconds.",
    ),
    click.option("--log-format", type=click.Choice(["text", "json"]), default="text"),
    click.option("--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info"),
)


def server_options(command: F) -> F:
    for option in reversed(_SERVER_OPTIONS):
        command = option(command)
    return command


def serve(options: dict[str, Any], run: Callable[["Client", str, tuple[str, ...]], Awaitable[None]]) -> None:
    """Runs a server until it ends. `run` gets a client, the system namespace and the namespaces to watch."""
    # A container's first process ignores signals that it does not handle. This handler covers the slow start.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    import uvloop

    from vdi_operator.cli.log_format import configure_logging
    from vdi_operator.kube.client import Client
    from vdi_operator.kube.errors import KubeError
    from vdi_operator.kube.login import Login
    from vdi_operator.kube.request_metrics import count_request

    async def main() -> None:
        client = Client(await Login.open(options["kubeconfig"], options["context"]), on_request=count_request)
        try:
            system_namespace = options["namespace"] or client.login.namespace
            await run(client, system_namespace, tuple(sorted(set(options["watch_namespace"]))))
        finally:
            # If a library's task ignores its cancellation, the process must still end, so that it is restarted.
            signal.alarm(_EXIT_SECONDS)
            await client.close()

    # Decoding JSON makes many short-lived objects. At Python's default threshold, they would make the garbage
    # collector walk the whole cache again and again.
    gc.set_threshold(20_000)
    configure_logging(options["log_level"], options["log_format"])
    try:
        uvloop.run(main())
    except KubeError as error:
        raise click.ClickException(str(error)) from error
