"""Thousands of desktops and of people at them, each as cheap as it can be, so that the gateway is what is measured."""

import asyncio
import contextlib
import json
import random
import struct
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

import aiohttp

from vdi_operator.api.template import TemplateSpec
from vdi_operator.gateway.auth.authenticator import Principal
from vdi_operator.gateway.auth.keys import KeyCache
from vdi_operator.gateway.auth.tokens import EncryptedTokens
from vdi_operator.kube.client import Client
from vdi_operator.kube.login import Login
from vdi_operator.policy.access import Person
from vdi_testkit.clients import rfb
from vdi_testkit.vdi import install

POD_ADDRESS = "127.15.0.1"
"""Every Pod has this address, at which `desktops` listens."""
KEYS_PER_SECOND = 1

_SERVER_INIT = struct.pack("!HH16xI", 1024, 768, 0)
_Serve = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


async def _serve_display(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Accepts any password, and then swallows the input."""
    for sent, expected in ((rfb.VERSION, len(rfb.VERSION)), (b"\1\2", 1), (bytes(16), 16), (bytes(4), 1)):
        writer.write(sent)
        await reader.readexactly(expected)
    writer.write(_SERVER_INIT)
    while await reader.read(4096):
        pass


async def _serve_agent(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Reports a desktop that uses no CPU, so that only a person's input keeps it running."""
    await reader.readuntil(b"\r\n\r\n")
    body = json.dumps({"counter": "bench", "seconds": 0.0}).encode()
    writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


@contextlib.asynccontextmanager
async def desktops(template: TemplateSpec) -> AsyncIterator[None]:
    def closing(serve: _Serve) -> _Serve:
        async def run(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
                await serve(reader, writer)

        return run

    with contextlib.ExitStack() as stack:
        for port, serve in ((template.display.port, _serve_display), (template.agent.port, _serve_agent)):
            server = await asyncio.start_server(closing(serve), POD_ADDRESS, port, backlog=1024)
            stack.callback(server.close)
        yield


async def sign_in(kubeconfig: Path, users: list[str]) -> dict[str, str]:
    """Returns each user's Cookie header. Signing thousands in at an identity provider would take minutes."""
    client = Client(await Login.open(str(kubeconfig)))
    try:
        tokens, end, cookies = EncryptedTokens(KeyCache(client, install.NAMESPACE)), time.time() + 3600, {}
        for user in users:
            token = await tokens.encrypt("cookie user portal", Principal(Person(user), end).to_json(), end)
            cookies[user] = f"vdi-gateway-user={token}"
        return cookies
    finally:
        await client.close()


class Viewer:
    """One person's tab, with the two websockets that the viewer's page opens."""

    def __init__(self, http: aiohttp.ClientSession, session_url: str, cookie: str) -> None:
        self.connected: list[str] | None = None
        """Who the gateway last said is on this desktop."""
        self.was_warned = False
        self._http, self._url, self._headers = http, session_url, {"Cookie": cookie}

    async def open(self) -> None:
        self._live, self._vnc = await self._connect("live"), await self._connect("vnc")
        for answer in (rfb.VERSION, b"\1", b"\1"):
            await self._vnc.receive_bytes()
            await self._vnc.send_bytes(answer)
        await self._vnc.receive_bytes()

    async def _connect(self, route: str) -> aiohttp.ClientWebSocketResponse:
        """Waits, as the page does, while the gateway has not yet seen the desktop running."""
        async with asyncio.timeout(60):
            while True:
                try:
                    return await self._http.ws_connect(f"{self._url}/{route}", headers=self._headers)
                except aiohttp.WSServerHandshakeError as error:
                    if error.status != 409:
                        raise
                await asyncio.sleep(0.1)

    @property
    def is_open(self) -> bool:
        return not self._vnc.closed

    async def run(self, *, types: bool) -> None:
        await asyncio.gather(self._follow(), self._vnc.receive(), *([self._type()] if types else []))

    async def _follow(self) -> None:
        async for message in self._live:
            live = message.json()
            self.connected = live["connected"] and [one["user"] for one in live["connected"]]
            self.was_warned |= live["comingStop"] is not None

    async def _type(self) -> None:
        with contextlib.suppress(ConnectionError):
            while True:
                await asyncio.sleep(random.uniform(0, 2 / KEYS_PER_SECOND))
                await self._vnc.send_bytes(rfb.key("a"))
