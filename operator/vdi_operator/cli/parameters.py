"""Types of command-line value."""

import re

import click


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
