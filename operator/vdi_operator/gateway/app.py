"""Routes each request to the portal or to a desktop's host, and turns every exception into a response."""

import logging

import aiohttp
from aiohttp import web
from aiohttp.typedefs import Handler

from vdi_operator.api.names import viewer_path
from vdi_operator.gateway.api.routes import api_routes
from vdi_operator.gateway.audit import audit
from vdi_operator.gateway.auth import sign_in
from vdi_operator.gateway.auth.locks import LOCKED_HEADING
from vdi_operator.gateway.errors import CODES, LOCKED, HttpError, json_error
from vdi_operator.gateway.portal.pages import security_headers
from vdi_operator.gateway.services import SERVICES, Services
from vdi_operator.gateway.sites import SITE
from vdi_operator.gateway.streams.http.host import DesktopHosts
from vdi_operator.gateway.updates.changes import UPDATES, Updates
from vdi_operator.kube.errors import ApiError, KubeError

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 16 * 1024
# A load balancer's health check names a Pod's or a node's address as its host, so these take any host.
_HEALTH_PATHS = ("/healthz", "/readyz")


def build_application(
    services: Services, updates: Updates, upstream: aiohttp.ClientSession
) -> web.Application:
    hosts = DesktopHosts(services, upstream)

    @web.middleware
    async def dispatch(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if site := services.sites.of(request):
                request[SITE] = site
            elif request.path not in _HEALTH_PATHS:
                raise services.sites.wrong_host(request)
            if site and site.desktop:
                # A desktop's responses do not get the portal's security headers.
                return await hosts.serve(request)
            response = await handler(request)
        except Exception as error:
            response = _error_response(request, services, _as_http_error(error))
        if not response.prepared:
            for name, value in security_headers(request.get(SITE)).items():
                response.headers.setdefault(name, value)
        return response

    def file(path: str | None = None) -> Handler:
        async def respond(request: web.Request) -> web.Response:
            return services.files.respond(request, path or request.path)

        return respond

    application = web.Application(middlewares=[dispatch], client_max_size=MAX_BODY_BYTES)
    application[SERVICES] = services
    application[UPDATES] = updates
    application.add_routes(
        [
            web.get("/", file("/static/portal.html")),
            web.get(viewer_path("{namespace}", "{name}"), file("/static/viewer.html")),
            web.get("/{folder:static|novnc}/{path:.+}", file()),
            web.get("/auth/login", sign_in.begin),
            web.get("/auth/logout", sign_in.log_out),
            web.get(sign_in.CALLBACK, sign_in.finish),
            *(web.get(path, _healthy) for path in _HEALTH_PATHS),
            *api_routes(),
        ]
    )
    return application


async def _healthy(_: web.Request) -> web.Response:
    """Always passes, because the serving port opens only once the gateway is ready."""
    return web.Response(text="ok\n")


def _as_http_error(error: Exception) -> HttpError:
    match error:
        case HttpError():
            return error
        case web.HTTPRequestEntityTooLarge():
            return HttpError(413, f"A request's body may have at most {MAX_BODY_BYTES} bytes.")
        case web.HTTPNotFound():
            return HttpError(404, "There is no such page.")
        case web.HTTPException(status=status):
            return HttpError(status if status in CODES else 400, f"{error.reason}.")
        case ApiError(code=403 | 404 | 409 | 422 as status):
            return HttpError(status, str(error))
        case ApiError(code=400):
            return HttpError(422, str(error))
        case KubeError():
            log.warning("%s", error)
            return HttpError(503, "The cluster does not answer. Try again in a moment.")
        case ConnectionError() | web.RequestPayloadError():
            return HttpError(400, "The request broke off.")
    log.error("A request failed", exc_info=error)
    return HttpError(500, "The gateway failed. Its log says more.")


def _error_response(request: web.Request, services: Services, error: HttpError) -> web.Response:
    asked = {"method": request.method, "host": request.headers.get("Host"), "path": request.path}
    audit(request, "refusal", **asked, code=error.code, message=str(error), detail=error.detail)
    if "text/html" in request.headers.get("Accept", "") and not request.path.startswith("/api/v1/"):
        heading = LOCKED_HEADING if error.code == LOCKED else "This page cannot be opened"
        return services.files.message_page(request, heading, str(error), error.status)
    return json_error(error)
