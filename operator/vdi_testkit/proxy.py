"""A proxy between an operator and the real API server, with faults that a test switches on."""

import asyncio
import base64
import contextlib
import itertools
import json
import socket
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

import aiohttp
import yaml
from aiohttp import web

from vdi_testkit.kube import Object

_PASSED_HEADERS = ("Accept", "Authorization", "Content-Type", "User-Agent")
_KEPT_HEADERS = ("Content-Type", "Retry-After")

Break = Literal["cut", "expire", "stall"]


@dataclass(frozen=True)
class Call:
    method: str
    resource: str
    """Such as "pods" or "vdisessions/status"."""
    namespace: str | None = None
    body: bytes = b""
    query: Mapping[str, str] = field(default_factory=dict, hash=False)

    @classmethod
    def of(cls, method: str, path: str, body: bytes, query: Mapping[str, str] | None = None) -> Self:
        parts, namespace = path.strip("/").split("/"), None
        parts = parts[2 if parts[0] == "api" else 3 :]
        if len(parts) > 2 and parts[0] == "namespaces":
            namespace, parts = parts[1], parts[2:]
        return cls(method, "/".join(parts[::2]), namespace, body, dict(query or {}))

    @property
    def is_write(self) -> bool:
        """Whether it changes an object. Leases and access reviews do not count."""
        return self.method != "GET" and not self.resource.endswith(("leases", "reviews"))

    @property
    def is_watch(self) -> bool:
        return "watch" in self.query


When = Callable[[Call], object]


