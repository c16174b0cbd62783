"""The commands that an administrator runs."""

import gc
import os
import signal
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from vdi_operator.cli.parameters import DomainName, ListenAddress, NamespaceName, WebAddress

if TYPE_CHECKING:
    from vdi_operator.kube.client import Client

F = TypeVar("F", bound=Callable[..., None])

_SERVER_OPTIONS = (
    click.option("--kubeconfig", metavar="PATH", help="The kubeconfig to use."),
    click.option("--context", metavar="NAME", help="The kubeconfig's context to use."),
    click.option(
        "-n",
        "--namespace",
        type=NamespaceName(),
        help="Where the Lease and the key live, if not the context's.",
    ),
    click.option(
        "--watch-namespace", type=NamespaceName(), multiple=True, help="Serve this one, not all. Repeatable."
    ),
    click.option(
        "--watch-timeout",
        type=click.IntRange(1, 600),
        default=20,
        metavar="SECONDS",
        help="How often each watch is renewed. After twice this, plus 5, it counts as broken.",
    ),
    click.option("--log-format", type=click.Choice(["text", "json"]), default="text"),
    click.option("--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info"),
)


def _server_options(command: F) -> F:
    for option in reversed(_SERVER_OPTIONS):
        command = option(command)
    return command


def _serve(options: dict[str, Any], run: Callable[["Client", str, tuple[str, ...]], Awaitable[None]]) -> None:
    """`run` gets a client, the server's own namespace, and those that it is to watch."""
    # A container's first process ignores a signal that it has no handler for, and starting takes a while.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    import uvloop

    from vdi_operator.cli.logs import configure_logging
    from vdi_operator.kube.client import Client
    from vdi_operator.kube.errors import KubeError
    from vdi_operator.kube.login import Login

    async def main() -> None:
        client = Client(await Login.open(options["kubeconfig"], options["context"]))
        try:
            home = options["namespace"] or client.login.namespace
            await run(client, home, tuple(sorted(set(options["watch_namespace"]))))
        finally:
            await client.close()

    # Decoded JSON is many short-lived objects, and the default has the collector walk the caches for them.
    gc.set_threshold(50_000)
    configure_logging(options["log_level"], options["log_format"])
    try:
        uvloop.run(main())
    except KubeError as error:
        raise click.ClickException(str(error)) from error


@click.command(context_settings={"show_default": True})
@_server_options
@click.option("--listen", type=ListenAddress(), help="Serve /healthz, /readyz and /metrics here.")
@click.option(
    "--gateway-url", type=WebAddress(), help="The gateway's address, for each session's status.url."
)
@click.option("--max-running-per-user", type=click.IntRange(1), help="Further desktops of a user wait.")
def operator(
    watch_timeout: int,
    listen: tuple[str, int] | None,
    gateway_url: str | None,
    max_running_per_user: int | None,
    **options: Any,
) -> None:
    """Run the controller."""

    async def run(client: "Client", home: str, watched: tuple[str, ...]) -> None:
        from vdi_operator.controller.process import Operator

        await Operator(client, home, watched, watch_timeout, gateway_url, max_running_per_user).run(listen)

    _serve(options, run)


@click.command(context_settings={"show_default": True})
@_server_options
@click.option("--listen", type=ListenAddress(), default="127.0.0.1:8080", help="Serve people here.")
@click.option("--health-listen", type=ListenAddress(), help="Serve /healthz, /readyz and /metrics here.")
@click.option(
    "--url", type=WebAddress(), help="The address at which browsers reach it. Loopback always works."
)
@click.option("--desktop-domain", type=DomainName(), help="Each HTTP desktop gets a host name under this.")
@click.option(
    "--session-namespace",
    type=NamespaceName(),
    multiple=True,
    help='Where the portal creates sessions. Repeatable.  [default: those watched, or "default"]',
)
@click.option("--novnc", type=click.Path(path_type=Path), default="/usr/share/novnc", help="noVNC's folder.")
@click.option(
    "--sign-in-seconds", type=click.IntRange(1, 30 * 86400), default=43200, help="How long one lasts."
)
@click.option("--ping-seconds", type=click.IntRange(1, 600), default=20, help="Ping a websocket this silent.")
@click.option(
    "--max-sessions-per-user", type=click.IntRange(1), default=10, help="Created through the gateway."
)
@click.option("--max-connections-per-user", type=click.IntRange(1), default=128, help="On each replica.")
@click.option("--oidc-issuer-url", type=WebAddress(with_path=True), help="Without it, only tickets sign in.")
@click.option(
    "--oidc-client-id", metavar="ID", help="Its secret, if any, is read from VDI_OIDC_CLIENT_SECRET."
)
@click.option(
    "--oidc-scopes", default="openid email profile", help="Add the one that gives groups, if need be."
)
@click.option("--oidc-username-claim", default="sub", help="This and the next four: as for the API server.")
@click.option("--oidc-username-prefix", metavar="PREFIX")
@click.option("--oidc-groups-claim", metavar="CLAIM")
@click.option("--oidc-groups-prefix", metavar="PREFIX", default="")
@click.option("--oidc-ca-file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def gateway(**options: Any) -> None:
    """Run the portal, the API and the way into desktops."""
    if options["oidc_issuer_url"] and not (options["oidc_client_id"] and options["url"]):
        raise click.UsageError("--oidc-issuer-url needs --oidc-client-id, and --url to return to.")
    if options["desktop_domain"] and not (options["url"] or "").startswith("https:"):
        raise click.UsageError("--desktop-domain needs an https --url. On loopback, *.localhost is used.")
    watched = set(options["watch_namespace"])
    if watched and (unwatched := set(options["session_namespace"]) - watched):
        raise click.UsageError(
            f"--session-namespace {min(unwatched)} is not among those of --watch-namespace."
        )

    async def run(client: "Client", home: str, watched: tuple[str, ...]) -> None:
        from vdi_operator.gateway.process import Gateway
        from vdi_operator.gateway.settings import Settings

        settings = Settings.of(options, home, watched, os.environ.get("VDI_OIDC_CLIENT_SECRET"))
        await Gateway(client, settings).run(options["listen"], options["health_listen"])

    _serve(options, run)


@click.command(context_settings={"show_default": True})
@_server_options
@click.option("--listen", type=ListenAddress(), help="Serve /healthz, /readyz and /metrics here.")
@click.option("--node", metavar="NAME", required=True, help="The Node that this runs on.")
@click.option(
    "--store",
    type=click.Path(path_type=Path),
    default="/var/lib/vdi-hibernation/checkpoints",
    help="The node's folder for checkpoints. Nodes that mount one filesystem there share them.",
)
def hibernation_agent(
    watch_timeout: int, listen: tuple[str, int] | None, node: str, store: Path, **options: Any
) -> None:
    """Take this node's checkpoints (experimental)."""
    if not store.is_absolute():
        raise click.UsageError("--store must be an absolute path on the node.")

    async def run(client: "Client", _: str, watched: tuple[str, ...]) -> None:
        from vdi_operator.hibernation.agent import Agent

        await Agent(client, node, store, watch_timeout).run(watched, listen)

    _serve(options, run)


@click.command()
def crds() -> None:
    """Print the CustomResourceDefinitions."""
    from vdi_operator.api.crds import definitions, to_yaml

    click.echo(to_yaml(*definitions()), nl=False)
