"""The image's fit-windows script, with X11 programs that replay an order of events."""

import os
import subprocess
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "images/desktop/full/usr/local/libexec/fit-windows"

# Each report of the work area is followed by a read of it, which gets the next line of `reads`.
PROGRAMS = {
    "xprop": 'case "$*" in *-spy*) cat reports ;; *-root*) head -1 reads; sed -i 1d reads ;; esac',
    "xwininfo": "printf '  Absolute upper-left X: 0\\n  Absolute upper-left Y: 0\\n  Width: 900\\n  Height: 700\\n'",
    "wmctrl": 'echo "$5"',
}


def work_areas(*sizes):
    return "".join(f"_NET_WORKAREA = 0, 0, {width}, {height}\n" for width, height in sizes)


def test_a_window_that_was_fitted_to_a_passing_work_area_is_fitted_to_the_final_one(tmp_path):
    for name, text in PROGRAMS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    opened = work_areas((1280, 760)) + "_NET_CLIENT_LIST: window id # 0x1\n"
    (tmp_path / "reports").write_text(opened + work_areas((800, 460), (800, 460)))
    (tmp_path / "reads").write_text(work_areas((1280, 760), (800, 500), (800, 460)))
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "XDG_RUNTIME_DIR": str(tmp_path)}

    moves = subprocess.check_output(["bash", SCRIPT], cwd=tmp_path, env=environment, text=True).split()

    assert moves == ["1,0,0,800,500", "1,0,0,800,460"]
