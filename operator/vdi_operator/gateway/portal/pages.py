"""Serves the portal's static files and noVNC's, and builds the security headers.

All files are read once at start-up, so no request's path ever reaches the file system.
"""

import base64
import hashlib
import html
import mimetypes
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.settings import Branding
from vdi_operator.gateway.sites import SITE, Site

_STATIC = Path(__file__).with_name("static")
_LOGO = "/static/logo.svg"
# Drawing programs put an SVG's colours in inline styles, which the pages' policy would block.
_LOGO_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox"
_PLACEHOLDER = re.compile(r"\{([a-z_]+)\}")
_TYPES = {
    ".css": "text/css; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}


SIGN_IN_AGAIN = web.RequestKey("sign_in_again", str)
"""The link that the error page offers if this request fails."""


class _File(NamedTuple):
    body: bytes
    content_type: str
    etag: str

    @classmethod
    def of(cls, body: bytes, content_type: str) -> "_File":
        return cls(body, content_type, f'"{hashlib.sha256(body).hexdigest()[:16]}"')


class StaticFiles:
    def __init__(self, novnc: Path, branding: Branding) -> None:
        support = branding.support_url and (
            f'<a class="button quiet support" href="{html.escape(branding.support_url)}" target="_blank"'
            ' rel="noreferrer">Help</a>'
        )
        self._branding = {"name": html.escape(branding.name), "support": support or ""}
        self._files = (
            _read(_STATIC, "/static")
            | _read(novnc / "core", "/novnc/core")
            | _read(novnc / "vendor", "/novnc/vendor")
        )
        self._message_page = self._files.pop("/static/message.html").body.decode()
        for path in ("/static/portal.html", "/static/viewer.html"):
            page = _fill(self._files[path].body.decode(), self._branding)
            self._files[path] = _File.of(page.encode(), _TYPES[".html"])
        if branding.logo:
            content_type = mimetypes.types_map[branding.logo.suffix.lower()]
            self._files[_LOGO] = _File.of(branding.logo.read_bytes(), content_type)
        self.viewer_problem = None
        if "/novnc/core/rfb.js" not in self._files:
            self.viewer_problem = (
                f"VNC desktops cannot be shown, because the gateway has no noVNC in {novnc}."
                " Build its image with noVNC, or point --novnc at a copy."
            )

    def respond(self, request: web.Request, path: str) -> web.Response:
        file = self._files.get(path)
        if file is None:
            missing = self.viewer_problem if path.startswith("/novnc/") else None
            raise HttpError(404, missing or "There is no such page.")
        headers = {"ETag": file.etag, "Cache-Control": "no-cache"}
        if path == _LOGO:
            headers["Content-Security-Policy"] = _LOGO_POLICY
        if file.etag in request.headers.get("If-None-Match", ""):
            return web.Response(status=304, headers=headers)
        return web.Response(body=file.body, headers=headers | {"Content-Type": file.content_type})

    def message_page(
        self, request: web.Request, heading: str, message: str, status: int = 200
    ) -> web.Response:
        """Carries its own style and logo, because a desktop's host and an unknown host serve no /static."""
        site, again, logo = request.get(SITE), request.get(SIGN_IN_AGAIN), self._files[_LOGO]
        style = self._files["/static/base.css"].body
        values = self._branding | {
            "style": style.decode(),
            "logo": f"data:{logo.content_type};base64,{base64.b64encode(logo.body).decode()}",
            "heading": html.escape(heading),
            "message": html.escape(message),
            "sign_in": f'<a class="button primary" href="{html.escape(again)}">Sign in</a>' if again else "",
            "portal": f'<a class="button" href="{html.escape(site.portal)}/">All desktops</a>'
            if site
            else "",
        }
        headers = security_headers(
            site, f"sha256-{base64.b64encode(hashlib.sha256(style).digest()).decode()}"
        )
        text = _fill(self._message_page, values)
        return web.Response(status=status, text=text, content_type="text/html", headers=headers)


def security_headers(site: Site | None, style_source: str = "self") -> dict[str, str]:
    sockets = site.portal.replace("http", "ws", 1) if site and "[" not in site.portal else ""
    policy = (
        "default-src 'none'",
        "script-src 'self'",
        f"style-src '{style_source}'",
        "img-src 'self' data:",  # noVNC draws the cursor and JPEG tiles from data: addresses.
        f"connect-src 'self' {sockets}",
        f"form-action 'self' {(site and site.desktop_pattern) or ''}",
        "frame-ancestors 'none'",
        "base-uri 'none'",
    )
    return {
        "Content-Security-Policy": "; ".join(part.strip() for part in policy),
        "Cache-Control": "no-store",
        "Cross-Origin-Opener-Policy": "same-origin",
        "Cross-Origin-Resource-Policy": "same-origin",
        # Under "same-origin" or less, the form that enters a desktop would send no Origin.
        "Referrer-Policy": "strict-origin",
        "X-Content-Type-Options": "nosniff",
    }


def _fill(page: str, values: Mapping[str, str]) -> str:
    """Replaces in one pass, so that a value which looks like a placeholder stays as it is."""
    return _PLACEHOLDER.sub(lambda found: values[found[1]], page)


def _read(folder: Path, prefix: str) -> dict[str, _File]:
    files = {}
    for path in folder.rglob("*"):
        if path.suffix in _TYPES and path.is_file():
            name = f"{prefix}/{path.relative_to(folder).as_posix()}"
            files[name] = _File.of(path.read_bytes(), _TYPES[path.suffix])
    return files
