"""Which headers cross the gateway, in each direction."""

import base64
import re
from collections.abc import Iterator

from multidict import CIMultiDict, CIMultiDictProxy

from vdi_operator.api.template import Auth, AuthType
from vdi_operator.gateway.cookies import is_ours

_HOP_BY_HOP = frozenset(
    {
        "connection",
        "keep-alive",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
        "expect",
    }
)
_NOT_TO_DESKTOP = re.compile("sec-websocket-.*|x-forwarded-.*|forwarded|proxy-authorization|cookie")
# The first would reach the portal's cookies. The second would ask the person for a password that is not theirs.
_NOT_TO_BROWSER = frozenset({"clear-site-data", "www-authenticate"})


def to_desktop(
    headers: CIMultiDictProxy[str], origin: str, auth: Auth, password: str | None
) -> CIMultiDict[str]:
    passed = CIMultiDict(
        pair for pair in _end_to_end(headers) if not _NOT_TO_DESKTOP.fullmatch(pair[0].lower())
    )
    cookies = [cookie.strip() for line in headers.getall("Cookie", ()) for cookie in line.split(";")]
    if theirs := [cookie for cookie in cookies if cookie and not is_ours(cookie)]:
        passed["Cookie"] = "; ".join(theirs)
    passed["X-Forwarded-Proto"], passed["X-Forwarded-Host"] = origin.split("://")
    if auth.type is AuthType.BASIC:
        passed["Authorization"] = "Basic " + base64.b64encode(f"{auth.username}:{password}".encode()).decode()
    elif auth.type is AuthType.TOKEN:
        passed["Authorization"] = f"token {password}"
    return passed


def to_browser(headers: CIMultiDictProxy[str], origin: str) -> CIMultiDict[str]:
    passed: CIMultiDict[str] = CIMultiDict()
    own_address = re.compile(rf"^https?://{re.escape(origin.split('://')[1])}(?=/|$)")
    for name, value in _end_to_end(headers):
        if name.lower() == "set-cookie":
            if is_ours(value.lstrip(" =")):
                continue
            value = re.sub(r";\s*domain\s*=[^;]*", "", value, flags=re.IGNORECASE)
        elif name.lower() == "location":  # The desktop may not know that TLS ends before it.
            value = own_address.sub(origin, value)
        if name.lower() not in _NOT_TO_BROWSER:
            passed.add(name, value)
    return passed


def _end_to_end(headers: CIMultiDictProxy[str]) -> Iterator[tuple[str, str]]:
    named = {name.strip().lower() for name in headers.get("Connection", "").split(",")} - {
        "content-length",
        "host",
    }
    return ((name, value) for name, value in headers.items() if name.lower() not in _HOP_BY_HOP | named)
