"""What Overview's thumbnails cost a desktop, the gateway, the network and the teacher's browser.

    sudo .venv/bin/python -m benchmarks.streaming.thumbnails

Only one real desktop can run at a time, so every tile of the class is pointed at it. A desktop's own cost is
therefore measured with a class of one. The viewer is measured too, as what a tile would cost without its limits.
"""

import argparse
import contextlib
import json
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.streaming import content
from benchmarks.streaming.browser import Page
from benchmarks.streaming.container import tree_cpu_seconds, tree_mib
from benchmarks.streaming.paths import PATHS
from benchmarks.streaming.player import Player
from benchmarks.streaming.testbed import Desktop, Testbed, new_testbed
from benchmarks.streaming.workloads import Meter

_SCREEN, _LAPTOP = (1920, 1080), (1440, 900)
_CLASS = 60
_FRAME_RATE = 10
_WARM_UP_SECONDS = 4
_LIVE_TILES = "document.querySelectorAll('.picture canvas:not([width=\"0\"])').length"
_ONE_DESKTOP = """WebSocket = new Proxy(WebSocket, {
  construct: (Real, [url]) => new Real(url.replace(/[^/]+(?=.thumbnail$)/, %s)),
});"""


@contextlib.contextmanager
def _showing(workload: str) -> Iterator[None]:
    """Plays the scrolling page or a clip over the whole screen. "still" leaves the desktop as it is."""
    if workload == "still":
        yield
        return
    source, done = content.frames(workload, _SCREEN), threading.Event()

    def play() -> None:
        with Player(_SCREEN) as player:
            number = 0
            while not done.wait(1 / _FRAME_RATE):
                player.show(source(number := number + 3), number)

    thread = threading.Thread(target=play)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@contextlib.contextmanager
def _grid(testbed: Testbed, desktop: Desktop, selector: str, size: tuple[int, int]) -> Iterator[Page]:
    origin, name = desktop.url.partition("/desktops/")[0], desktop.url.rpartition("/")[2]
    with testbed.browser.page(size, origin, testbed.cookies) as page:
        page.call("Page.addScriptToEvaluateOnNewDocument", source=_ONE_DESKTOP % json.dumps(name))
        page.call("Page.navigate", url=f"{origin}/#overview?view=thumbnails&selector={selector}")
        page.wait_for(_LIVE_TILES, "the first picture")
        yield page


def _measure(testbed: Testbed, desktop: Desktop, what: str, seconds: int, page: Page | None = None) -> None:
    time.sleep(_WARM_UP_SECONDS)
    meter, browser_before = Meter(testbed, desktop), tree_cpu_seconds(os.getpid(), "chromium")
    time.sleep(seconds)
    meter.stop()
    browser, figures = (
        (tree_cpu_seconds(os.getpid(), "chromium") - browser_before) / seconds,
        meter.figures(1),
    )
    print(
        f"{what:<28}{page.evaluate(_LIVE_TILES) if page else 0:>6}{figures['mbit_per_second'] * 125:>9.1f}"
        f"{figures['x_cores'] + figures['streamer_cores']:>9.4f}{figures['gateway_cores']:>9.4f}"
        f"{browser:>9.3f}{tree_mib(os.getpid(), 'chromium'):>9.0f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=int, default=15, help="how long each row is measured")
    parser.add_argument("--picture", type=Path, help="save a screenshot of the class here")
    options = parser.parse_args()
    seconds = options.seconds
    content.frames("scroll", _SCREEN), content.frames("pan", _SCREEN)  # They may need the network.
    with new_testbed(_SCREEN, ["agent"]) as testbed, testbed.desktop(PATHS["agent"]) as desktop:
        desktops = testbed.desktops
        shares, labels = [{"user": "alice@example.com", "access": "View"}], {"labels": {"class": "large"}}
        students = [
            desktops.create(f"student-{n:02}", metadata=labels, sharedWith=shares) for n in range(_CLASS)
        ]
        for student in students:
            student.reaches("Running")
        print(f"{'':<28} tiles     kB/s  desktop  gateway  browser      MiB   (CPU in cores)")
        with testbed.viewer(desktop):
            desktop.container.wait_until_settled()
            with _showing("pan"):
                _measure(testbed, desktop, "pan, viewer", seconds)
        for workload in ("still", "scroll", "pan"):
            with _showing(workload):
                _measure(testbed, desktop, f"{workload}, unwatched", seconds // 3)
                before = testbed.link.bytes_down
                with _grid(testbed, desktop, "!class", _LAPTOP) as page:
                    loaded = (testbed.link.bytes_down - before) / 1e3
                    _measure(testbed, desktop, f"{workload}, one ({loaded:.0f} kB to load)", seconds, page)
                with _grid(testbed, desktop, "class", _LAPTOP) as page:
                    page.evaluate("scrollTo(0, 300)")
                    _measure(testbed, desktop, f"{workload}, class of {_CLASS}", seconds, page)
                    if options.picture and workload == "still":
                        options.picture.write_bytes(page.screenshot())
                if workload == "still":
                    with _grid(testbed, desktop, "class", (1440, 4000)) as page:
                        page.wait_for(f"{_LIVE_TILES} == {_CLASS}", "every picture")
                        _measure(testbed, desktop, f"{workload}, all on screen", seconds, page)


if __name__ == "__main__":
    main()
