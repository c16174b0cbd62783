"""Passes one request, or one websocket, to an HTTP desktop."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import aiohttp
from aiohttp import WSMsgType, web
from multidict import CIMultiDict
from yarl import URL

from vdi_operator.gateway.connections import Connection, Connections, Ending, ending_of
from vdi_operator.gateway.errors import Refusal
from vdi_operator.gateway.sites import SITE
from vdi_operator.gateway.web.headers import to_browser, to_desktop

MAX_UPLOAD_BYTES = 1024**3
MAX_MESSAGE_BYTES = 16 * 1024**2

Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


def upstream_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # A desktop's certificate is self-signed. It is known by the address of its Pod.
        connector=aiohttp.TCPConnector(limit=0, ssl=False),
        timeout=aiohttp.ClientTimeout(sock_connect=5),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=["Accept", "Accept-Encoding", "Content-Type", "User-Agent"],
        middlewares=[_never_redirect_a_websocket],
    )


async def _never_redirect_a_websocket(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """`ws_connect` has no switch for it, and a desktop must not be able to point the gateway elsewhere."""
    response = await send(request)
    if "Upgrade" in request.headers and response.status != 101:
        response.close()
        raise Refusal(502, f"The desktop answered the websocket with status {response.status}.")
    return response


async def pass_request(
    upstream: aiohttp.ClientSession, connections: Connections, connection: Connection
) -> web.StreamResponse:
    request, response, complete = connection.request, web.StreamResponse(), asyncio.Event()
    if (request.content_length or 0) > MAX_UPLOAD_BYTES:
        raise _upload_too_large()

    async def exchange() -> Ending:
        async with upstream.request(
            request.method,
            _address(connection),
            headers=_headers(connection),
            data=_body(request) if request.body_exists else None,
            allow_redirects=False,
        ) as answer:
            response.set_status(answer.status)
            response.headers.extend(to_browser(answer.headers, request[SITE].origin))
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                await response.write(chunk)
            await response.write_eof()
        complete.set()
        return Ending.DESKTOP_CLOSED

    with contextlib.suppress(aiohttp.ClientError, OSError, ValueError):
        await connections.guard(connection, exchange())
    if not response.prepared:
        too_large = request.content.total_bytes > MAX_UPLOAD_BYTES
        raise _upload_too_large() if too_large else Refusal(502, "The desktop does not answer.")
    if not complete.is_set() and request.transport:
        request.transport.abort()  # Or half a download would pass for a whole one.
    return response


async def pass_websocket(
    upstream: aiohttp.ClientSession, connections: Connections, connection: Connection, ping_seconds: int
) -> web.WebSocketResponse:
    request = connection.request
    offered = [name.strip() for name in request.headers.get("Sec-WebSocket-Protocol", "").split(",")]
    try:
        async with asyncio.timeout(30):
            desktop = await upstream.ws_connect(
                _address(connection),
                headers=_headers(connection),
                protocols=list(filter(None, offered)),
                max_msg_size=MAX_MESSAGE_BYTES,
                timeout=aiohttp.ClientWSTimeout(ws_close=1),
            )
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise Refusal(502, "The desktop does not answer.") from error
    async with desktop:
        browser = web.WebSocketResponse(
            protocols=[desktop.protocol] if desktop.protocol else [],
            heartbeat=ping_seconds,
            compress=False,
            max_msg_size=MAX_MESSAGE_BYTES,
        )
        await browser.prepare(request)
        await connections.guard_websocket(
            connection, browser, _pump(browser, desktop), _pump(desktop, browser)
        )
    return browser


async def _pump(source: Socket, sink: Socket) -> Ending:
    while True:
        message = await source.receive()
        if message.type is WSMsgType.BINARY:
            await sink.send_bytes(message.data)
        elif message.type is WSMsgType.TEXT:
            await sink.send_str(message.data)
        elif isinstance(source, web.WebSocketResponse):
            return ending_of(message.type, message.data)
        else:
            return Ending.DESKTOP_CLOSED


async def _body(request: web.Request) -> AsyncIterator[bytes]:
    async for chunk in request.content.iter_any():
        if request.content.total_bytes > MAX_UPLOAD_BYTES:
            raise ValueError("The upload is too large.")
        yield chunk


def _upload_too_large() -> Refusal:
    return Refusal(413, f"One request may upload at most {MAX_UPLOAD_BYTES} bytes.")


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
