"""Types of command-line value."""

import re

import click

_DOMAIN = r"[a-z0-9][-a-z0-9]*(\.[a-z0-9][-a-z0-9]*)*"


class ListenAddress(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    name = "host:port"

    def convert(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[str, int]:
        host, colon, port = value.rpartition(":")
        if not (colon and port.isdecimal() and 0 < int(port) < 65536):
            self.fail(f"{value!r} is not an address such as :8080 or 127.0.0.1:8080", param, ctx)
        return host.strip("[]"), int(port)


class NamespaceName(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    name = "namespace"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if not re.fullmatch("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", value):
            self.fail(f"{value!r} is not the name of one namespace", param, ctx)
        return value


class DomainName(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    name = "domain"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if not re.fullmatch(_DOMAIN, value):
            self.fail(f"{value!r} is not a domain such as desktops.example.com", param, ctx)
        return value


class WebAddress(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    """Credentials travel to it, so it is HTTPS unless it is this machine."""

    name = "url"

    def __init__(self, with_path: bool = False) -> None:
        self._with_path = with_path

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        path = r"(/[^\s?#]*)?" if self._with_path else "/?"
        origin = rf"(https://{_DOMAIN}|http://(localhost|127\.0\.0\.1))(:[1-9][0-9]{{0,4}})?"
        if len(value) > 255 or not re.fullmatch(origin + path, value):
            advice = "http only for localhost" + ("" if self._with_path else ", and no path")
            self.fail(f"{value!r} is not an address such as https://vdi.example.com ({advice})", param, ctx)
        if self._with_path:
            return value
        # As a browser writes it in Origin.
        return value.removesuffix("/").removesuffix(":443" if value.startswith("https") else ":80")
