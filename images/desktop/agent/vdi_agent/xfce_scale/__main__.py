"""Changes the screen's size, the settings and the windows together, so that everything keeps its apparent size."""

import argparse
import fcntl
import os
import sys
from pathlib import Path

from vdi_agent.xfce_scale import CommandFailed, screen
from vdi_agent.xfce_scale.settings import scale_sizes, scale_themes, split


def main() -> None:
    parser = argparse.ArgumentParser(prog="vdi_agent.xfce_scale")
    parser.add_argument("percent", type=int)
    parser.add_argument("size", type=int, nargs="*", help="the screen's new size (default: in proportion)")
    parser.add_argument("--settings-only", action="store_true", help="for use before XFCE has started")
    options = parser.parse_args()
    runtime = Path(os.environ["XDG_RUNTIME_DIR"])
    record = runtime / "scale"

    # fit-windows takes this lock too, or it would shrink windows that are about to be scaled.
    with (runtime / "scale.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if options.settings_only:
            scale_sizes(options.percent)
            scale_themes(options.percent, runtime)
            return
        before = int(record.read_text()) if record.exists() else 100
        growth = options.percent / before
        if growth == 1:
            return
        windows, reserved = screen.windows(), screen.reserved_by_panels()
        width, height = options.size or (round(length * growth) for length in screen.size())
        try:
            screen.resize(width, height)
        except CommandFailed as failure:
            # The settings must change anyway, or the desktop could be stuck at a dense screen's scale.
            print(failure, file=sys.stderr)
        record.write_text(str(options.percent))
        scale_sizes(options.percent)
        screen.wait_for_panels(reserved)
        scale_themes(options.percent, runtime)
        screen.reload_cursor()
        if split(before)[0] != split(options.percent)[0]:
            screen.wait_for_programs(windows)
        for window in windows:
            screen.place(window, growth)


main()
