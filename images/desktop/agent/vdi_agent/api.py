"""The HTTP server on the agent's port. Each feature is a package or module with `routes` and `features()`."""

import hmac
import socket

from aiohttp import web
from aiohttp.typedefs import Handler

from vdi_agent import audio, cpu, files, scale, settings_reset, tunnels
from vdi_agent.errors import ApiError

_MODULES = (files, tunnels, audio, scale, cpu, settings_reset)


def serve_api(listener: socket.socket, token: str) -> None:
    expected = f"Bearer {token}".encode()

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            # Any Pod can reach this port on a cluster that does not enforce NetworkPolicies.
            given = request.headers.get("Authorization", "").encode(errors="surrogateescape")
            if not hmac.compare_digest(given, expected):
                raise ApiError("unauthenticated", 401)
            return await handler(request)
        except ApiError as error:
            return error.response()

    # A file's path has up to 4096 bytes, and three times as many when it is percent-encoded.
    application = web.Application(middlewares=[guard], handler_args={"max_line_size": 16 * 1024})
    application.router.add_get("/features", _list_features)
    for module in _MODULES:
        application.add_routes(module.routes)
    web.run_app(
        application,
        sock=listener,
        print=None,
        access_log=None,
        handler_cancellation=True,
        shutdown_timeout=0.5,
    )


async def _list_features(_: web.Request) -> web.Response:
    """Lists what works in this image, which may lack sshd or a sound server."""
    return web.json_response({"features": [name for module in _MODULES for name in module.features()]})
