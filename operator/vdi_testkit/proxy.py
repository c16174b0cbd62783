"""A proxy between an operator and the real API server, with faults that a test switches on."""

import asyncio
import base64
import contextlib
import socket
import ssl
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import aiohttp
import yaml
from aiohttp import web

_PASSED_HEADERS = ("Accept", "Authorization", "Content-Type", "User-Agent")


@dataclass(frozen=True)
class Call:
    method: str
    resource: str
    """Such as "pods" or "vdisessions/status"."""

    @classmethod
    def of(cls, request: web.BaseRequest) -> Self:
        parts = request.path.strip("/").split("/")
        parts = parts[2 if parts[0] == "api" else 3 :]
        if len(parts) > 2 and parts[0] == "namespaces":
            parts = parts[2:]
        return cls(request.method, "/".join(parts[::2]))


class FaultProxy:
    """Writes to `path` a copy of `kubeconfig`, which must hold a token, that leads through this proxy."""

    def __init__(self, kubeconfig: Path, path: Path) -> None:
        config = yaml.safe_load(kubeconfig.read_text())
        cluster = config["clusters"][0]["cluster"]
        self._server = cluster["server"]
        self._tls = ssl.create_default_context(
            cadata=base64.b64decode(cluster["certificate-authority-data"]).decode()
        )
        self._listener = socket.create_server(("127.0.0.1", 0))
        config["clusters"][0]["cluster"] = {"server": f"http://127.0.0.1:{self._listener.getsockname()[1]}"}
        path.touch(mode=0o600)
        path.write_text(yaml.safe_dump(config))
        self.kubeconfig = path
        self._lags: dict[str, float] = {}
        self._loses_reply: Callable[[Call], bool] = lambda _: False

    def lag_watches(self, seconds: float, *resources: str) -> None:
        """From now on, events about these resources arrive this late."""
        self._lags |= dict.fromkeys(resources, seconds)

    def lose_replies(self, when: Callable[[Call], bool]) -> None:
        """Such calls take effect, and their caller sees the connection break."""
        self._loses_reply = when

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
        call = Call.of(request)
        headers = {name: request.headers[name] for name in _PASSED_HEADERS if name in request.headers}
        with contextlib.suppress(aiohttp.ClientError, ConnectionError):
            async with self._upstream.request(
                request.method,
                self._server + request.raw_path,
                headers=headers,
                data=await request.read() or None,
            ) as answer:
                if "watch" in request.query and answer.ok:
                    return await self._stream(request, call, answer)
                body = await answer.read()
            if not self._loses_reply(call):
                kept = {
                    name: answer.headers[name]
                    for name in ("Content-Type", "Retry-After")
                    if name in answer.headers
                }
                return web.Response(status=answer.status, body=body, headers=kept)
        if request.transport:
            request.transport.abort()
        return web.Response()

    async def _stream(
        self, request: web.BaseRequest, call: Call, answer: aiohttp.ClientResponse
    ) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await response.prepare(request)
        arrived: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

        async def receive() -> None:
            with contextlib.suppress(aiohttp.ClientError):
                async for chunk in answer.content.iter_any():
                    arrived.put_nowait((time.monotonic(), chunk))
            arrived.put_nowait((0, b""))

        receiving = asyncio.create_task(receive())
        try:
            while (entry := await arrived.get())[1]:
                await asyncio.sleep(entry[0] + self._lags.get(call.resource, 0) - time.monotonic())
                await response.write(entry[1])
        finally:
            receiving.cancel()
        return response
