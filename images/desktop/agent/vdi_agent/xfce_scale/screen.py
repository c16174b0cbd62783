"""Reads and changes the size of the X screen and of the windows on it."""

import re
import time
from typing import NamedTuple

from vdi_agent.xfce_scale import run

_OUTPUT = "VNC-0"
_PANEL_SECONDS = 10
_PROGRAM_SECONDS = 4
_XFWM_SECONDS = 4
_SIZED_BY_XFWM = re.compile(r"TYPE_DESKTOP|TYPE_DOCK|FULLSCREEN|MAXIMIZED.*MAXIMIZED")


class Window(NamedTuple):
    """The position is that of the frame, and the size is without the frame, as wmctrl takes them."""

    id: str
    x: int
    y: int
    width: int
    height: int


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"-?\d+", text)]


def _geometry(*window: str) -> list[int]:
    report = run("xwininfo", *window, check=False)
    return [int(n) for n in re.findall(r"(?m)^  (?:Absolute upper-left .|Width|Height): +(-?\d+)", report)]


def size() -> list[int]:
    return _geometry("-root")[2:]


def resize(width: int, height: int) -> None:
    # TigerVNC's own modes keep their plain names taken, even after it has stopped listing them.
    mode = f"{width}x{height}-scaled"
    # Both fail if the mode is there already.
    run("xrandr", "--newmode", mode, 0, width, 0, 0, width, height, 0, 0, height, check=False)
    run("xrandr", "--addmode", _OUTPUT, mode, check=False)
    run("xrandr", "--output", _OUTPUT, "--mode", mode)


def reload_cursor() -> None:
    """The cursor over the wallpaper belongs to no program that would load it again in its new size."""
    run("xsetroot", "-cursor_name", "left_ptr", check=False)


def reserved_by_panels() -> list[int]:
    """The width and the height that windows cannot use."""
    area = _numbers(run("xprop", "-root", "_NET_WORKAREA"))[2:4]
    return [whole - free for whole, free in zip(size(), area, strict=False)]


def wait_for_panels(reserved_before: list[int]) -> None:
    """A panel's new size shows that programs have been told of the scale. GTK would scale a window twice that
    was put in place before then."""
    seconds = _PANEL_SECONDS if any(reserved_before) else 1
    deadline, last = time.monotonic() + seconds, reserved_before
    while time.monotonic() < deadline:
        time.sleep(0.15)
        now = reserved_by_panels()
        if now == last != reserved_before:
            return
        last = now


def _window(window: str) -> Window | None:
    """None for a window that has closed."""
    frame = _numbers(run("xprop", "-id", window, "_NET_FRAME_EXTENTS", check=False))
    left, _, top, _ = frame or (0, 0, 0, 0)
    if not (geometry := _geometry("-id", window)):
        return None
    x, y, width, height = geometry
    return Window(window, x - left, y - top, width, height)


def windows() -> list[Window]:
    found = []
    for window in re.findall(r"0x[0-9a-f]+", run("xprop", "-root", "_NET_CLIENT_LIST")):
        kind = run("xprop", "-id", window, "_NET_WM_WINDOW_TYPE", "_NET_WM_STATE", check=False)
        if not _SIZED_BY_XFWM.search(kind) and (placed := _window(window)):
            found.append(placed)
    return found


def wait_for_programs(windows: list[Window]) -> None:
    """At a new whole factor GTK resizes its windows itself, and a busy program would do so after they were placed.

    Other programs never do, so the wait has an end.
    """
    deadline = time.monotonic() + _PROGRAM_SECONDS
    for window in windows:
        while (
            _geometry("-id", window.id)[2:] == [window.width, window.height] and time.monotonic() < deadline
        ):
            time.sleep(0.1)


def place(windows: list[Window], growth: float) -> None:
    """Returns once xfwm4 has acted. wmctrl only asks it to, and fit-windows would put a window back that it still
    found in its old place.

    xfwm4 may refuse a place, so the wait has an end.
    """
    moves = [(_window(window.id), _grown(window, growth)) for window in windows]
    for _, wanted in moves:
        # Gravity 1 makes the position that of the frame's top left corner.
        run("wmctrl", "-i", "-r", wanted.id, "-e", ",".join(map(str, (1, *wanted[1:]))), check=False)
    deadline = time.monotonic() + _XFWM_SECONDS
    for before, wanted in moves:
        while not _has_moved(before, wanted) and time.monotonic() < deadline:
            time.sleep(0.1)


def _grown(window: Window, growth: float) -> Window:
    # xfwm4 rounds a terminal's size down to whole characters, which would cost it a line at each change.
    hints = run("xprop", "-id", window.id, "WM_NORMAL_HINTS", check=False)
    steps = _numbers("".join(re.findall(r"resize increment: .*", hints))) or [0, 0]
    extra = [0, 0, *(step // 2 if step > 4 else 0 for step in steps)]
    numbers = (round(number * growth) + more for number, more in zip(window[1:], extra, strict=True))
    # wmctrl takes -1 for "as it is".
    return Window(window.id, *(max(0, number) for number in numbers))


def _has_moved(before: Window | None, wanted: Window) -> bool:
    """A program limits its window's size, so at the wanted position any change counts."""
    now = _window(wanted.id)
    return now is None or now == wanted or (now != before and (now.x, now.y) == (wanted.x, wanted.y))
