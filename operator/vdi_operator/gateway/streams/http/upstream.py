"""Proxies one request to an HTTP desktop, and streams the response back."""

import asyncio
import contextlib

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from vdi_operator.gateway.sites import SITE
from vdi_operator.gateway.streams.connections import CloseReason, Connection, Connections, error_for
from vdi_operator.gateway.streams.http.headers import to_browser, to_desktop
from vdi_operator.gateway.streams.http.redirects import rewrite_location

_MAX_HEADER_BYTES = 32 * 1024


def upstream_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # A desktop's certificate is self-signed, so the desktop is identified by its Pod's address.
        connector=aiohttp.TCPConnector(limit=0, ssl=False),
        timeout=aiohttp.ClientTimeout(sock_connect=5),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        max_field_size=_MAX_HEADER_BYTES,
        skip_auto_headers=["Accept", "Accept-Encoding", "Content-Type", "User-Agent"],
    )


async def proxy_request(
    upstream: aiohttp.ClientSession, connections: Connections, connection: Connection
) -> web.StreamResponse:
    request, response, complete = connection.request, web.StreamResponse(), asyncio.Event()
    address, reason = _address(connection), CloseReason.DESKTOP_CLOSED

    async def exchange() -> CloseReason:
        async with upstream.request(
            request.method,
            address,
            headers=_headers(connection),
            data=request.content.iter_any() if request.body_exists else None,
            allow_redirects=False,
        ) as answer:
            response.set_status(answer.status)
            response.headers.extend(to_browser(answer.headers, connection.display.auth))
            if request.headers.get("Sec-Fetch-Dest") in ("document", "iframe"):
                # After a sign-out, the Back button would show a stored page without asking the gateway.
                response.headers["Cache-Control"] = "private, no-store"
            if 300 <= answer.status < 400 and (location := answer.headers.get("Location")):
                response.headers["Location"] = rewrite_location(location, request[SITE].origin, address)
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                await response.write(chunk)
            await response.write_eof()
        complete.set()
        return CloseReason.DESKTOP_CLOSED

    with contextlib.suppress(aiohttp.ClientError, OSError, ValueError):
        reason = await connections.supervise(connection, exchange())
    if not response.prepared:
        raise error_for(reason)
    if not complete.is_set() and request.transport:
        # A clean close would let the browser take a truncated download for a whole one.
        request.transport.abort()
    return response


def _address(connection: Connection) -> URL:
    path, display = connection.request.rel_url, connection.display
    return URL.build(
        scheme=display.protocol.lower(),
        authority=f"[{connection.address}]:{display.port}"
        if ":" in connection.address
        else f"{connection.address}:{display.port}",
        path=path.raw_path,
        query_string=path.raw_query_string,
        encoded=True,
    )


def _headers(connection: Connection) -> CIMultiDict[str]:
    request = connection.request
    return to_desktop(request.headers, request[SITE].origin, connection.display.auth, connection.password)
