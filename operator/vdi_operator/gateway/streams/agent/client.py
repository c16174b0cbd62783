"""Calls the agent of a running desktop, with the token that it demands."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import aiohttp
from pydantic import ValidationError
from yarl import URL

from vdi_operator.api.fields import Model
from vdi_operator.api.session import Session
from vdi_operator.gateway.auth.keys import KeyCache
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.lister import Lister

M = TypeVar("M", bound=Model)

Refusals = Mapping[str, tuple[int, str]]
"""The status and the message to answer with, for each code that an agent's route may refuse with."""

MAX_MESSAGE_BYTES = 512 * 1024
_ERROR_CODE_HEADER = "X-Error-Code"
_ANSWER_SECONDS = 15


class NoAgent(HttpError):
    """The desktop runs without an agent, though its template may say otherwise."""


class _Offered(Model):
    features: list[str]


@dataclass(frozen=True, slots=True)
class Agent:
    """One desktop's agent. `path` is always percent-encoded already, and may have a query."""

    http: aiohttp.ClientSession
    origin: URL
    token: str = field(repr=False)

    @contextlib.asynccontextmanager
    async def request(
        self, method: str, path: str, refusals: Refusals, data: Any = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Yields the response once its headers have come, unless it is a refusal."""
        with _failures_as_http_errors():
            async with self.http.request(
                method, self._url(path), headers=self._headers(), data=data, allow_redirects=False
            ) as response:
                if not 200 <= response.status < 300:
                    raise _refusal(response.headers, refusals)
                yield response

    async def ask(
        self, method: str, path: str, model: type[M], refusals: Refusals, max_bytes: int = 64 * 1024
    ) -> M:
        """Makes a request whose answer is JSON."""
        with _failures_as_http_errors():
            async with asyncio.timeout(_ANSWER_SECONDS), self.request(method, path, refusals) as response:
                if response.content_length is None or response.content_length > max_bytes:
                    raise _not_understood()
                return model.model_validate_json(await response.read())

    async def features(self) -> list[str]:
        """What the image has. An agent that is newer than the gateway may name features that it does not know."""
        return (await self.ask("GET", "/features", _Offered, {})).features

    @contextlib.asynccontextmanager
    async def websocket(
        self, path: str, refusals: Refusals
    ) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        with _failures_as_http_errors():
            try:
                async with asyncio.timeout(_ANSWER_SECONDS):
                    socket = await self.http.ws_connect(
                        self._url(path),
                        headers=self._headers(),
                        max_msg_size=MAX_MESSAGE_BYTES,
                        timeout=aiohttp.ClientWSTimeout(ws_close=1),
                    )
            except aiohttp.WSServerHandshakeError as error:
                raise _refusal(error.headers or {}, refusals) from error
        async with socket:
            yield socket

    def _url(self, path: str) -> URL:
        return URL(f"{self.origin}{path}", encoded=True)

    def _headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"}


class Agents:
    def __init__(self, http: aiohttp.ClientSession, lister: Lister, keys: KeyCache) -> None:
        self._http = http
        self._lister = lister
        self._keys = keys

    async def of(self, session: Session) -> Agent:
        """Raises unless the session's desktop is running, and its template gave it an agent."""
        pod = self._lister.pod_of(session)
        if not (pod and pod.is_serving and pod.address and pod.connection):
            raise HttpError(409, "The desktop is not running.")
        if pod.connection.agent is None:
            raise NoAgent(409, "This desktop was started without the desktop agent.")
        # With stale caches the address may be another Pod's by now, which must not get the token.
        if self._lister.is_stale():
            raise HttpError(503, "The gateway has lost touch with the cluster. It tries again by itself.")
        ring = await self._keys.ring_for_password(pod.password_key or "")
        if ring is None:
            raise HttpError(409, "The key behind this desktop's password is gone. Restart the desktop.")
        token = ring.password(pod.password_key or "", pod.password_owner(session.meta))
        origin = URL.build(scheme="http", host=pod.address, port=pod.connection.agent.port)
        return Agent(self._http, origin, token)


def agent_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # A connection that is kept could outlive its Pod, whose address another Pod may get.
        connector=aiohttp.TCPConnector(limit=0, force_close=True),
        timeout=aiohttp.ClientTimeout(sock_connect=5),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=["Accept-Encoding"],
        middlewares=[_refuse_redirects],
    )


async def _refuse_redirects(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """`ws_connect` follows redirects, with which an agent could send the gateway to any address in the cluster."""
    response = await send(request)
    if 300 <= response.status < 400:
        response.close()
        raise _not_understood()
    return response


@contextlib.contextmanager
def _failures_as_http_errors() -> Iterator[None]:
    try:
        yield
    except aiohttp.ClientConnectorError as error:
        raise NoAgent(502, "The desktop agent does not answer. Does this desktop's image have it?") from error
    except (aiohttp.ClientError, TimeoutError) as error:
        raise HttpError(502, "The desktop agent has stopped answering. Try again.") from error
    except ValidationError as error:
        raise _not_understood() from error


def _refusal(headers: Mapping[str, str], refusals: Refusals) -> HttpError:
    known = refusals.get(headers.get(_ERROR_CODE_HEADER, ""))
    return HttpError(*known) if known else _not_understood()


def _not_understood() -> HttpError:
    return HttpError(502, "The desktop agent failed, or is too old for this. The desktop's log may say more.")
