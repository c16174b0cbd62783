"""click parameter types, which reject a bad value with an example of a good one."""

import json
import re
from datetime import UTC, datetime, time, timedelta

import click

_LABEL = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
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


class JsonObject(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    name = "json"

    def convert(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> dict[str, object]:
        try:
            parsed = json.loads(value)
        except ValueError:
            parsed = None
        if not isinstance(parsed, dict):
            self.fail(f"{value!r} is not a JSON object", param, ctx)
        return parsed


class NamespaceName(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    name = "namespace"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        value = value.removeprefix("=")  # kubectl takes -n=desktops.
        if not re.fullmatch(_LABEL, value):
            self.fail(f"{value!r} is not the name of one namespace", param, ctx)
        return value


class DomainName(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    name = "domain"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if not re.fullmatch(_DOMAIN, value):
            self.fail(f"{value!r} is not a domain such as desktops.example.com", param, ctx)
        return value


class WebAddress(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    """A URL that credentials are sent to. It must be HTTPS, unless it points at this machine."""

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
        # The result is compared with the Origin header, which has no trailing slash and no default port.
        return value.removesuffix("/").removesuffix(":443" if value.startswith("https") else ":80")


class ObjectName(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    name = "name"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if len(value) > 63 or not re.fullmatch(rf"{_LABEL}(\.{_LABEL})*", value):
            self.fail(f'{value!r} is not a name: up to 63 of a-z, 0-9, and inner "-" or "."', param, ctx)
        return value


class Duration(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    name = "duration"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> timedelta:
        from vdi_operator.api.fields import length_of

        try:
            return length_of(value)
        except ValueError as error:
            self.fail(f"{value!r} is {error}", param, ctx)


class Time(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    """A date, a timestamp or a time of day. Without an offset, it is in this machine's time zone.

    A time of day is returned without a date, because choosing the date takes the cluster's clock.
    """

    name = "time"

    def convert(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> datetime | time:
        try:
            if re.fullmatch("[0-9]{1,2}:[0-9]{2}", value):
                return time.fromisoformat(value.zfill(5))
            if re.match("2[0-8][0-9]{2}-[0-9]{2}-[0-9]{2}", value):
                return datetime.fromisoformat(value).astimezone(UTC).replace(microsecond=0)
        except ValueError:
            pass
        advice = "such as 18:00, 2027-07-01 or 2027-07-01T18:00Z"
        raise click.BadParameter(f"{value!r} is not a time {advice}", ctx, param)


class UserName(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    name = "name"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if not 0 < len(value) <= 254 or value != value.strip():
            self.fail(f"{value!r} is not a user name such as alice@example.com", param, ctx)
        return value


class OutputFormat(click.Choice[str]):
    def __init__(self) -> None:
        super().__init__(["json", "yaml"])

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return super().convert(value.removeprefix("="), param, ctx)  # kubectl takes -o=json.
