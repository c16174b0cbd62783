"""Opening a desktop in the browser."""

import os
import sys
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import click

from vdi_operator.cli.command import F, on_cluster, output_option, system_namespace_option, timeout_option
from vdi_operator.cli.completion import session_argument
from vdi_operator.cli.terminal import Failure, note

if TYPE_CHECKING:
    from vdi_operator.api.session import Session
    from vdi_operator.cli.cluster import Cluster


def browser_options(command: F) -> F:
    """The keyword arguments of `open_desktop`."""
    for option in (
        system_namespace_option,
        click.option("--port", type=click.IntRange(1, 65535), help="A port-forward's local port."),
        click.option("--port-forward", is_flag=True, help="Even if the gateway has an address."),
        click.option("--browser/--no-browser", default=True, help="Open the link, or only print it."),
    ):
        command = option(command)
    return command


@click.command()
@session_argument
@browser_options
@timeout_option
@output_option
@on_cluster
async def connect(cluster: "Cluster", name: str, patience: timedelta, **how: Any) -> None:
    """Open a desktop in the browser.

    A stopped desktop is started first. If the gateway has no address, this port-forwards until Ctrl-C.
    """
    from vdi_operator.actions import sessions
    from vdi_operator.cli import progress

    session = await cluster.find(name)
    progress.refuse_if_expired(session)
    if not progress.is_running(session):
        written = await sessions.start(cluster.client, session)
        note(f'Starting session "{session.meta.name}".')
        session = sessions.readable(await progress.until_running(cluster.client, written, patience))
    await open_desktop(cluster, session, **how)


async def open_desktop(
    cluster: "Cluster",
    session: "Session",
    *,
    browser: bool,
    port_forward: bool,
    port: int | None,
    system_namespace: str | None,
) -> None:
    from vdi_operator.api.names import viewer_path
    from vdi_operator.cli.tunnel import tunnel

    if (url := session.status.url) and not port_forward:
        if not url.startswith(("https://", "http://")):
            raise Failure(f'The status.url of session "{session.meta.name}" is not a web address: {url}')
        await _hand_over(cluster, session, url, browser)
        return
    async with tunnel(cluster, system_namespace, port) as origin:
        note(f"Forwarding {origin} to the gateway until Ctrl-C, which leaves the desktop running.")
        await _hand_over(cluster, session, origin + viewer_path(*session.meta.key), browser)


async def _hand_over(cluster: "Cluster", session: "Session", url: str, browser: bool) -> None:
    import webbrowser

    from vdi_operator.actions.tickets import TICKET_SECONDS, issue

    link = f"{url}#ticket={await issue(cluster.client, session.meta)}"
    note(f"This link opens the desktop once, within {TICKET_SECONDS} s:")
    cluster.report(session.meta.key._asdict() | {"url": link, "validSeconds": TICKET_SECONDS}, link)
    if browser and not cluster.flags.output and _has_browser() and not webbrowser.open(link):
        note("No browser could be started. Open the link yourself.")


def _has_browser() -> bool:
    """Without a display, Python would start a text browser, which cannot show a desktop."""
    names = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")
    return sys.platform in ("darwin", "win32") or any(map(os.environ.get, names))
