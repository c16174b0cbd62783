"""The commands that an administrator runs."""

import click


@click.command()
@click.option("--kubeconfig", metavar="PATH", help="The kubeconfig to use.")
@click.option("--context", metavar="NAME", help="The kubeconfig's context to use.")
@click.option(
    "-n", "--namespace", metavar="NAME", help="Where the Lease and the key live, if not the context's."
)
@click.option("--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info")
def operator(kubeconfig: str | None, context: str | None, namespace: str | None, log_level: str) -> None:
    """Run the controller."""
    import asyncio

    from vdi_operator.cli.logs import configure_logging
    from vdi_operator.controller.process import Operator
    from vdi_operator.kube.client import Client
    from vdi_operator.kube.errors import KubeError
    from vdi_operator.kube.login import Login

    async def run() -> None:
        client = Client(await Login.open(kubeconfig, context))
        try:
            await Operator(client, namespace or client.login.namespace, watched=[]).run()
        finally:
            await client.close()

    configure_logging(log_level)
    try:
        asyncio.run(run())
    except KubeError as error:
        raise click.ClickException(str(error)) from error


@click.command()
def crds() -> None:
    """Print the CustomResourceDefinitions."""
    from vdi_operator.api.crds import definitions, to_yaml

    click.echo(to_yaml(*definitions()), nl=False)
