"""Headless Chromium, driven over its DevTools protocol.

Playwright would have Chromium report every websocket message to it, in base64. That takes more CPU than showing
the desktop does, and most from the path that sends the most.
"""

import base64
import contextlib
import io
import itertools
import json
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import websocket
from benchmarks.streaming.content import Picture, Size
from PIL import Image

from vdi_testkit.waiting import eventually

PACKAGES = {"chromium": "chromium"}
_FLAGS = (
    "--headless",
    "--no-sandbox",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE *.localhost, EXCLUDE 127.0.0.1",
    # Emulating a GPU would take a core.
    "--disable-gpu",
    "--disable-software-rasterizer",
)
_TIMEOUT = 90


class DevTools:
    """The connection to the browser, or to one of its pages."""

    _ids = itertools.count(1)

    def __init__(self, connection: websocket.WebSocket, session: str | None = None) -> None:
        self.connection = connection
        self._session = {"sessionId": session} if session else {}

    def call(self, method: str, **parameters: object) -> Any:
        number = next(self._ids)
        self.connection.send(
            json.dumps({"id": number, "method": method, "params": parameters} | self._session)
        )
        while (reply := json.loads(self.connection.recv())).get("id") != number:
            pass
        if "error" in reply:
            raise LookupError(f"{method}: {reply['error']['message']}")
        return reply["result"]


class Page(DevTools):
    def evaluate(self, expression: str) -> Any:
        reply = self.call("Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True)
        if "exceptionDetails" in reply:
            raise LookupError(reply["result"].get("description"))
        return reply["result"].get("value")

    def wait_for(self, expression: str, what: str) -> None:
        """Poll at a fixed interval. `eventually` backs off, which would blur the time of the first frame."""
        deadline = time.monotonic() + _TIMEOUT
        while time.monotonic() < deadline:
            with contextlib.suppress(LookupError):  # The page may be between two documents.
                if self.evaluate(expression):
                    return
            time.sleep(0.025)
        raise TimeoutError(
            f"Waited {_TIMEOUT} s for {what}. The page says: {self.evaluate('document.body.innerText')}"
        )

    def press(self, character: str) -> None:
        key, code = {" ": (" ", "Space"), "\r": ("Enter", "Enter")}.get(
            character, (character, f"Key{character.upper()}")
        )
        event = {"key": key, "code": code, "windowsVirtualKeyCode": ord(character.upper())}
        self.call("Input.dispatchKeyEvent", type="keyDown", text=character, **event)
        self.call("Input.dispatchKeyEvent", type="keyUp", **event)

    def click(self, x: int, y: int) -> None:
        for kind in ("mouseMoved", "mousePressed", "mouseReleased"):
            button = "none" if kind == "mouseMoved" else "left"
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button=button, clickCount=1)

    def screenshot(self) -> bytes:
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

    def picture(self, key: int) -> Picture:
        """One of the probe's copies of the screen, in BGR."""
        data = base64.b64decode(self.evaluate(f"probe.png({key})").partition(",")[2])
        return np.asarray(Image.open(io.BytesIO(data)))[..., 2::-1]


class Browser(DevTools):
    @contextlib.contextmanager
    def page(self, size: Size, url: str, cookies: Mapping[str, str]) -> Iterator[Page]:
        """A blank page with `probe.js`, which shares no cache or connection with any other."""
        context = self.call("Target.createBrowserContext")
        try:
            jar = [{"name": name, "value": value, "url": url} for name, value in cookies.items()]
            self.call("Storage.setCookies", cookies=jar, **context)
            target = self.call("Target.createTarget", url="about:blank", **context)
            page = Page(
                self.connection, self.call("Target.attachToTarget", flatten=True, **target)["sessionId"]
            )
            screen = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False}
            page.call("Emulation.setDeviceMetricsOverride", **screen)
            page.call("Page.enable")
            probe = Path(__file__).with_name("probe.js").read_text()
            page.call("Page.addScriptToEvaluateOnNewDocument", source=f"(() => {{{probe}}})()")
            yield page
        finally:
            self.call("Target.disposeBrowserContext", **context)


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        flags = [*_FLAGS, f"--user-data-dir={profile}", "--remote-debugging-port=0"]
        # As root, Chromium would raise its own priority, and take the CPU from the server.
        command = [
            "setpriv",
            "--pdeathsig=KILL",
            "--bounding-set=-sys_nice",
            "chromium",
            *flags,
            "about:blank",
        ]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            try:
                address = Path(profile, "DevToolsActivePort")
                eventually(lambda: address.exists() and address.read_text(), what="Chromium to start")
                port, path = address.read_text().split()
                connection = websocket.create_connection(
                    f"ws://127.0.0.1:{port}{path}", _TIMEOUT, suppress_origin=True, skip_utf8_validation=True
                )
                yield Browser(connection)
            finally:
                process.terminate()
