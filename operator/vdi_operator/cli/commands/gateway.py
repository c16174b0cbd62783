"""`vdi gateway` runs the portal, the JSON API and the way into desktops."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vdi_operator.cli.parameters import DomainName, ListenAddress, NamespaceName, WebAddress
from vdi_operator.cli.servers import serve, server_options

if TYPE_CHECKING:
    from vdi_operator.kube.client import Client


_LOGO_SUFFIXES = (".svg", ".png", ".jpg", ".jpeg")
_MAX_LOGO_BYTES = 256 * 1024


def _check_logo(_context: click.Context, _parameter: click.Parameter, logo: Path | None) -> Path | None:
    if logo and logo.suffix.lower() not in _LOGO_SUFFIXES:
        raise click.BadParameter(f"the file's name must end in one of {', '.join(_LOGO_SUFFIXES)}")
    if logo and not 0 < logo.stat().st_size <= _MAX_LOGO_BYTES:
        raise click.BadParameter(
            f"the file has {logo.stat().st_size} bytes, and must have 1 to {_MAX_LOGO_BYTES}"
        )
    return logo


def _check_support_url(_context: click.Context, _parameter: click.Parameter, url: str | None) -> str | None:
    if url and not re.fullmatch(r"(https?://|mailto:)\S+", url):
        raise click.BadParameter(f"{url!r} must begin with https://, http:// or mailto:, and have no space")
    return url


@click.command(context_settings={"show_default": True})
@server_options
@click.option(
    "--listen", type=ListenAddress(), default="127.0.0.1:8080", help="Serve the portal and the API here."
)
@click.option("--health-listen", type=ListenAddress(), help="Serve /healthz, /readyz and /metrics here.")
@click.option(
    "--url", type=WebAddress(), help="The address at which browsers reach the gateway. Loopback always works."
)
@click.option("--desktop-domain", type=DomainName(), help="Each HTTP desktop gets a host name under this.")
@click.option(
    "--session-namespace",
    type=NamespaceName(),
    multiple=True,
    help='Where the portal creates sessions. Repeatable.  [default: those watched, or "default"]',
)
@click.option("--name", default="Desktops", help="What the pages call this installation.")
@click.option(
    "--logo",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    callback=_check_logo,
    help="An SVG, PNG or JPEG file to show on the pages.",
)
@click.option(
    "--support-url", metavar="URL", callback=_check_support_url, help='Where the pages\' "Help" leads.'
)
@click.option("--novnc", type=click.Path(path_type=Path), default="/usr/share/novnc", help="noVNC's folder.")
@click.option(
    "--sign-in-seconds", type=click.IntRange(1, 30 * 86400), default=43200, help="How long a sign-in lasts."
)
@click.option(
    "--ping-seconds",
    type=click.IntRange(1, 600),
    default=20,
    help="Ping a websocket that has been silent this long.",
)
@click.option(
    "--max-sessions-per-user",
    type=click.IntRange(1),
    default=10,
    help="Refuse to create a session for a user who has this many.",
)
@click.option(
    "--max-connections-per-user",
    type=click.IntRange(1),
    default=512,
    help="The most connections that one user may have open on each replica.",
)
@click.option(
    "--namespace-discovery",
    type=click.Choice(["RoleBindings", "Reviews"]),
    default="RoleBindings",
    help="Ask about a person's rights for the whole cluster and where RoleBindings point, or with Reviews in every"
    " namespace.",
)
@click.option(
    "--oidc-issuer-url",
    type=WebAddress(with_path=True),
    help="The identity provider. Without one, people sign in only with one-time tickets.",
)
@click.option(
    "--oidc-client-id",
    metavar="ID",
    help="The client's secret, if it has one, is read from VDI_OIDC_CLIENT_SECRET.",
)
@click.option(
    "--oidc-scopes",
    default="openid email profile",
    help="Add the scope that gives groups, if the provider needs one.",
)
@click.option(
    "--oidc-username-claim",
    default="sub",
    help="This and the next four mean the same as the API server's flags.",
)
@click.option("--oidc-username-prefix", metavar="PREFIX")
@click.option("--oidc-groups-claim", metavar="CLAIM")
@click.option("--oidc-groups-prefix", metavar="PREFIX", default="")
@click.option("--oidc-ca-file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--oidc-post-logout-redirect",
    is_flag=True,
    help="Have the provider's logout return to --url, which must be registered there for that.",
)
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

    async def run(client: "Client", system_namespace: str, watched: tuple[str, ...]) -> None:
        from vdi_operator.gateway.process import Gateway
        from vdi_operator.gateway.settings import Settings

        settings = Settings.of(options, system_namespace, watched, os.environ.get("VDI_OIDC_CLIENT_SECRET"))
        await Gateway(client, settings).run(options["listen"], options["health_listen"])

    serve(options, run)
