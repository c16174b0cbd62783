"""Scales the desktop for a dense screen, for as long as a viewer asks for it.

A viewer holds a websocket, and sends "PERCENT WIDTH HEIGHT" whenever the desktop is to fit its window. The answer
repeats that once the desktop has the scale. The latest request wins. When the last viewer has left, or the agent
ends, the desktop goes back to 100%, because the next client may know nothing of scales.
"""

import asyncio
import os
import re
import shutil
import subprocess
import sys

from aiohttp import WSCloseCode, web

from vdi_agent.errors import ApiError
from vdi_agent.xfce_scale import PROGRAMS, record_path

routes = web.RouteTableDef()

_COMMAND = (sys.executable, "-I", "-m", "vdi_agent.xfce_scale")
_REQUEST = re.compile(r"([12][0-9][0-9]|300) ([1-9][0-9]{1,3}) ([1-9][0-9]{1,3})")
_RELOAD_SECONDS = 5
"""How long the scale outlasts its last viewer, so that reloading the page does not rearrange the desktop."""


def _start_watchdog() -> subprocess.Popen[bytes]:
    """Goes back to 100% when its input ends, as it does however the agent ends. asyncio would kill it first."""
    return subprocess.Popen(["sh", "-c", 'read -r _; exec "$@" 100', "sh", *_COMMAND], stdin=subprocess.PIPE)


class _Desktop:
    def __init__(self) -> None:
        self.viewers = 0
        self._percent: str | None = None  # An earlier agent may have left any scale.
        self._lock = asyncio.Lock()
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._release: asyncio.Task[None] | None = None

    async def scale(self, percent: str, *size: str) -> bool:
        async with self._lock:
            if not record_path().exists():
                self._percent = "100"
            if percent != self._percent:
                self._watchdog = self._watchdog or _start_watchdog()
                process = await asyncio.create_subprocess_exec(*_COMMAND, percent, *size)
                self._percent = None if await process.wait() else percent
            return percent == self._percent

    def join(self) -> None:
        self.viewers += 1
        if self._release:
            self._release.cancel()

    def leave(self) -> None:
        self.viewers -= 1
        if not self.viewers:
            self._release = asyncio.create_task(self._release_soon())

    async def _release_soon(self) -> None:
        await asyncio.sleep(_RELOAD_SECONDS)
        await asyncio.shield(self.scale("100"))


_desktop = _Desktop()


def features() -> list[str]:
    has_session = {"DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"} <= os.environ.keys()
    return ["scale"] if has_session and all(map(shutil.which, (*PROGRAMS, "xfwm4"))) else []


@routes.get("/scale")
async def hold_scale(request: web.Request) -> web.WebSocketResponse:
    if not features():
        raise ApiError("unsupported")
    # The pings find a connection that is gone without a word, as all are after hibernation.
    socket = web.WebSocketResponse(heartbeat=30, max_msg_size=64)
    await socket.prepare(request)
    _desktop.join()
    try:
        async for message in socket:
            wanted = (
                _REQUEST.fullmatch(message.data.decode("latin-1")) if type(message.data) is bytes else None
            )
            if not wanted:
                await socket.close(code=WSCloseCode.UNSUPPORTED_DATA)
            elif await asyncio.shield(_desktop.scale(*wanted.groups())):
                await socket.send_bytes(message.data)
            else:
                await socket.close(code=WSCloseCode.INTERNAL_ERROR)
    finally:
        _desktop.leave()
    return socket
