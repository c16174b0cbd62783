"""Authenticates and authorizes requests to an HTTP desktop's host.

That host runs the desktop's own JavaScript, so it never sees the portal's cookie. Instead, the portal gives
the browser a short-lived entry token, which the browser exchanges here for a cookie that is valid on this one
host.
"""

import time
from dataclasses import replace

import aiohttp
from aiohttp import web

from vdi_operator.api.template import Protocol
from vdi_operator.gateway.audit import USER, audit
from vdi_operator.gateway.auth.authenticator import Principal
from vdi_operator.gateway.auth.cookies import MAX_TOKEN_BYTES
from vdi_operator.gateway.auth.sign_in import redirect
from vdi_operator.gateway.auth.tokens import EncryptedTokens
from vdi_operator.gateway.errors import HttpError, no_such_session
from vdi_operator.gateway.services import Services
from vdi_operator.gateway.sites import SITE, changes_state, check_origin, is_websocket
from vdi_operator.gateway.streams.http.deep_links import leave_for_portal, return_to_link
from vdi_operator.gateway.streams.http.upstream import proxy_request
from vdi_operator.gateway.streams.http.websocket import proxy_websocket

ENTRY_PATH = "/.vdi-gateway/enter"
_ENTRY_SECONDS = 120  # The replica that reads the token may have another clock than the one that made it.
_MAX_ENTRY_BYTES = MAX_TOKEN_BYTES + 1024


async def entry_token(tokens: EncryptedTokens, principal: Principal, uid: str) -> str:
    narrowed = replace(principal, session_uids=(uid,), logout_hint=None)
    return await tokens.encrypt(f"entry {uid}", narrowed.to_json(), time.time() + _ENTRY_SECONDS)


class DesktopHosts:
    def __init__(self, services: Services, upstream: aiohttp.ClientSession) -> None:
        self._services = services
        self._upstream = upstream

    async def serve(self, request: web.Request) -> web.StreamResponse:
        services, site = self._services, request[SITE]
        uid = site.desktop or ""
        if request.path == ENTRY_PATH:
            return await self._enter(request, uid)
        try:
            principal = await services.authenticator.read_cookie(request)
            if principal is None:
                raise HttpError(401, "Open this desktop from the portal.")
            request[USER] = principal.person.name
            _refuse_other_pages(request)
            services.locks.refuse(principal.person.name)
            session = services.lister.session_with_uid(uid)
            grant = await services.authorizer.grant(principal, session) if session else None
            if session is None or grant is None:
                raise no_such_session()
            connection = await services.connections.admit(request, principal, session, grant)
        except HttpError as error:
            # The portal signs people in, and shows a desktop that is starting or stopped.
            if _is_navigation(request) and error.status in (401, 409):
                return await leave_for_portal(services.cookies, request)
            raise
        if connection.display.protocol is Protocol.VNC:
            raise HttpError(404, "This is a VNC desktop. Open it from the portal.")
        if _is_navigation(request) and (returning := await return_to_link(services.cookies, request)):
            return returning
        with services.connections.counted(principal), services.activity.in_use(uid):
            async with services.connections.shown_to_others(connection, is_window=False):
                if is_websocket(request):
                    ping_seconds = services.settings.ping_seconds
                    return await proxy_websocket(services.connections, connection, ping_seconds)
                return await proxy_request(self._upstream, services.connections, connection)

    async def _enter(self, request: web.Request, uid: str) -> web.Response:
        portal = request[SITE].portal
        # On loopback, the portal may have been opened under any of its names.
        same = [portal, *(portal.replace("//localhost", f"//{name}") for name in ("127.0.0.1", "[::1]"))]
        if request.headers.get("Origin") not in same:
            check_origin(request, portal)
        token = await _posted_token(request)
        content = await self._services.tokens.decrypt(f"entry {uid}", token) if token else None
        principal = content and self._services.authenticator.unless_signed_out(Principal.from_json(content))
        session = self._services.lister.session_with_uid(uid)
        if not principal or session is None:
            raise HttpError(401, "This link has expired. Open the desktop from the portal.")
        request[USER] = principal.person.name
        self._services.locks.refuse(principal.person.name)
        response = redirect("/")
        await self._services.authenticator.write_cookie(request, response, principal)
        audit(request, "enter", session=str(session.meta.key))
        return response


async def _posted_token(request: web.Request) -> str | None:
    """The token holds the person's groups, so this form may be larger than a body for the API."""
    if not request.content_type.endswith("urlencoded"):
        return None
    try:
        token = (await request.clone(client_max_size=_MAX_ENTRY_BYTES).post()).get("token")
    except web.HTTPRequestEntityTooLarge as error:
        raise HttpError(
            413, f"The form that enters a desktop may have at most {_MAX_ENTRY_BYTES} bytes."
        ) from error
    return token if isinstance(token, str) else None


def _is_navigation(request: web.Request) -> bool:
    return not changes_state(request) and request.headers.get("Sec-Fetch-Dest") == "document"


def _refuse_other_pages(request: web.Request) -> None:
    """Raises 403 for a request that another origin's page made.

    Another desktop's page is on the same site, so a browser sends this host's cookie with its requests.
    """
    if _is_navigation(request):  # A page that only links here cannot read the response.
        return
    if changes_state(request) or "Origin" in request.headers:
        check_origin(request, request[SITE].origin)
    if request.headers.get("Sec-Fetch-Site") in ("same-site", "cross-site"):
        raise HttpError(403, "Another page may not embed or read this desktop.")
