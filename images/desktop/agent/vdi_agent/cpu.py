"""Counts the CPU time of the desktop's programs, by which the gateway tells a busy desktop from an idle one.

The total comes from the container's cgroup, so it includes processes that began and ended between two readings,
as most of a build's do. What it costs to show the desktop is then taken off, or a viewer that only watches
would keep the desktop running.
"""

import asyncio
import itertools
import os
import secrets
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

from vdi_agent import cgroup
from vdi_agent.errors import ApiError

routes = web.RouteTableDef()

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_X_SERVERS = ("Xtigervnc", "Xvnc")


@dataclass(frozen=True, slots=True)
class _Process:
    pid: int
    parent: int
    started: int
    arguments: list[str]
    ticks: int
    ticks_of_exited_children: int

    @property
    def program(self) -> str:
        return self.arguments[0].rpartition("/")[2]

    @property
    def is_agent(self) -> bool:
        """A job that only mentions the agent, such as `grep -r vdi_agent`, is not part of it."""
        if not self.program.startswith("python"):
            return self.program == "vdi-agent"
        for option, argument in itertools.pairwise(self.arguments):
            if option == "-m":
                return argument.partition(".")[0] == "vdi_agent"
            if not argument.startswith("-"):
                return argument.rpartition("/")[2] == "vdi-agent"
        return False


class CpuCounter:
    """Counts from its first reading, and never goes down."""

    def __init__(self, root: Path = Path("/")) -> None:
        self.id = secrets.token_hex(8)
        self._root = root
        self._lock = threading.Lock()
        self._seconds = 0.0
        self._total: float | None = None
        self._overhead: dict[tuple[int, int], int] = {}

    def read(self) -> float:
        with self._lock:
            overhead, total = dict(_overhead(self._root / "proc")), _cgroup_seconds(self._root)
            if self._total is not None:
                ticks = sum(max(0, now - self._overhead.get(key, 0)) for key, now in overhead.items())
                # The total falls when a hibernated desktop is restored into a new cgroup.
                self._seconds += max(0, total - self._total - ticks / _TICKS_PER_SECOND)
            self._total, self._overhead = total, overhead
            return self._seconds


def _cgroup_seconds(root: Path) -> float:
    folder, version = cgroup.folder("cpuacct", root)
    if version == 1:
        return int((folder / "cpuacct.usage").read_text()) / 1e9
    return cgroup.statistic(folder / "cpu.stat", "usage_usec") / 1e6


def _overhead(proc: Path) -> Iterator[tuple[tuple[int, int], int]]:
    """Yields the CPU time so far of each process that serves viewers, under its PID and start time."""
    processes = list(_processes(proc))
    displays = {one.pid for one in processes if one.is_agent and "display" in one.arguments}
    for process in processes:
        key = process.pid, process.started
        if process.parent in displays:
            continue
        if process.pid in displays:
            # An encoder's time moves to its parent when it exits, so only their sum grows steadily.
            family = [process, *(one for one in processes if one.parent == process.pid)]
            yield key, sum(one.ticks + one.ticks_of_exited_children for one in family)
        elif process.is_agent or process.program in _X_SERVERS:
            # The API's children are left in, because they include sshd and the jobs that it ran.
            yield key, process.ticks


def _processes(proc: Path) -> Iterator[_Process]:
    for folder in proc.glob("[0-9]*"):
        try:
            # The fields are counted from the end of the program's name, which can hold any character.
            fields = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            arguments = os.fsdecode((folder / "cmdline").read_bytes()).split("\0")
        except OSError:
            continue  # The process has exited.
        user, system, children_user, children_system = map(int, fields[11:15])
        yield _Process(
            pid=int(folder.name),
            parent=int(fields[1]),
            started=int(fields[19]),
            arguments=arguments,
            ticks=user + system,
            ticks_of_exited_children=children_user + children_system,
        )


_counter = CpuCounter()


@routes.get("/cpu")
async def read_counter(_: web.Request) -> web.Response:
    """Two readings can be compared only if they have the same `counter`, which changes when the agent restarts."""
    try:
        seconds = await asyncio.to_thread(_counter.read)
    except OSError as error:
        raise ApiError("no-cgroup") from error
    return web.json_response({"counter": _counter.id, "seconds": seconds})


def features() -> list[str]:
    return []  # The viewer has nothing to offer for this route.
