"""Sound in both directions, as Opus packets on two websockets.

PulseAudio's default sink writes to a FIFO, and only while a program plays. So a listener needs no capturing
process and no timer, and PulseAudio need not run until a program asks for it. The microphone is played into a
null sink, whose clock gives a recording program silence while nobody speaks.
"""

import asyncio
import contextlib
import importlib
import os
import shutil
from collections.abc import Coroutine
from typing import Any

from aiohttp import WSMsgType, web

from vdi_agent.audio.microphone import open_microphone
from vdi_agent.audio.speakers import Speakers
from vdi_agent.errors import ApiError

routes = web.RouteTableDef()
_speakers = Speakers()


def features() -> list[str]:
    # `start-pulseaudio` comes with the configuration that makes the two devices.
    installed = shutil.which("start-pulseaudio") and shutil.which("pacat")
    return ["sound", "microphone"] if installed and "XDG_RUNTIME_DIR" in os.environ and _has_opus() else []


def _has_opus() -> bool:
    try:
        importlib.import_module("vdi_agent.audio.opus")
    except OSError:
        return False
    return True


@routes.get("/audio")
async def listen(request: web.Request) -> web.WebSocketResponse:
    socket = _new_socket()
    with _speakers.listening() as messages:
        await socket.prepare(request)

        async def send() -> None:
            with contextlib.suppress(ConnectionError):
                while True:
                    await socket.send_bytes(await messages.get())

        await _until_one_ends(send(), socket.receive())
    return socket


@routes.get("/microphone")
async def speak(request: web.Request) -> web.WebSocketResponse:
    socket = _new_socket()
    async with open_microphone() as microphone:
        await socket.prepare(request)

        async def receive() -> None:
            while (message := await socket.receive()).type is WSMsgType.BINARY:
                microphone.play(message.data)

        # If PulseAudio dies, the socket closes. The viewer then connects again, which starts a new one.
        await _until_one_ends(receive(), microphone.player.wait())
    return socket


def _new_socket() -> web.WebSocketResponse:
    if not features():
        raise ApiError("no-sound-server")
    # After a restore from a checkpoint, only an unanswered ping shows that the gateway's connection is gone.
    return web.WebSocketResponse(compress=False, heartbeat=60)


async def _until_one_ends(*jobs: Coroutine[Any, Any, object]) -> None:
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        await next(asyncio.as_completed(tasks))
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
