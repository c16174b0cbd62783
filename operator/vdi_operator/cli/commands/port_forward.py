"""`vdi port-forward` makes a desktop's ports local, through the gateway."""

import ipaddress
import re
from typing import TYPE_CHECKING, Any

import click

from vdi_operator.cli.command import GatewayFlags, gateway_options, on_cluster
from vdi_operator.cli.completion import session_argument

if TYPE_CHECKING:
    from vdi_operator.cli.cluster import Cluster


def _parse_ports(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[tuple[int, int]]:
    pairs = []
    for value in values:
        found = re.fullmatch("(?:([0-9]{0,5}):)?([0-9]{1,5})", value)
        remote = int(found[2]) if found else 0
        local = int(found[1] or 0) if found and found[1] is not None else remote
        if not (0 < remote < 65536 and local < 65536):
            raise click.BadParameter(f"{value!r} is not a port such as 8080, 9000:8080 or :8080")
        pairs.append((local, remote))
    return pairs


def _parse_addresses(_: click.Context, __: click.Parameter, value: str) -> list[str]:
    try:
        return [one if one == "localhost" else str(ipaddress.ip_address(one)) for one in value.split(",")]
    except ValueError as error:
        raise click.BadParameter(f"{value!r} is not localhost or a list of IP addresses") from error


@click.command("port-forward")
@session_argument
@click.argument("ports", metavar="[LOCAL:]REMOTE...", nargs=-1, required=True, callback=_parse_ports)
@click.option(
    "--address",
    "addresses",
    default="localhost",
    show_default=True,
    callback=_parse_addresses,
    help="The addresses to listen on, with commas between them.",
)
@gateway_options
@on_cluster
async def port_forward(
    cluster: "Cluster", name: str, ports: list[tuple[int, int]], addresses: list[str], **flags: Any
) -> None:
    """Forward local ports to a desktop's loopback, until Ctrl-C.

    A stopped desktop is started first. ":REMOTE" picks a free local port. You need no right on Pods.
    """
    from vdi_operator.cli.forwarder import forward, listening
    from vdi_operator.cli.gateway_client import open_gateway

    with listening(addresses, ports) as listeners:
        async with open_gateway(cluster, name, GatewayFlags(**flags)) as gateway:
            await forward(cluster, gateway, listeners)
