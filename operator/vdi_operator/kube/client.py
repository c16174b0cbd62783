"""Raw JSON calls through the `kubernetes` package's asyncio client.

Its typed API classes cost 186 MiB to import, so objects stay JSON here and the caller types them.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Self
from urllib.parse import quote, urlencode

import aiohttp
import tenacity
from pydantic_core import from_json

from vdi_operator.api.meta import Json, Key, Meta, Resource
from vdi_operator.kube.errors import ApiError, Fenced, KubeError, Unreachable
from vdi_operator.kube.login import Login

REQUEST_SECONDS = 30.0
CONNECT_SECONDS = 5
PAGE_SIZE = 500
PAGE_BYTES = 4 * 2**20
"""An object can have over 1 MB, and takes up to 15 times that once it is parsed. So a count alone bounds nothing."""

METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"}


class _TooLarge(KubeError):
    """The answer has more bytes than the caller wants."""


def path_of(resource: Resource, namespace: str = "", name: str = "", subresource: str = "") -> str:
    parts = ["apis" if resource.group else "api", resource.api_version]
    if namespace and resource.namespaced:
        parts += ["namespaces", quote(namespace, safe="")]
    parts += [resource.plural, quote(name, safe=""), subresource]
    return "/" + "/".join(filter(None, parts))


def _preconditions(meta: Meta, if_unchanged: bool) -> Json:
    return {"uid": meta.uid} | ({"resourceVersion": str(meta.version)} if if_unchanged else {})


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, ApiError):
        return error.code in (429, 502, 503, 504)
    return isinstance(error, Unreachable) and not has_timed_out(error)


def has_timed_out(error: BaseException) -> bool:
    return isinstance(error.__cause__, TimeoutError)


def requested_delay(error: BaseException | None) -> float:
    """The seconds that the server asked for with Retry-After, up to 10, or 0 if it asked for none."""
    return min(error.retry_after or 0, 10) if isinstance(error, ApiError) else 0


def _retry_delay(error: BaseException | None) -> float:
    return requested_delay(error) or 0.15


_try_twice_more = tenacity.retry(
    retry=tenacity.retry_if_exception(_is_transient),
    wait=lambda attempt: _retry_delay(attempt.outcome.exception() if attempt.outcome else None),
    stop=tenacity.stop_after_attempt(2),
    reraise=True,
)


class Client:
    """Retries a call that fails briefly. That is safe, as every write names its object or has a precondition."""

    def __init__(
        self,
        login: Login,
        write_window: Callable[[], float] = lambda: REQUEST_SECONDS,
        *,
        on_request: Callable[[str, str], None] = lambda method, code: None,
    ) -> None:
        """`on_request` is told each request's method and status code, which is "none" if no answer came."""
        self.login = login
        self._write_window = write_window
        self._on_request = on_request

    def fenced(self, write_window: Callable[[], float]) -> Self:
        """Returns a client that writes only while `write_window()`, the seconds left on a Lease, is above zero."""
        return type(self)(self.login, write_window, on_request=self._on_request)

    async def close(self) -> None:
        await self.login.api.close()

    async def get(self, resource: Resource, key: Key) -> Json | None:
        try:
            return await self.call("GET", path_of(resource, *key))
        except ApiError as error:
            if error.code == 404:
                return None
            raise

    async def list(
        self, resource: Resource, namespace: str = "", *, labels: str = "", fields: str = ""
    ) -> AsyncIterator[Json]:
        async for page in self.pages(resource, namespace, labels=labels, fields=fields):
            for item in page.get("items") or ():
                yield item

    async def pages(
        self,
        resource: Resource,
        namespace: str = "",
        *,
        labels: str = "",
        fields: str = "",
        size: int | None = None,
    ) -> AsyncIterator[Json]:
        """Yields each page of a list. They all show the objects as they were at one resourceVersion."""
        query, largest = {"labelSelector": labels, "fieldSelector": fields}, size or PAGE_SIZE
        limit, fitting = largest, 0
        while True:
            try:
                page = await self.call(
                    "GET",
                    path_of(resource, namespace),
                    query=query | {"limit": str(limit)},
                    most_bytes=PAGE_BYTES if limit > 1 else None,
                )
            except _TooLarge:
                limit, fitting = max(1, limit // 8), 0
                continue
            yield page
            # The large objects may be only a few, so the limit goes up again, but seldom enough to waste little.
            if (fitting := fitting + 1) % 4 == 0:
                limit = min(2 * limit, largest)
            query["continue"] = page["metadata"].get("continue", "")
            if not query["continue"]:
                return

    async def create(
        self, resource: Resource, body: Json, *, headers: Mapping[str, str] | None = None
    ) -> Json:
        return await self.call(
            "POST",
            path_of(resource, body.get("metadata", {}).get("namespace", "")) + "?fieldValidation=Strict",
            {"apiVersion": resource.api_version, "kind": resource.kind, **body},
            headers=headers,
        )

    async def replace(self, resource: Resource, body: Json) -> Json:
        metadata = body["metadata"]
        return await self.call("PUT", path_of(resource, metadata["namespace"], metadata["name"]), body)

    async def set_fields(
        self, resource: Resource, meta: Meta, fields: Mapping[str, object], subresource: str = ""
    ) -> Json:
        """Replaces the values at JSON pointers, unless the object has changed since `meta` was read."""
        operations = [{"op": "add", "path": "/metadata/resourceVersion", "value": str(meta.version)}]
        return await self.call(
            "PATCH",
            path_of(resource, *meta.key, subresource),
            [*operations, *({"op": "add", "path": path, "value": value} for path, value in fields.items())],
            headers={"Content-Type": "application/json-patch+json"},
        )

    async def merge(self, resource: Resource, meta: Meta, patch: Json, *, if_unchanged: bool = False) -> Json:
        """Sends a JSON merge patch to this very object, never to a successor of the same name."""
        metadata = patch.get("metadata", {}) | _preconditions(meta, if_unchanged)
        return await self.call(
            "PATCH",
            path_of(resource, *meta.key),
            patch | {"metadata": metadata},
            query={"fieldValidation": "Strict"},
            headers={"Content-Type": "application/merge-patch+json"},
        )

    async def delete(
        self, resource: Resource, meta: Meta, *, if_unchanged: bool = False, foreground: bool = False
    ) -> Json:
        """Deletes this very object, never a successor of the same name."""
        options: Json = {"preconditions": _preconditions(meta, if_unchanged)}
        if foreground:
            options["propagationPolicy"] = "Foreground"
        return await self.call("DELETE", path_of(resource, *meta.key), options)

    async def call(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        most_bytes: int | None = None,
    ) -> Json:
        if query:
            path += "?" + urlencode({name: value for name, value in query.items() if value})
        # The first attempt bypasses tenacity, which would otherwise take a tenth of the operator's CPU.
        try:
            return await self._send(method, path, body, headers or {}, most_bytes)
        except KubeError as error:
            if not _is_transient(error):
                raise
            await asyncio.sleep(_retry_delay(error))
        return await _try_twice_more(self._send)(method, path, body, headers or {}, most_bytes)

    async def _send(
        self, method: str, path: str, body: object, headers: Mapping[str, str], most_bytes: int | None
    ) -> Json:
        seconds = REQUEST_SECONDS if method == "GET" else min(REQUEST_SECONDS, self._write_window())
        if seconds <= 0:
            raise Fenced(f"Not sent, for want of the Lease: {method} {path}")
        try:
            response = await self.login.api.call_api(
                method,
                self.login.server + path,
                header_params={"Accept": "application/json", "User-Agent": self.login.user_agent, **headers},
                body=body,
                _request_timeout=aiohttp.ClientTimeout(total=seconds, sock_connect=CONNECT_SECONDS),
            )
            data = await (_read_at_most(response.response, most_bytes) if most_bytes else response.read())
        except (aiohttp.ClientError, OSError) as error:
            self._on_request(method, "none")
            cause = str(error) or "it did not answer in time"
            raise Unreachable(f"Cannot reach the cluster at {self.login.server}: {cause}") from error
        self._on_request(method, str(response.status))
        if response.status >= 300:
            raise api_error(response.status, response.headers, data)
        if (answer := _object_in(data)) is None:
            raise KubeError("The server's answer is not a Kubernetes object. Check the cluster's address.")
        return answer


async def _read_at_most(response: aiohttp.ClientResponse, most_bytes: int) -> bytes:
    try:
        await response.content.readexactly(most_bytes + 1)
    except asyncio.IncompleteReadError as end:
        return end.partial
    response.close()
    raise _TooLarge


def _object_in(data: bytes) -> Json | None:
    try:
        body = from_json(data)  # This is quicker than `json.loads`, and it shares repeated strings.
    except ValueError:
        return None
    return body if isinstance(body, dict) else None


def api_error(code: int, headers: Mapping[str, str], data: bytes) -> ApiError:
    """Reads an error response. Its body is a Status, unless a proxy on the way wrote it."""
    status = _object_in(data) or {}
    message = status.get("message") or f"HTTP {code}: {data[:200].decode(errors='replace')}"
    retry_after = headers.get("Retry-After", "")
    return ApiError(
        code,
        status.get("reason", ""),
        " ".join(message.split()),
        float(retry_after) if retry_after.isdecimal() else None,
    )
