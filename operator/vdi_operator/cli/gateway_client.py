"""Calls the gateway's API for one desktop, as the caller and with no right on Pods.

The caller proves who they are as `vdi connect` does: they write a one-time ticket to the session, and the gateway
trades it for a cookie that reaches only that session.
"""

import asyncio
import contextlib
import itertools
import random
import ssl
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

import aiohttp
from yarl import URL

from vdi_operator.actions import tickets
from vdi_operator.api.names import viewer_path
from vdi_operator.api.session import Session
from vdi_operator.cli.cluster import Cluster
from vdi_operator.cli.command import GatewayFlags
from vdi_operator.cli.progress import ensure_running
from vdi_operator.cli.terminal import Failure
from vdi_operator.cli.tunnel import background_tunnel
from vdi_operator.kube import socks
from vdi_operator.kube.proxy import choose_proxy
from vdi_operator.kube.tls import verify_as_go_does

_SIGN_IN_ATTEMPTS = 12
_RENEW_AFTER_FRACTION = 0.1
_ANSWER_SECONDS = 30
_CACHE_LAG_SECONDS = 5

SILENCE_SECONDS = 120
"""How long a request may move no data. The answer to an upload waits for the home's disk."""


class GatewayError(Failure):
    """The gateway refused a request. `code` is the API's stable name for the status."""

    def __init__(
        self, status: int, code: str, message: str, field: str | None = None, detail: str | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.field = field
        self.detail = detail


class Gateway:
    """Each `path` is relative to the session's API path, as "features" is, and is percent-encoded already."""

    def __init__(self, cluster: Cluster, session: Session, origin: str, http: aiohttp.ClientSession) -> None:
        self.session = session
        self._cluster = cluster
        self._origin = origin
        self._http = http
        self._cookie = ""
        self._renew_at = 0.0
        self._signing_in = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def request(
        self, method: str, path: str, *, headers: Mapping[str, str] | None = None, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Yields a successful response once its headers have come. `options` are aiohttp's, such as `data`.

        It raises `GatewayError` for a refusal, and `Failure` if the connection breaks, also while the block reads.
        """
        headers = {**(headers or {}), **await self._credentials()}
        options["timeout"] = aiohttp.ClientTimeout(sock_connect=_ANSWER_SECONDS, sock_read=SILENCE_SECONDS)
        with self._explained_failures():
            async with self._http.request(method, self._url(path), headers=headers, **options) as response:
                yield response

    async def json(self, method: str, path: str, **options: Any) -> Any:
        async with self.request(method, path, **options) as response:
            return await response.json()

    @contextlib.asynccontextmanager
    async def websocket(self, path: str) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        headers = await self._credentials()
        with self._explained_failures():
            async with asyncio.timeout(_ANSWER_SECONDS):
                socket = await self._http.ws_connect(
                    self._url(path), headers=headers, timeout=aiohttp.ClientWSTimeout(ws_close=1)
                )
        async with socket:
            yield socket

    async def _credentials(self) -> dict[str, str]:
        # A connection ends with the sign-in that it was opened under, so each begins with most of one ahead.
        async with self._signing_in:
            if time.time() >= self._renew_at:
                await self._sign_in()
        return {"Cookie": self._cookie}

    async def _sign_in(self) -> None:
        """A session holds one ticket, which another command may replace before it is redeemed."""
        ticket = ""
        for attempt in itertools.count(1):
            ticket = await tickets.issue_in_turn(self._cluster.client, self.session.meta, ticket)
            try:
                await self._redeem(ticket)
                return
            except GatewayError as error:
                if error.status not in (401, 409):
                    raise
                if attempt == _SIGN_IN_ATTEMPTS:
                    raise Failure(
                        f"The gateway at {self._origin} accepted none of {attempt} tickets. Try again. If that"
                        " fails too, ask an administrator whether it serves this cluster and namespace."
                    ) from error
            await asyncio.sleep(random.uniform(0, min(0.05 * 2**attempt, 2)))

    async def _redeem(self, ticket: str) -> None:
        with self._explained_failures():
            async with (
                asyncio.timeout(_ANSWER_SECONDS),
                self._http.post(self._url("ticket"), json={"ticket": ticket}) as response,
            ):
                cookies = [cookie for cookie in response.cookies.values() if cookie.value]
        ours = [cookie for cookie in cookies if cookie.key.endswith("vdi-gateway-user")]
        if not ours:
            raise _not_the_gateway(response)
        self._cookie = "; ".join(f"{cookie.key}={cookie.value}" for cookie in cookies)
        self._renew_at = time.time() + int(ours[0]["max-age"] or 0) * _RENEW_AFTER_FRACTION

    def _url(self, path: str) -> URL:
        namespace, name = self.session.meta.key
        return URL(f"{self._origin}/api/v1/sessions/{namespace}/{name}{path and '/'}{path}", encoded=True)

    @contextlib.contextmanager
    def _explained_failures(self) -> Iterator[None]:
        try:
            yield
        except GatewayError as error:
            if (
                error.status == 401
            ):  # The cookie's key may have been rotated. The next request signs in again.
                self._renew_at = 0
            raise
        except aiohttp.ClientHttpProxyError as error:  # Its own message shows the proxy's password.
            raise Failure(
                f"Cannot reach {self._origin}: the proxy answered {error.status} {error.message}."
                " Check its URL and login, or add the gateway to NO_PROXY."
            ) from error
        except aiohttp.ClientConnectorCertificateError as error:
            raise Failure(
                f"Cannot trust {self._origin}: {error.certificate_error}. Name the file of its CA in"
                " SSL_CERT_FILE, or pass --port-forward."
            ) from error
        except aiohttp.ClientConnectorError as error:  # Its own message shows the repr of the TLS context.
            raise Failure(
                f"Cannot reach {self._origin}: {error.os_error}. Check its ingress, or pass --port-forward."
            ) from error
        except aiohttp.ClientResponseError as error:
            raise Failure(
                f"{self._origin} does not answer as the gateway does: {error.message}. Check that its ingress"
                " passes websockets, or pass --port-forward."
            ) from error
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = "no answer in time" if isinstance(error, TimeoutError) else str(error).rstrip(".")
            raise Failure(f"The connection to {self._origin} broke: {cause}.") from error


@contextlib.asynccontextmanager
async def open_gateway(cluster: Cluster, name: str, flags: GatewayFlags) -> AsyncIterator[Gateway]:
    """Finds the session that a SESSION argument names, and starts it if it is stopped. Prints only to stderr."""
    found = await cluster.find_session(name)
    session = await ensure_running(cluster, found, flags.max_wait, start=flags.start)
    async with connect_to_gateway(cluster, session, flags) as gateway:
        if session is not found:
            await until_gateway_sees_it_run(gateway)
        yield gateway


@contextlib.asynccontextmanager
async def connect_to_gateway(
    cluster: Cluster, session: Session, flags: GatewayFlags
) -> AsyncIterator[Gateway]:
    """Leaves the desktop as it is, running or not."""
    async with contextlib.AsyncExitStack() as stack:
        if session.status.url and not flags.port_forward:
            origin = session.status.url.removesuffix(viewer_path(*session.meta.key))
            if not origin.startswith(("https://", "http://")):
                raise Failure(
                    f'The status.url of session "{session.meta.name}" is not a web address: {origin}'
                )
        else:
            origin = await stack.enter_async_context(background_tunnel(cluster, flags.system_namespace))
        yield Gateway(cluster, session, origin, await stack.enter_async_context(_http_session(origin)))


async def until_gateway_sees_it_run(gateway: Gateway) -> None:
    """The gateway's cache of Pods may be behind the session's status, and on a busy node so may the desktop's agent."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_CACHE_LAG_SECONDS):
            while True:
                try:
                    if not (await gateway.json("GET", "features")).get("agentUnreachable"):
                        return
                except GatewayError as error:
                    if error.status != 409:
                        raise
                await asyncio.sleep(0.1)


def _http_session(origin: str) -> aiohttp.ClientSession:
    options: dict[str, Any] = {"limit": 0}
    if origin.startswith("https:"):
        options["ssl"] = (
            ssl.create_default_context()
        )  # aiohttp's own lacks the CA bundle: see cli/startup.py.
        verify_as_go_does(options["ssl"])
    proxy = choose_proxy(origin)
    if proxy and URL(proxy).scheme in socks.SCHEMES:
        connector: aiohttp.TCPConnector = socks.SocksConnector(proxy, **options)
        proxy = None
    else:
        connector = aiohttp.TCPConnector(**options)
    return aiohttp.ClientSession(
        connector=connector,
        proxy=proxy,
        headers={"Origin": origin},
        timeout=aiohttp.ClientTimeout(sock_connect=_ANSWER_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        middlewares=[_raise_refusals],
    )


async def _raise_refusals(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """This is a middleware because `ws_connect` would follow a redirect, and drop the body of a refusal."""
    response = await send(request)
    if response.status < 300:
        return response
    async with response:
        try:
            fault = (await response.json())["error"]
            raise GatewayError(
                response.status,
                str(fault["code"]),
                str(fault["message"]),
                fault.get("field"),
                fault.get("detail"),
            )
        except (aiohttp.ContentTypeError, ValueError, LookupError, TypeError) as error:
            raise _not_the_gateway(response) from error


def _not_the_gateway(response: aiohttp.ClientResponse) -> Failure:
    return Failure(
        f"{response.url.origin()} answers with HTTP {response.status} {response.reason}, and not as the gateway."
        " Check its ingress, or pass --port-forward."
    )
