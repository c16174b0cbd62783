"""A scale is never left half applied, or in the home. Shell scripts stand in for X and XFCE."""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from vdi_agent import scale
from vdi_testkit.waiting import eventually

IMAGE = Path(__file__).parents[2] / "images/desktop"
FACTOR = "/Gdk/WindowScalingFactor"
CHANGE = (sys.executable, "-m", "vdi_agent.xfce_scale")
PROGRAMS = {
    "xfconf-query": """[ ! -e crash ] || { rm crash; kill -KILL $PPID; exit; }
        file=setting-$2-$(echo "$4" | tr / _)
        case $* in
          *--list*) cat "setting-$2"-* ;;
          *--reset*) rm "$file" ;;
          *) echo "$4 ${8#--set=}" >"$file" ;;
        esac""",
    "xwininfo": r"printf '  Absolute upper-left X: 0\n  Absolute upper-left Y: 0\n  Width: 80\n  Height: 60\n'",
    "xrandr": 'echo "$*" >mode',
    "xprop": "",
    "xsetroot": "",
    "vdi-agent": f'exec {sys.executable} -m vdi_agent "$@"',
    "Xtigervnc": "echo 1 >&3; exec sleep 60",
    "dbus-run-session": "echo $$ none; exec sleep 60",
    "desktop-is-ready": "",
    "desktop-session": "exec sleep 60",
    "socat": "touch ready; exec sleep 60",
}


@pytest.fixture(autouse=True)
def desktop(tmp_path, monkeypatch):
    for name, script in PROGRAMS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(IMAGE / "agent"))
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    monkeypatch.setenv("DISPLAY", "none")


def settings():
    return dict(file.read_text().strip().split(" ", 1) for file in Path().glob("setting-*"))


def test_a_change_that_failed_halfway_is_finished_by_the_next_and_undone_by_a_new_agent(monkeypatch):
    Path("crash").touch()
    assert subprocess.run([*CHANGE, "200"]).returncode
    subprocess.run([*CHANGE, "200"], check=True)
    assert (settings()[FACTOR], "160x120" in Path("mode").read_text()) == ("2", True)

    monkeypatch.setattr(scale, "_COMMAND", CHANGE)
    monkeypatch.setattr(scale, "_start_watchdog", lambda: None)
    assert asyncio.run(scale._Desktop().scale("100"))
    assert settings() == {}


@pytest.mark.slow
def test_a_desktop_that_is_stopped_while_scaled_leaves_no_scale_in_the_home():
    subprocess.run([*CHANGE, "200"], check=True)
    assert settings()[FACTOR] == "2"
    # The script ends all that descends from its parent, so it gets a parent of its own.
    command = [
        "sh",
        "-c",
        '"$0" & echo $! >pid; wait $!',
        IMAGE / "common/usr/local/libexec/supervise-desktop",
    ]
    with subprocess.Popen(command, start_new_session=True) as parent:
        try:
            eventually(Path("ready").exists, what="the desktop to start")
            os.kill(int(Path("pid").read_text()), signal.SIGTERM)
            assert parent.wait() == 143
        finally:
            os.killpg(parent.pid, signal.SIGKILL)
    assert settings() == {}
