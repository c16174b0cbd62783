"""Changes the screen's size, the settings and the windows together, so that everything keeps its apparent size.

Each step can be repeated. The record keeps what a change started from until it has finished, so the change after
one that failed halfway starts from there too.
"""

import contextlib
import fcntl
import json
import sys
from collections.abc import Iterator
from typing import Any

from vdi_agent.xfce_scale import CommandFailed, record_path, screen
from vdi_agent.xfce_scale.settings import scale_sizes, scale_themes, split


def change_settings(percent: int) -> None:
    """For a desktop that has not started yet, or is about to end."""
    with _locked():
        scale_sizes(percent)
        scale_themes(percent, record_path().parent)


def change_desktop(percent: int, size: list[int]) -> None:
    with _locked():
        path = record_path()
        before: dict[str, Any] = json.loads(path.read_text()) if path.exists() else {"percent": 100}
        if "windows" not in before:
            if before["percent"] == percent:
                return
            before.update(windows=screen.windows(), reserved=screen.reserved_by_panels(), size=screen.size())
            _record(before)
        growth = percent / before["percent"]
        windows = [screen.Window(*window) for window in before["windows"]]
        width, height = size or (round(length * growth) for length in before["size"])
        try:
            screen.resize(width, height)
        except CommandFailed as failure:
            # The settings must change anyway, or the desktop could be stuck at a dense screen's scale.
            print(failure, file=sys.stderr)
        scale_sizes(percent)
        screen.wait_for_panels(before["reserved"])
        scale_themes(percent, path.parent)
        screen.reload_cursor()
        if split(before["percent"])[0] != split(percent)[0]:
            screen.wait_for_programs(windows)
        screen.place(windows, growth)
        if percent == 100:
            path.unlink()
        else:
            _record({"percent": percent})


def _record(state: dict[str, Any]) -> None:
    draft = record_path().with_suffix(".new")
    draft.write_text(json.dumps(state))
    draft.replace(record_path())


@contextlib.contextmanager
def _locked() -> Iterator[None]:
    """fit-windows takes this lock too, or it would shrink windows that are about to be scaled."""
    with record_path().with_suffix(".lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
