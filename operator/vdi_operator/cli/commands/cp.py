"""`vdi cp` copies files to or from a desktop's home, through the gateway."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vdi_operator.cli.command import GatewayFlags, gateway_options, on_cluster
from vdi_operator.cli.selection import select, selector_option

if TYPE_CHECKING:
    from vdi_operator.cli.cluster import Cluster


@click.command("cp")
@click.argument("sources", metavar="SOURCE...", type=click.Path(readable=False), nargs=-1, required=True)
@click.argument("destination", type=click.Path(readable=False))
@click.option("-r", "-R", "--recursive", is_flag=True, help="Copy a folder and all that it holds.")
@click.option("--replace", is_flag=True, help="Replace files that exist already.")
@click.option(
    "--skip-existing", is_flag=True, help="Keep files that exist already, and count that as success."
)
@selector_option
@click.option(
    "--parallel",
    type=click.IntRange(1, 32),
    default=4,
    show_default=True,
    help="With -l, desktops at a time.",
)
@gateway_options
@on_cluster
async def cp(
    cluster: "Cluster",
    sources: tuple[str, ...],
    destination: str,
    recursive: bool,
    replace: bool,
    skip_existing: bool,
    selector: str | None,
    parallel: int,
    **flags: Any,
) -> None:
    """Copy files or folders to or from a desktop.

    Write one side as SESSION:PATH, with PATH relative to the home. A stopped desktop is started.
    Several sources go into the folder DESTINATION.

    With -l, write that side as :PATH. Each desktop is left in the state that it was in, and what is
    collected goes into one folder for each session.

    \b
      kubectl vdi cp *.pdf xfce:Documents/
      kubectl vdi cp -r xfce:results .
      kubectl vdi cp -r -l course=cs101 week1 :Desktop/
      kubectl vdi cp -r -l course=cs101 :Desktop/week1 hand-ins
    """
    from vdi_operator.cli.copy.batch import Batch, CopyOptions
    from vdi_operator.cli.copy.download import add_downloads
    from vdi_operator.cli.copy.remote_path import RemotePath
    from vdi_operator.cli.copy.upload import add_uploads, check_source
    from vdi_operator.cli.gateway_client import open_gateway

    if "-" in (*sources, destination):
        raise click.UsageError(
            'For a pipe, use "kubectl vdi ssh SESSION -- cat". For a file named "-", write "./-".'
        )
    if replace and skip_existing:
        raise click.UsageError("Give either --replace or --skip-existing.")
    options, many = CopyOptions(recursive, replace, skip_existing), selector is not None
    into = RemotePath.parse(destination, many=many)
    remote_sources = [path for source in sources if (path := RemotePath.parse(source, many=many))]
    if len(remote_sources) != (0 if into else len(sources)):
        raise click.UsageError(
            f"Write exactly one side as {':PATH' if many else 'SESSION:PATH, or as :PATH with -l'}."
            ' Put "./" before a local name that has a colon.'
        )
    if len({path.session for path in remote_sources}) > 1:
        raise click.UsageError("All sources must be in the same desktop.")
    names = [Path(source if into else source.partition(":")[2]).name for source in sources]
    counts = Counter(names)
    for source, name in zip(sources, names, strict=True):
        if name and counts[name] > 1:
            raise click.UsageError(f"{source!r} has the same name as another source. Copy them one by one.")
    local_sources = {source: check_source(source, recursive) for source in sources if into}
    if many:
        from vdi_operator.cli.copy.selected import Collection, HandOut, copy_selected

        selection = await select(cluster, None, selector)
        work = HandOut(local_sources, into) if into else Collection.into(destination, remote_sources)
        await copy_selected(selection, work, options, GatewayFlags(**flags), parallel)
        return
    async with open_gateway(cluster, (into or remote_sources[0]).session, GatewayFlags(**flags)) as gateway:
        batch = Batch(gateway, options)
        if into:
            await batch.run(await add_uploads(batch, local_sources, into))
        else:
            await batch.run(await add_downloads(batch, remote_sources, destination))
