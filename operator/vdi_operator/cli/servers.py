"""The commands that an administrator runs."""

import os
import signal

import click

from vdi_operator.cli.parameters import ListenAddress, NamespaceName


@click.command()
@click.option("--kubeconfig", metavar="PATH", help="The kubeconfig to use.")
@click.option("--context", metavar="NAME", help="The kubeconfig's context to use.")
@click.option(
    "-n", "--namespace", type=NamespaceName(), help="Where the Lease and the key live, if not the context's."
)
@click.option(
    "--watch-namespace", type=NamespaceName(), multiple=True, help="Serve this one, not all. Repeatable."
)
@click.option(
    "--watch-timeout",
    type=click.IntRange(1, 600),
    default=20,
    show_default=True,
    metavar="SECONDS",
    help="How often each watch is renewed. Liveness fails when one has not been for twice this, plus 5.",
)
@click.option("--listen", type=ListenAddress(), help="Serve /healthz, /readyz and /metrics here.")
@click.option("--log-format", type=click.Choice(["text", "json"]), default="text", show_default=True)
@click.option(
    "--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info", show_default=True
)
def operator(
    kubeconfig: str | None,
    context: str | None,
    namespace: str | None,
    watch_namespace: tuple[str, ...],
    watch_timeout: int,
    listen: tuple[str, int] | None,
    log_format: str,
    log_level: str,
) -> None:
    """Run the controller."""
    # A container's first process ignores a signal that it has no handler for, and starting takes a while.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    import asyncio

    from vdi_operator.cli.logs import configure_logging
    from vdi_operator.controller.process import Operator
    from vdi_operator.kube.client import Client
    from vdi_operator.kube.errors import KubeError
    from vdi_operator.kube.login import Login

    async def run() -> None:
        client = Client(await Login.open(kubeconfig, context))
        try:
            home = namespace or client.login.namespace
            await Operator(client, home, sorted(set(watch_namespace)), watch_timeout).run(listen)
        finally:
            await client.close()

    configure_logging(log_level, log_format)
    try:
        asyncio.run(run())
    except KubeError as error:
        raise click.ClickException(str(error)) from error


@click.command()
def crds() -> None:
    """Print the CustomResourceDefinitions."""
    from vdi_operator.api.crds import definitions, to_yaml

    click.echo(to_yaml(*definitions()), nl=False)
