"""`vdi backups` lists a home's backups. It asks the gateway, because people may not read the repository's Secret."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import click

from vdi_operator.cli.command import (
    GatewayFlags,
    on_cluster,
    output_option,
    port_forward_option,
    system_namespace_option,
)
from vdi_operator.cli.completion import session_argument
from vdi_operator.cli.terminal import Failure, age, dump, note, table
from vdi_operator.policy.formatting import format_size, format_time

if TYPE_CHECKING:
    from vdi_operator.cli.cluster import Cluster


@click.command()
@session_argument
@port_forward_option
@system_namespace_option
@output_option
@on_cluster
async def backups(cluster: "Cluster", name: str, port_forward: bool, system_namespace: str | None) -> None:
    """List a home's backups, newest first.

    "restore --at" takes a TIME as it is shown. A stopped desktop stays stopped.
    """
    from vdi_operator.cli.backup_progress import pointing_to_kept_backups, require_backups
    from vdi_operator.cli.gateway_client import GatewayError, connect_to_gateway

    async with pointing_to_kept_backups(cluster, name):
        session = await cluster.find_session(name)
    await require_backups(cluster, session)
    flags = GatewayFlags(timedelta(0), port_forward, system_namespace, start=False)
    async with connect_to_gateway(cluster, session, flags) as gateway:
        try:
            listed = await gateway.json("GET", "backups")
        except GatewayError as error:
            raise Failure(f"{error.message} {error.detail or ''}".rstrip()) from error
    if cluster.flags.output:
        dump(listed, cluster.flags.output)
    elif listed["items"]:
        table(["TIME", "AGE", "SIZE", "VOLUME"], map(_row, listed["items"]))
    else:
        name = session.meta.name
        note(f'The home of session "{name}" has no backups yet. "kubectl vdi backup {name}" makes one.')


def _row(backup: dict[str, Any]) -> list[str]:
    time, volume = datetime.fromisoformat(backup["time"]), "earlier" if backup["earlierVolume"] else "current"
    return [format_time(time), age(time), format_size(backup["size"]), volume]
