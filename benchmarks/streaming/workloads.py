"""Runs one workload on one desktop, and returns its figures."""

import math
import os
import re
import time
from pathlib import Path
from statistics import median
from typing import TypeAlias

import numpy as np
from benchmarks.streaming import content
from benchmarks.streaming.container import cpu_seconds
from benchmarks.streaming.content import FRAME_RATE, Picture
from benchmarks.streaming.paths import StreamPath
from benchmarks.streaming.player import NUMBER_HEIGHT, Player
from benchmarks.streaming.testbed import Desktop, Testbed
from PIL import Image

from vdi_testkit.waiting import eventually

Figures: TypeAlias = dict[str, float]

EXACT_DB = 99
QUIET_SECONDS = 15
_WARM_UP_SECONDS, _SLOW_WARM_UP_SECONDS = 2, 4
_SAMPLES = 6
_KEYS_PER_SECOND = 8
_AT_REST = 0
"""The key of the probe's copy of the screen after the motion. No frame has this number."""
_TERMINAL = (
    *("xfce4-terminal", "--disable-server", "--fullscreen", "--hide-menubar", "--hide-scrollbar"),
    *("--font=DejaVu Sans Mono 11", "--color-bg=black", "--color-text=white"),
)


class Meter:
    """Counts bytes and CPU time from its creation on."""

    def __init__(self, testbed: Testbed, desktop: Desktop) -> None:
        self._testbed, self._desktop = testbed, desktop
        self.started_at, self._before = time.time(), self._totals()

    def stop(self) -> None:
        self.stopped_at = time.time()
        self._used = {name: total - self._before[name] for name, total in self._totals().items()}

    def figures(self, frames: int) -> Figures:
        used, seconds = self._used, self.stopped_at - self.started_at
        cpu = used["x"] + used["streamer"] + used["gateway"]
        return {
            "mbit_per_second": used["bytes"] * 8 / 1e6 / seconds,
            "kb_per_frame": used["bytes"] / 1e3 / frames,
            "frames_per_second": frames / seconds,
            "cores": cpu / seconds,
            "cpu_ms_per_frame": cpu * 1e3 / frames,
            **{f"{part}_cores": used[part] / seconds for part in ("x", "streamer", "gateway", "idle")},
            "streamer_mib": self._desktop.container.streamer_mib(),
        }

    def _totals(self) -> Figures:
        return self._desktop.container.cpu_seconds() | {
            "gateway": cpu_seconds(self._testbed.gateway_pid),
            "idle": int(Path("/proc/stat").read_text().split()[4]) / os.sysconf("SC_CLK_TCK"),
            "bytes": self._testbed.link.bytes_down,
        }


def typing(testbed: Testbed, desktop: Desktop, seconds: int) -> Figures:
    """Type in the browser, into a terminal that fills the screen. Each key counts as a frame."""
    text = re.sub("[^a-z ]", "", content.prose().lower())[: seconds * _KEYS_PER_SECOND]
    typed = desktop.container.path("/tmp/typed")
    with testbed.viewer(desktop) as page:
        desktop.container.wait_until_settled()
        terminal = desktop.container.launch(
            *_TERMINAL, "-x", "sh", "-c", "ls -l /etc | head -25; head -1 >/tmp/typed"
        )
        eventually(typed.exists, what="the terminal")
        desktop.container.wait_until_settled()
        time.sleep(_WARM_UP_SECONDS)
        meter = Meter(testbed, desktop)
        for number, character in enumerate(text, 1):
            page.press(character)
            _sleep_until(meter.started_at + number / _KEYS_PER_SECOND)
        meter.stop()
        page.press("\r")
        eventually(typed.read_text, lambda line: line == f"{text}\n", what="the keys to reach the terminal")
        terminal.wait()
        return meter.figures(len(text))


