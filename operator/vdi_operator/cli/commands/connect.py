"""`vdi connect` opens a desktop in the browser."""

from datetime import timedelta
from typing import TYPE_CHECKING, Any

import click

from vdi_operator.cli.browser import BrowserFlags, browser_options, open_desktop
from vdi_operator.cli.command import on_cluster, output_option, timeout_option
from vdi_operator.cli.completion import session_argument

if TYPE_CHECKING:
    from vdi_operator.cli.cluster import Cluster


@click.command()
@session_argument
@browser_options
@timeout_option
@output_option
@on_cluster
async def connect(cluster: "Cluster", name: str, max_wait: timedelta, **browser_flags: Any) -> None:
    """Open a desktop in the browser.

    A stopped desktop is started first. If the gateway has no address, this port-forwards until Ctrl-C.
    """
    from vdi_operator.cli.progress import ensure_running

    session = await ensure_running(cluster, await cluster.find_session(name), max_wait)
    await open_desktop(cluster, session, BrowserFlags(**browser_flags))
