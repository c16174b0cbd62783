"""The decorators that verbs are built from: the flags that they share, and `on_cluster`."""

import functools
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import click

from vdi_operator.cli.parameters import Duration, NamespaceName, ObjectName, OutputFormat
from vdi_operator.cli.startup import import_aiohttp_without_ca_bundle

if TYPE_CHECKING:
    from vdi_operator.cli.cluster import Cluster

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

DEFAULT_SYSTEM_NAMESPACE = "vdi-system"


class Flags(NamedTuple):
    """The flags that mean what they mean in kubectl."""

    kubeconfig: str | None
    context: str | None
    namespace: str | None
    all_namespaces: bool | None
    output: str | None

    @classmethod
    def of(cls, ctx: click.Context) -> Self:
        """Takes each flag from after the verb, or else from before it."""
        return cls(*(ctx.params.get(name) or ctx.find_root().params.get(name) for name in cls._fields))


def cluster_options(command: F) -> F:
    for option in (
        click.option("-n", "--namespace", type=NamespaceName(), help="The namespace, if not the context's."),
        click.option("--context", metavar="NAME", help="The kubeconfig's context to use."),
        click.option("--kubeconfig", metavar="PATH", help="The kubeconfig to use."),
    ):
        command = option(command)
    return command


all_namespaces_option = click.option("-A", "--all-namespaces", is_flag=True, help="Look in every namespace.")
output_option = click.option("-o", "--output", type=OutputFormat(), help="Print the result as data.")
mine_option = click.option("--mine", is_flag=True, help="List only your own.")
container_option = click.option("-c", "--container", type=ObjectName(), default="desktop", show_default=True)
wait_option = click.option("--wait/--no-wait", default=True, help="Wait until it is done (the default).")
timeout_option = click.option(
    "--timeout", "max_wait", type=Duration(), default="10m", show_default=True, help="How long to wait."
)
system_namespace_option = click.option(
    "--system-namespace",
    type=NamespaceName(),
    envvar="VDI_SYSTEM_NAMESPACE",
    show_envvar=True,
    help=f"Where vdi-operator is installed, if not in {DEFAULT_SYSTEM_NAMESPACE}.",
)
port_forward_option = click.option(
    "--port-forward", is_flag=True, help="Use a port-forward, even if the gateway has an address."
)


class GatewayFlags(NamedTuple):
    """The values of the flags that `gateway_options` adds."""

    max_wait: timedelta
    port_forward: bool
    system_namespace: str | None
    start: bool = True
    """Whether a stopped desktop may be started. Only `vdi ssh` has a flag for this, because editors reconnect."""


def gateway_options(command: F) -> F:
    """For a verb that reaches into a desktop with `gateway_client.open_gateway`."""
    return port_forward_option(system_namespace_option(timeout_option(command)))


def run_on_cluster(
    flags: Flags, body: Callable[["Cluster"], Awaitable[T]], *, silent_for: float | None = None
) -> T:
    """Connects to the cluster and runs `body`. The slow imports begin here.

    With `silent_for`, an exec plugin cannot use the terminal, and `TimeoutError` is raised after that many seconds.
    """
    import_aiohttp_without_ca_bundle()
    from vdi_operator.cli.cluster import run

    return run(flags, body, silent_for)


def on_cluster(body: Callable[..., Awaitable[None]]) -> Callable[..., None]:
    """Turns an async function into a verb's callback. It must be the innermost decorator.

    The function gets a `Cluster` as its first argument. The values of `Flags` are there, in `cluster.flags`, and
    the verb's other parameters follow as keyword arguments.
    """

    @cluster_options
    @functools.wraps(body)
    def command(**values: Any) -> None:
        own = {name: value for name, value in values.items() if name not in Flags._fields}
        run_on_cluster(Flags.of(click.get_current_context()), functools.partial(body, **own))

    return command
