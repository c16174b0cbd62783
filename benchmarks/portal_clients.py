"""The people of the portal benchmark: their cookies, their open pages, and one who works on a desktop meanwhile."""

import asyncio
import multiprocessing
import random
import re
import secrets
import signal
import time
from collections import defaultdict
from collections.abc import Sequence
from multiprocessing.connection import Connection
from multiprocessing.synchronize import Event
from typing import Self, cast

import aiohttp
from gateway_client import Client

from vdi_operator.gateway.auth.authenticator import Principal
from vdi_operator.gateway.auth.keys import KeyCache
from vdi_operator.gateway.auth.tokens import EncryptedTokens
from vdi_operator.policy.access import Person
from vdi_operator.workload.password import KeyRing
from vdi_testkit.clients.visitor import Visitor
from vdi_testkit.fakes.vnc_server import VncServer
from vdi_testkit.kube import Object

COOKIE = "vdi-gateway-user"
_ID_TOKEN_BYTES = 700
_TRIP_EVERY_SECONDS = 0.005
_MARKERS = re.compile(r'"(?:keepAwakeUntil|description)": ?"([^"]+)"')


class SignIns:
    """Makes the cookies that an OIDC sign-in leaves. The provider's own pages would take minutes for 5,000 people."""

    def __init__(self, key_secret: Object) -> None:
        self._ring = KeyRing.of_secret(key_secret)

    async def current(self) -> tuple[str, bytes]:
        assert self._ring.current
        return self._ring.current, self._ring.keys[self._ring.current]

    async def cookie(self, user: str, *groups: str) -> str:
        id_token, expires = secrets.token_urlsafe(_ID_TOKEN_BYTES), time.time() + 43200
        content = Principal(Person(user, groups), expires, logout_hint=id_token).to_json()
        return await EncryptedTokens(cast(KeyCache, self)).encrypt("cookie user portal", content, expires)


class Portals:
    """Open pages, which note when each marked value first reaches them."""

    def __init__(self, http: aiohttp.ClientSession, url: str) -> None:
        self.arrivals: dict[str, list[float]] = defaultdict(list)
        self.opened = 0
        """How many first messages have come, which have the person's desktops."""
        self.complete = 0
        """How many pages have all that they show, including what takes access reviews."""
        self._http, self._url = http, url

    async def keep_open(self, cookie: str, query: str) -> None:
        """Like the portal, it comes back when the gateway has closed its websocket, but it does so all at once."""
        headers = {"Cookie": f"{COOKIE}={cookie}", "Origin": self._url}
        while True:
            is_complete, seen = False, set[str]()
            try:
                async with self._http.ws_connect(
                    f"{self._url}/api/v1/updates?{query}", headers=headers
                ) as socket:
                    async for message in socket:
                        self.opened += message.data.startswith('{"heartbeatSeconds"')
                        if not is_complete and '"oversees"' in message.data:
                            is_complete = True
                            self.complete += 1
                        for marker in set(_MARKERS.findall(message.data)) - seen:
                            seen.add(marker)
                            self.arrivals[marker].append(time.monotonic())
            except aiohttp.ClientError:
                pass
            self.complete -= is_complete
            await asyncio.sleep(random.uniform(0.5, 1))


class Typist:
    """Times a VNC round trip through each gateway in turn, at a steady rate, from a process of its own."""

    def __init__(self, server: VncServer, urls: Sequence[str], cookie: str, path: str) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._listening = context.Event()
        self._processes = [
            context.Process(target=_serve, args=[server, self._listening], daemon=True),
            context.Process(target=_type, args=[theirs, urls, cookie, path, server.password], daemon=True),
        ]

    def __enter__(self) -> Self:
        for process in self._processes:
            process.start()
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            process.kill()

    async def start(self) -> None:
        await asyncio.to_thread(self._listening.wait, 60)
        await self._ask()

    async def stop(self) -> list[list[float]]:
        """Returns the milliseconds of each trip since `start`, for each gateway."""
        return await self._ask()

    async def _ask(self) -> list[list[float]]:
        self._pipe.send(None)
        if not await asyncio.to_thread(self._pipe.poll, 60):
            raise TimeoutError("The VNC client does not answer.")
        trips: list[list[float]] = self._pipe.recv()
        return trips


def _serve(server: VncServer, listening: Event) -> None:
    with server:
        listening.set()
        signal.pause()


def _type(pipe: Connection, urls: Sequence[str], cookie: str, path: str, password: str) -> None:
    while True:
        pipe.recv()
        clients, trips = [], [list[float]() for _ in urls]
        for url in urls:
            visitor = Visitor(url)
            visitor.cookies["localhost"][COOKIE] = cookie
            socket = visitor.websocket(path)
            clients.append((socket, Client(socket, password)))
        pipe.send([])
        while not pipe.poll():
            for (_, client), times in zip(clients, trips, strict=True):
                time.sleep(_TRIP_EVERY_SECONDS)
                times.append(client.round_trip_microseconds(1) / 1000)
        pipe.recv()
        for _, client in clients:
            client.__exit__()
        pipe.send(trips)