class FaultProxy:
    """Writes to `path` a copy of `kubeconfig`, which must hold a token, that leads through this proxy."""

    def __init__(self, kubeconfig: Path, path: Path) -> None:
        config = yaml.safe_load(kubeconfig.read_text())
        cluster = config["clusters"][0]["cluster"]
        self._server = cluster["server"]
        authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
        self._tls = ssl.create_default_context(cadata=authority)
        self._listener = socket.create_server(("127.0.0.1", 0))
        config["clusters"][0]["cluster"] = {"server": f"http://127.0.0.1:{self._listener.getsockname()[1]}"}
        path.touch(mode=0o600)
        path.write_text(yaml.safe_dump(config))
        self.kubeconfig = path
        self.writes: list[Call] = []
        """The writes that took effect."""
        self.reads: list[Call] = []
        """The gets, lists and watches that were passed on to the API server."""
        self.refused: list[Call] = []
        """The calls that `refuse` answered."""
        self.unanswered: list[Call] = []
        """The calls whose reply was lost."""
        self._watches: set[asyncio.Queue[tuple[float, bytes] | Break]] = set()
        self.mend()

    @property
    def open_watches(self) -> int:
        """The number of watches that `break_watches` would break now."""
        return len(self._watches)

    def mend(self) -> None:
        """Ends every fault. A watch that has stalled stays so."""
        self._lags: dict[str, float] = {}
        self._loses_reply: When = lambda _: False
        self._refuses: When = lambda _: False
        self._code, self._times = 500, 0.0
        self._kills_at: When = lambda _: False
        self._until_crash: asyncio.Lock | None = None

    def refuse(self, code: int, when: When = lambda call: call.is_write, times: float = float("inf")) -> None:
        """The calls that `when` matches get this status, and do not reach the API server. A 429 has Retry-After."""
        self._refuses, self._code, self._times = when, code, times

    def lose_replies(self, when: When) -> None:
        """The calls that `when` matches take effect, and their caller sees the connection break."""
        self._loses_reply = when

    def crash_after(self, count: int, kill: Callable[[], object], when: When = lambda _: True) -> None:
        """Calls `kill` once `count` more matching writes have taken effect, before the last one's reply.

        Until then, writes pass one at a time, so that none that was sent beside the last one takes effect.
        """
        numbers = itertools.count(1)

        def kills_at(call: Call) -> bool:
            if is_last := bool(when(call)) and next(numbers) == count:
                kill()
                self._until_crash = None
            return is_last

        self._kills_at, self._until_crash = kills_at, asyncio.Lock()

    def lag_watches(self, seconds: float, *resources: str) -> None:
        """From now on, events about these resources arrive this late."""
        self._lags |= dict.fromkeys(resources, seconds)

    def break_watches(self, how: Break) -> None:
        """Every open watch loses its connection, is told that its version has expired (410), or goes silent."""
        for watch in list(self._watches):
            self._loop.call_soon_threadsafe(watch.put_nowait, how)

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(
            target=self._loop.run_until_complete, args=[self._serve()], daemon=True
        )
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()
        self._loop.close()

    async def _serve(self) -> None:
        connector = aiohttp.TCPConnector(ssl=self._tls, limit=0)
        async with aiohttp.ClientSession(
            connector=connector, timeout=aiohttp.ClientTimeout()
        ) as self._upstream:
            runner = web.ServerRunner(
                web.Server(self._answer, handler_cancellation=True), shutdown_timeout=0.01
            )
            await runner.setup()
            await web.SockSite(runner, self._listener).start()
            await self._stopping.wait()
            await runner.cleanup()

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        call = Call.of(request.method, request.path, await request.read(), request.query)
        if self._times > 0 and self._refuses(call):
            self._times -= 1
            self.refused.append(call)
            headers = {"Retry-After": "1"} if self._code == 429 else {}
            return web.json_response(_failure(self._code), status=self._code, headers=headers)
        if call.method == "GET":
            self.reads.append(call)
        with contextlib.suppress(aiohttp.ClientError, ConnectionError):
            if call.is_watch:
                response = await self._watch(request, call)
            else:  # A write must be recorded even if its caller dies meanwhile.
                response = await asyncio.shield(self._pass_on_in_turn(request, call))
            if response is not None:
                return response
        if request.transport:
            request.transport.abort()
        return web.Response()

    async def _send(self, request: web.BaseRequest, call: Call) -> aiohttp.ClientResponse:
        headers = {name: request.headers[name] for name in _PASSED_HEADERS if name in request.headers}
        address = self._server + request.raw_path
        return await self._upstream.request(
            call.method, address, headers=headers, data=call.body or None, skip_auto_headers=_PASSED_HEADERS
        )

    async def _pass_on_in_turn(self, request: web.BaseRequest, call: Call) -> web.StreamResponse | None:
        if not (call.is_write and (turn := self._until_crash)):
            return await self._pass_on(request, call)
        async with turn:
            return await self._pass_on(request, call) if self._until_crash is turn else None

    async def _pass_on(self, request: web.BaseRequest, call: Call) -> web.StreamResponse | None:
        async with await self._send(request, call) as answer:
            response = await _copy(answer)
        if call.is_write and answer.ok:
            self.writes.append(call)
            if self._kills_at(call):
                return None
        if self._loses_reply(call):
            self.unanswered.append(call)
            return None
        return response

    async def _watch(self, request: web.BaseRequest, call: Call) -> web.StreamResponse | None:
        async with await self._send(request, call) as answer:
            if not answer.ok:
                return await _copy(answer)
            response = web.StreamResponse(headers={"Content-Type": "application/json"})
            await response.prepare(request)
            arrived: asyncio.Queue[tuple[float, bytes] | Break] = asyncio.Queue()
            receiving = asyncio.create_task(_receive(answer, arrived.put_nowait))
            self._watches.add(arrived)
            try:
                while isinstance(entry := await arrived.get(), tuple) and entry[1]:
                    await asyncio.sleep(entry[0] + self._lags.get(call.resource, 0) - time.monotonic())
                    await response.write(entry[1])
            finally:
                self._watches.remove(arrived)
                receiving.cancel()
        if entry == "stall":
            await asyncio.Event().wait()
        if entry == "expire":
            await response.write(json.dumps({"type": "ERROR", "object": _failure(410)}).encode() + b"\n")
        return None if entry == "cut" else response


async def _receive(answer: aiohttp.ClientResponse, deliver: Callable[[tuple[float, bytes]], None]) -> None:
    """Delivers whole events with their time of arrival, and then an empty one to mark the watch's end."""
    unfinished = b""
    with contextlib.suppress(aiohttp.ClientError):
        async for chunk in answer.content.iter_any():
            whole, newline, unfinished = (unfinished + chunk).rpartition(b"\n")
            if newline:
                deliver((time.monotonic(), whole + newline))
    deliver((0, b""))


async def _copy(answer: aiohttp.ClientResponse) -> web.Response:
    kept = {name: answer.headers[name] for name in _KEPT_HEADERS if name in answer.headers}
    return web.Response(status=answer.status, body=await answer.read(), headers=kept)


def _failure(code: int) -> Object:
    return {
        "kind": "Status",
        "apiVersion": "v1",
        "status": "Failure",
        "code": code,
        "message": "a staged fault",
    }
