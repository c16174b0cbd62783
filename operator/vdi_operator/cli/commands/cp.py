"""`vdi cp` copies files to or from a desktop's home, through the gateway."""

from typing import TYPE_CHECKING, Any

import click

from vdi_operator.cli.command import GatewayFlags, gateway_options, on_cluster

if TYPE_CHECKING:
    from vdi_operator.cli.cluster import Cluster


@click.command("cp")
@click.argument("source", type=click.Path(readable=False))
@click.argument("destination", type=click.Path(readable=False))
@click.option("-r", "-R", "--recursive", is_flag=True, help="Copy a folder and all that it holds.")
@click.option("--replace", is_flag=True, help="Replace files that exist already.")
@gateway_options
@on_cluster
async def cp(
    cluster: "Cluster", source: str, destination: str, recursive: bool, replace: bool, **flags: Any
) -> None:
    """Copy a file or a folder to or from a desktop.

    Write one side as SESSION:PATH, with PATH relative to the home. A stopped desktop is started.

    \b
      kubectl vdi cp report.pdf xfce:Documents/
      kubectl vdi cp -r xfce:results .
    """
    from vdi_operator.cli.copy.batch import Batch
    from vdi_operator.cli.copy.download import download
    from vdi_operator.cli.copy.remote_path import RemotePath
    from vdi_operator.cli.copy.upload import check_source, upload
    from vdi_operator.cli.gateway_client import open_gateway

    remote_source, remote_destination = RemotePath.parse(source), RemotePath.parse(destination)
    remote = remote_source or remote_destination
    if remote is None or (remote_source and remote_destination):
        raise click.UsageError(
            'Write exactly one side as SESSION:PATH. Put "./" before a local name that has a colon.'
        )
    is_folder = remote_source is None and check_source(source, recursive)
    async with open_gateway(cluster, remote.session, GatewayFlags(**flags)) as gateway:
        batch = Batch(gateway, recursive=recursive, replace=replace)
        if remote_source:
            await download(batch, remote, destination)
        else:
            await upload(batch, source, remote, is_folder=is_folder)
