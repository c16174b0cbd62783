"""The pages that lead to the identity provider and back: the sign-in, its callback, and the logout."""

import logging
import re
import time
from dataclasses import replace
from urllib.parse import urlencode

from aiohttp import web

from vdi_operator.api.lock import Lock
from vdi_operator.api.meta import Json
from vdi_operator.api.names import digest
from vdi_operator.gateway.audit import USER, audit
from vdi_operator.gateway.auth.authenticator import Principal
from vdi_operator.gateway.auth.locks import LOCKED_HEADING, locked_out
from vdi_operator.gateway.auth.oidc import Provider
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.portal.pages import SIGN_IN_AGAIN
from vdi_operator.gateway.services import SERVICES, Services
from vdi_operator.gateway.sites import SITE

log = logging.getLogger(__name__)

CALLBACK = "/auth/callback"
SECONDS_TO_SIGN_IN = 1800  # A first sign-in can include a new password, and enrolling a second factor.
_OUR_PAGES = re.compile(
    r"/(\?open=[0-9a-f-]{36}|#overview(\?[-A-Za-z0-9_.*+%=&/!(),]{1,512})?)?"
    r"|/desktops/[a-z0-9-]{1,63}/[a-z0-9][a-z0-9.-]{0,62}"
)
# A longer ID token could make the cookie too large for a proxy. The logout then goes without it.
_MAX_LOGOUT_HINT_LENGTH = 2000
_SIGNED_OUT_COOKIE = "signed-out"
_SIGNED_OUT_SECONDS = 90 * 86400  # As long as a provider may remember a browser.
_SECONDS_TO_LOG_OUT = 300
_PROVIDER_MAY_REMEMBER = (
    "The account that you signed in with may still be open in this browser. On a shared computer, sign out of"
    " that account too, or the next person may get to your desktops."
)


async def begin(request: web.Request) -> web.Response:
    services, site = request.app[SERVICES], request[SITE]
    provider, public = _provider(services), services.settings.url
    asked = request.query.get("next", "/")
    page = asked if _OUR_PAGES.fullmatch(asked) else "/"
    # The provider redirects back to the public address, so the cookie must be set there.
    if site.portal != public:
        return redirect(f"{public}{_sign_in_path(page)}")
    signed_out = await services.cookies.read(request, _SIGNED_OUT_COOKIE)
    begun = await provider.begin(
        f"{public}{CALLBACK}", signed_out_at=signed_out["at"] if signed_out else None
    )
    response = redirect(begun.pop("url"))
    expires = time.time() + SECONDS_TO_SIGN_IN
    await services.cookies.write(request, response, _cookie(begun["state"]), begun | {"page": page}, expires)
    return response


async def finish(request: web.Request) -> web.Response:
    services = request.app[SERVICES]
    provider, state = _provider(services), request.query.get("state", "")
    begun = await services.cookies.read(request, _cookie(state))
    if begun is None or begun["state"] != state:
        request[SIGN_IN_AGAIN] = _sign_in_path("/")
        raise HttpError(401, "This sign-in has expired, or was begun in another browser. Sign in again.")
    request[SIGN_IN_AGAIN] = _sign_in_path(begun["page"])
    if "code" not in request.query:
        error, description = request.query.get("error", "no code"), request.query.get("error_description", "")
        raise HttpError(401, f"The identity provider refused ({error[:64]}). {description[:400]}".rstrip())
    person, id_token = await provider.finish(
        f"{services.settings.url}{CALLBACK}", request.query["code"], begun
    )
    request[USER] = person.name
    if lock := services.lister.lock_of(person.name):
        return await _refuse_locked(request, lock)
    response = redirect(begun["page"])
    services.cookies.remove(request, response, _cookie(state))
    if await services.cookies.read(request, _SIGNED_OUT_COOKIE):
        services.cookies.remove(request, response, _SIGNED_OUT_COOKIE)
    hint = id_token if len(id_token) <= _MAX_LOGOUT_HINT_LENGTH else None
    principal = Principal(person, time.time() + services.settings.sign_in_seconds, logout_hint=hint)
    # The browser's earlier sign-in still has cookies on desktops' hosts, and no later sign-out may miss them.
    if earlier := await services.authenticator.read_cookie(request):
        if earlier.person.name == person.name:
            principal = replace(principal, sign_in_id=earlier.sign_in_id)
        else:
            await services.sign_outs.end(earlier.sign_in_id, earlier.expires)
    await services.authenticator.write_cookie(request, response, principal)
    audit(request, "sign-in", method="oidc")
    return response


async def _refuse_locked(request: web.Request, lock: Lock) -> web.Response:
    """Has the next sign-in ask for credentials, or nobody else could sign in at this browser."""
    error = locked_out(lock.spec.message)
    audit(request, "refusal", method=request.method, path=request.path, code=error.code, message=str(error))
    response = request.app[SERVICES].files.message_page(request, LOCKED_HEADING, str(error), error.status)
    await remember_sign_out(request, response, None)
    return response


async def remember_sign_out(
    request: web.Request, response: web.StreamResponse, principal: Principal | None
) -> None:
    """Prepares `log_out`, and makes the browser's next sign-in ask for credentials.

    The latter holds even if the provider has no logout, or the person walks away from its confirmation.
    """
    content = {"at": time.time(), "logout": True, "hint": principal and principal.logout_hint}
    await _write_signed_out(request, response, content)


async def log_out(request: web.Request) -> web.Response:
    """Goes on to the provider's logout, but only just after a sign-out, so that no other site's link can."""
    services = request.app[SERVICES]
    signed_out = await services.cookies.read(request, _SIGNED_OUT_COOKIE)
    if not (services.provider and signed_out and signed_out["logout"]):
        return redirect("/")
    if time.time() - signed_out["at"] > _SECONDS_TO_LOG_OUT:
        return redirect("/")
    try:
        url = await services.provider.logout_url(signed_out["hint"], f"{services.settings.url}/")
    except HttpError as error:
        log.warning("Cannot reach the provider's logout: %s", error)
        url = None
    if url:
        response = redirect(url)
    else:
        response = services.files.message_page(request, "You are signed out", _PROVIDER_MAY_REMEMBER)
    await _write_signed_out(request, response, {"at": signed_out["at"], "logout": False})
    return response


async def _write_signed_out(request: web.Request, response: web.StreamResponse, content: Json) -> None:
    expires = time.time() + _SIGNED_OUT_SECONDS
    await request.app[SERVICES].cookies.write(request, response, _SIGNED_OUT_COOKIE, content, expires)


def _sign_in_path(page: str) -> str:
    return f"/auth/login?{urlencode({'next': page}, safe='/')}"


def redirect(location: str) -> web.Response:
    return web.Response(status=303, headers={"Location": location})


def _provider(services: Services) -> Provider:
    if services.provider is None:
        raise HttpError(404, "No identity provider is set up here. Desktops open only with a one-time link.")
    return services.provider


def _cookie(state: str) -> str:
    """Names a separate cookie for each attempt, so that two tabs can sign in at once."""
    return f"login-{digest(state, 8)}"
