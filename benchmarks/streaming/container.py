"""Runs an unpacked image in place of a stand-in Pod's container, and reads what its processes cost.

The container has its own processes and mounts. It shares the benchmark's network, where the stand-in Pod's
loopback address reaches it with no relay between. So only one container can run at a time.
"""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.streaming.roots import CONFIG

from vdi_testkit.waiting import eventually

_ENTER = """set -e
cd "$1"; mkdir upper work root
mount -t overlay overlay -o "lowerdir=$2,upperdir=upper,workdir=work" root
mount -t proc proc root/proc; mount --rbind /sys root/sys; mount --rbind /dev root/dev
mount -t tmpfs tmpfs root/dev/shm; mount -t tmpfs tmpfs root/tmp
echo "127.0.0.1 localhost $(hostname)" >root/etc/hosts
shift 2
exec unshare --root=root --wd=/home/user --setuid=1000 --setgid=1000 env --ignore-environment "$@"
"""
_X_SERVERS = {"Xtigervnc", "Xvfb"}
_STREAMERS = {"socat", "vdi-agent", "selkies"}
_XFCE = {"xfdesktop", "xfce4-panel", "xfwm4"}


@dataclass(frozen=True)
class Container:
    pid: int
    """Its process 1."""

    def path(self, inside: str) -> Path:
        return Path(f"/proc/{self.pid}/root{inside}")

    def cpu_seconds(self) -> dict[str, float]:
        """The CPU time of the X server, and of what streams its screen: socat, the agent or Selkies."""
        groups = {"x": _X_SERVERS, "streamer": _STREAMERS}
        return {group: sum(map(cpu_seconds, _named(self.pid, names))) for group, names in groups.items()}

    def streamer_mib(self) -> float:
        """The proportional set size, which counts once the pages that two of the processes share."""
        return tree_mib(self.pid, *_STREAMERS)

    def launch(self, *command: str) -> "subprocess.Popen[bytes]":
        """Start a program in the desktop's session."""
        [manager, *_] = _named(self.pid, {"xfwm4"})
        variables = filter(None, _read(manager, "environ").split("\0"))
        enter = ["nsenter", f"--target={self.pid}", "--pid", "--mount", "--root", "--wd", "-S1000", "-G1000"]
        return subprocess.Popen([*enter, "env", "-i", *variables, *command], stderr=subprocess.DEVNULL)

    def wait_until_settled(self) -> None:
        """Wait for a second in which XFCE does nothing. It scales the wallpaper again after each resize."""

        def used_in_a_second() -> float:
            before = sum(map(cpu_seconds, _named(self.pid, _XFCE)))
            time.sleep(1)
            return sum(map(cpu_seconds, _named(self.pid, _XFCE))) - before

        eventually(used_in_a_second, lambda seconds: abs(seconds) < 0.005, what="XFCE to settle")

    def runs(self, name: str) -> bool:
        return bool(_named(self.pid, {name}))


@contextlib.contextmanager
def run_container(layers: Sequence[Path], variables: Mapping[str, str], log: Path) -> Iterator[Container]:
    config = json.loads((layers[-1] / CONFIG).read_text())
    command = [
        *config["Env"],
        *(f"{name}={value}" for name, value in variables.items()),
        *config["Entrypoint"],
    ]
    with tempfile.TemporaryDirectory() as scratch, log.open("ab") as output:
        isolate = ["setpriv", "--pdeathsig=KILL", "unshare", "--mount", "--pid", "--fork", "--kill-child"]
        enter = ["sh", "-c", _ENTER, "sh", scratch, ":".join(map(str, layers))]
        with subprocess.Popen([*isolate, *enter, *command], stdout=output, stderr=output) as process:
            while not (started := _children(process.pid)):
                if process.poll() is not None:
                    raise RuntimeError(f"The container did not start:\n{log.read_text()}")
                time.sleep(0.005)
            try:
                yield Container(started[0])
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(started[0], signal.SIGKILL)


def cpu_seconds(pid: int) -> float:
    """The CPU time of a process, to the nanosecond, and that of its children that have ended."""
    try:
        own = time.clock_gettime(~pid << 3 | 2)  # The clock that clock_getcpuclockid(3) would return.
    except OSError:
        return 0
    ticks = _read(pid, "stat").rpartition(")")[2].split()[13:15]
    return own + sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def tree_cpu_seconds(root: int, *names: str) -> float:
    """The CPU time of the processes under `root` that have one of these names, and of their descendants."""
    return sum(map(cpu_seconds, _named(root, set(names))))


def tree_mib(root: int, *names: str) -> float:
    """Like `tree_cpu_seconds`, for the proportional set size."""
    reports = (_read(pid, "smaps_rollup") for pid in _named(root, set(names)))
    return sum(int(report.partition("\nPss:")[2].split()[0]) for report in reports if report) / 1024


def _named(pid: int, names: set[str], *, inside: bool = False) -> list[int]:
    """The processes under `pid` that have one of these names, and their descendants."""
    inside = inside or _read(pid, "comm").strip() in names
    return [pid] * inside + [
        found for child in _children(pid) for found in _named(child, names, inside=inside)
    ]


def _children(pid: int) -> list[int]:
    try:
        threads = [thread.name for thread in Path(f"/proc/{pid}/task").iterdir()]
    except OSError:
        return []
    return [int(child) for thread in threads for child in _read(pid, f"task/{thread}/children").split()]


def _read(pid: int, name: str) -> str:
    """A file of /proc/PID, or nothing if the process has just ended."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""