def motion(testbed: Testbed, desktop: Desktop, workload: str, seconds: int, pictures: Path | None) -> Figures:
    """Play the scrolling page or a clip. With `pictures`, save the frames that were compared under that name.

    If the page showed too few frames to sample one, their rate is the only figure.
    """
    slow = workload.startswith("slow-")
    source = content.frames(workload.removeprefix("slow-"), testbed.size)
    first = FRAME_RATE * (_SLOW_WARM_UP_SECONDS if slow else _WARM_UP_SECONDS)
    last = first + FRAME_RATE * seconds
    # An odd step keeps the samples from falling on the same frame of the clip each time round.
    wanted = list(range(first + 5, last, (last - first) // _SAMPLES | 1))
    drawn_at: dict[int, float] = {}
    with testbed.link.slow(slow), testbed.viewer(desktop) as page, Player(testbed.size) as player:

        def play(numbers: range) -> None:
            for number in numbers:
                due = started_at + number / FRAME_RATE
                _sleep_until(due)
                # A late player drops frames, as a real one does.
                if time.time() < due + 1 / FRAME_RATE or number == last:
                    drawn_at[number] = time.time()
                    player.show(source(number), number)

        page.evaluate(f"probe.watch({wanted})")
        started_at = time.time()
        play(range(1, first + 1))
        meter = Meter(testbed, desktop)
        play(range(first + 1, last + 1))
        meter.stop()
        _sleep_until(drawn_at[last] + 1)
        page.evaluate(f"probe.copy({_AT_REST})")

        shown_at = {int(number): at for number, at in page.evaluate("probe.shown").items()}
        delays = sorted(
            at - drawn_at[number]
            for number, at in shown_at.items()
            if meter.started_at <= at < meter.stopped_at
        )
        copies = {int(key): page.picture(key) for key in page.evaluate("Object.keys(probe.copies)")}
        if not delays or len(copies) < 2:
            return {"frames_per_second": len(delays) / seconds}
        # A frame from just before the measurement can arrive inside it, and must not count as one more.
        figures = meter.figures(min(len(delays), last - first))

    if pictures:
        for key, copy in copies.items():
            Image.fromarray(copy[..., ::-1]).save(f"{pictures}-{key or 'rest'}.png")
    at_rest = _difference(copies.pop(_AT_REST), source(last))
    luma = np.array([0.114, 0.587, 0.299], np.float32)
    errors = [
        float(np.mean((_difference(copy, source(number)) @ luma) ** 2)) for number, copy in copies.items()
    ]
    return figures | {
        "played_per_second": sum(number > first for number in drawn_at) / seconds,
        # One of Selkies' frames is now and then caught half drawn, which would ruin a mean.
        "psnr": _decibels(median(errors)),
        "rest_psnr": _decibels(float(np.mean(at_rest**2))),
        "delay_ms": median(delays) * 1e3,
        "delay_p95_ms": delays[int(len(delays) * 0.95)] * 1e3,
    }


def memory(testbed: Testbed, desktop: Desktop) -> Figures:
    """The agent's memory with a viewer open: well after some motion. Even the first resize is motion."""
    source = content.frames("scroll", testbed.size)
    with testbed.viewer(desktop), Player(testbed.size) as player:
        for number in range(1, 3 * FRAME_RATE):
            player.show(source(number), number)
            time.sleep(1 / FRAME_RATE)
        time.sleep(QUIET_SECONDS)
        return {"quiet_mib": desktop.container.streamer_mib()}


def start(testbed: Testbed, path: StreamPath) -> float:
    """The seconds from applying a session to its first frame, in a page that opens once it is Running."""
    with testbed.blank_page(path) as page, testbed.desktop(path) as desktop:
        page.call("Page.navigate", url=desktop.url)
        page.wait_for("probe.showsDesktop(0, 0)", "the first frame")
        return time.monotonic() - desktop.applied_at


def _difference(shown: Picture, source: Picture) -> "np.ndarray[tuple[int, ...], np.dtype[np.float32]]":
    return shown[NUMBER_HEIGHT:].astype(np.float32) - source[NUMBER_HEIGHT:, :, :3]


def _decibels(mean_squared_error: float) -> float:
    return min(EXACT_DB, 10 * math.log10(255**2 / mean_squared_error)) if mean_squared_error else EXACT_DB


def _sleep_until(moment: float) -> None:
    time.sleep(max(0, moment - time.time()))
