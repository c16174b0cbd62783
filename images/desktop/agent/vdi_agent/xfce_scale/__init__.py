"""Scales a running XFCE desktop: `python -m vdi_agent.xfce_scale PERCENT [WIDTH HEIGHT]`.

GTK scales only by whole numbers. What is left of a scale such as 150% goes into the font DPI, which Firefox follows
too, and into the sizes of the panel and the icons. xfwm4 does not scale its frames, so it gets an enlarged copy of
its theme. This is a program of its own, because it must also run when the agent does not.
"""

import os
import subprocess
from pathlib import Path

PROGRAMS = ("xfconf-query", "xrandr", "xsetroot", "xprop", "xwininfo", "wmctrl")


class CommandFailed(Exception):
    pass


def record_path() -> Path:
    """This file exists from the first step away from 100% until the last step back."""
    return Path(os.environ["XDG_RUNTIME_DIR"], "scale")


def run(*command: object, check: bool = True) -> str:
    arguments = [str(part) for part in command]
    done = subprocess.run(arguments, capture_output=True, text=True, errors="surrogateescape", timeout=20)
    if check and done.returncode:
        raise CommandFailed(f"vdi-agent: {' '.join(arguments)} failed: {done.stderr.strip()}")
    return done.stdout
