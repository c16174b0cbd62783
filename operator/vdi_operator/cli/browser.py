"""Opens a desktop in the browser, for `vdi start` and `vdi connect`."""

import os
import sys
from typing import TYPE_CHECKING, NamedTuple

import click

from vdi_operator.cli.command import F, port_forward_option, system_namespace_option
from vdi_operator.cli.terminal import Failure, note

if TYPE_CHECKING:
    from vdi_operator.api.session import Session
    from vdi_operator.cli.cluster import Cluster


class BrowserFlags(NamedTuple):
    """The values of the flags that `browser_options` adds."""

    browser: bool
    port_forward: bool
    port: int | None
    system_namespace: str | None


def browser_options(command: F) -> F:
    for option in (
        system_namespace_option,
        click.option("--port", type=click.IntRange(1, 65535), help="The local port of a port-forward."),
        port_forward_option,
        click.option("--browser/--no-browser", default=True, help="Open the link, or only print it."),
    ):
        command = option(command)
    return command


async def open_desktop(cluster: "Cluster", session: "Session", flags: BrowserFlags) -> None:
    """Opens the desktop at the gateway's address, or else through a port-forward that lasts until Ctrl-C."""
    from vdi_operator.api.names import viewer_path
    from vdi_operator.cli.tunnel import tunnel

    if (url := session.status.url) and not flags.port_forward:
        if not url.startswith(("https://", "http://")):
            raise Failure(f'The status.url of session "{session.meta.name}" is not a web address: {url}')
        await _open_with_ticket(cluster, session, url, flags.browser)
        return
    async with tunnel(cluster, flags.system_namespace, flags.port) as origin:
        note(f"Forwarding {origin} to the gateway until Ctrl-C, which leaves the desktop running.")
        await _open_with_ticket(cluster, session, origin + viewer_path(*session.meta.key), flags.browser)


async def _open_with_ticket(cluster: "Cluster", session: "Session", url: str, browser: bool) -> None:
    import webbrowser

    from vdi_operator.actions.tickets import TICKET_SECONDS, issue

    link = f"{url}#ticket={await issue(cluster.client, session.meta)}"
    note(f"This link opens the desktop once, within {TICKET_SECONDS} s:")
    cluster.report(session.meta.key._asdict() | {"url": link, "validSeconds": TICKET_SECONDS}, link)
    if browser and not cluster.flags.output and _has_graphical_browser() and not webbrowser.open(link):
        note("No browser could be started. Open the link yourself.")


def _has_graphical_browser() -> bool:
    """Without a display, Python would start a text browser, which cannot show a desktop."""
    names = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")
    return sys.platform in ("darwin", "win32") or any(map(os.environ.get, names))
