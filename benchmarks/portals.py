"""Measures one gateway replica with thousands of open portals, and what one person's list and `GET me` cost.

scale.py calls `measure`. To run it alone, smaller: `python benchmarks/portals.py --sessions 1000 --portals 500`.
"""

import argparse
import asyncio
import contextlib
import json
import random
import resource
import sys
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from statistics import median
from typing import NamedTuple

import aiohttp
import bursts
import uvloop
from bench_cluster import Bench, cpu_seconds, for_each, new_bench, peak_mib
from bursts import CORE, SESSIONS
from options import operator_of
from portal_clients import COOKIE, Portals, SignIns, Typist
from report import missed, show

from vdi_testkit.clusters.local import free_ports
from vdi_testkit.fakes.vnc_server import VncServer
from vdi_testkit.operators import OperatorProcess
from vdi_testkit.vdi import install
from vdi_testkit.vdi.gateway import Gateway, local_gateway
from vdi_testkit.vdi.sessions import Session

CHANGES_A_SECOND = 10
OVERVIEW_FOR_ONE_IN = 100
FEW_NAMESPACES, MANY_NAMESPACES = 10, 201
_REQUESTS = 1000
_RBAC = "rbac.authorization.k8s.io"
_TEMPLATE = "/apis/vdi-operator.dev/v1alpha1/vditemplates/bench"
_HOME, _OVERVIEW = "view=home&limit=20", "view=overview&limit=50"


class Figure(NamedTuple):
    measure: str
    value: float
    target: float | None = None
    """The most that the value may be."""


@dataclass(frozen=True)
class _Testbed:
    bench: Bench
    http: aiohttp.ClientSession
    sign_ins: SignIns
    loaded: Gateway
    unloaded: Gateway

    async def get(self, path: str, cookie: str) -> bytes:
        url = f"{self.unloaded.url}/api/v1/{path}"
        async with self.http.get(
            url, headers={"Cookie": f"{COOKIE}={cookie}"}, raise_for_status=True
        ) as answer:
            return await answer.read()

    async def cpu_ms(self, path: str, cookie: str) -> float:
        before = cpu_seconds(self.unloaded.pid)
        for _ in range(_REQUESTS):
            await self.get(path, cookie)
        return 1000 * (cpu_seconds(self.unloaded.pid) - before) / _REQUESTS


async def measure(
    bench: Bench, sessions: int = 10_000, portals: int = 5_000, seconds: int = 60
) -> list[Figure]:
    """Needs a running operator, and the running sessions s0, s1 and so on that `bursts.sessions` makes.

    It leaves a fifth of them shared with a group, and adds namespaces, so measurements of the plain cluster come first.
    """
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    async with _testbed(bench) as testbed:
        figures = await _lists(testbed, sessions // 5)
        figures += await _open_portals(testbed, portals, seconds)
        return figures + await _reviews(testbed)


@contextlib.asynccontextmanager
async def _testbed(bench: Bench) -> AsyncIterator[_Testbed]:
    _bind(bench, "default", "user", "Group", "students")
    _bind(bench, None, "observer", "Group", "staff")
    sign_ins = SignIns(bench.kube.within(install.NAMESPACE).get("Secret", "vdi-password-key"))
    async with contextlib.AsyncExitStack() as stack:
        gateways = []
        for port in free_ports(2):
            (folder := bench.folder / f"gateway-{port}").mkdir()
            gateway = local_gateway(
                bench.cluster, folder, f"http://localhost:{port}", "--session-namespace=default"
            )
            # The kit forks its gateways from a process with test libraries, whose memory would count here.
            forked = gateway.server
            assert isinstance(forked, OperatorProcess)
            gateway.server = OperatorProcess(forked.command, forked.kubeconfig, forked.log, forked.ready_text)
            if not bench.kube.find("Namespace", gateway.namespace):
                bench.kube.create("Namespace", gateway.namespace)
            await asyncio.to_thread(stack.enter_context, gateway.server)
            gateways.append(gateway)
        http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout())
        yield _Testbed(bench, await stack.enter_async_context(http), sign_ins, *gateways)
        assert all("Traceback" not in gateway.logs() for gateway in gateways), gateways[0].logs()[-4000:]


def _bind(bench: Bench, namespace: str | None, role: str, kind: str, name: str) -> None:
    bench.kube.within(namespace).create(
        "RoleBinding" if namespace else "ClusterRoleBinding",
        f"bench-{role}",
        roleRef={"apiGroup": _RBAC, "kind": "ClusterRole", "name": f"{install.RELEASE}-{role}"},
        subjects=[{"apiGroup": _RBAC, "kind": kind, "name": name}],
    )


async def _lists(testbed: _Testbed, most_shared: int) -> list[Figure]:
    """The gateway's CPU for one list, while few and then many sessions are shared with a group."""
    cookie, bench, figures, shared = testbed.sign_ins.cookie, testbed.bench, [], 0
    member, outsider = await cookie("s0@example.com", "students"), await cookie("s0@example.com", "others")
    lists = {"in the group": ("sessions?limit=20", member), "outside it": ("sessions", outsider)}
    share = {"spec": {"sharedWith": [{"group": "students"}]}}
    for count in (max(most_shared // 10, 20), most_shared):  # A page that is not full would cost less.
        await for_each(
            range(shared, count), lambda number: bench.send("PATCH", f"{SESSIONS}/s{number}", share)
        )
        await _until_quiet(testbed.unloaded.pid)
        assert json.loads(await testbed.get(*lists["in the group"]))["total"] == count
        shared = count
        for who, request in lists.items():
            figures.append(Figure(f"ms for a list {who}, {count:,} shared", await testbed.cpu_ms(*request)))
    ratio = max(many.value / few.value for few, many in zip(figures[:2], figures[2:], strict=True))
    overview = "sessions?all=true&limit=50", await cookie("boss@example.com", "staff")
    return [
        *figures,
        Figure("A list's CPU with many shared, to that with few", ratio, 1.5),
        Figure("ms for a page of Overview", await testbed.cpu_ms(*overview)),
        Figure("KiB in a page of Overview", len(await testbed.get(*overview)) / 1024),
    ]


async def _open_portals(testbed: _Testbed, count: int, seconds: int) -> list[Figure]:
    """Everyone is in the group with which many sessions are shared, so each page also shows 20 of those."""
    bench, gateway, portals = testbed.bench, testbed.loaded, Portals(testbed.http, testbed.loaded.url)
    pages = [(await testbed.sign_ins.cookie(f"s{n}@example.com", "students"), _HOME) for n in range(count)]
    for number in range(0, count, OVERVIEW_FOR_ONE_IN):
        pages[number] = await testbed.sign_ins.cookie(f"s{number}@example.com", "staff"), _OVERVIEW
    at_home = [number for number, (_, query) in enumerate(pages) if query == _HOME]
    markers = (
        f"{datetime.now(UTC) + timedelta(hours=1, seconds=n):%Y-%m-%dT%H:%M:%SZ}" for n in range(10**6)
    )
    written: dict[str, float] = {}

    async def change(number: int) -> str:
        written[marker := next(markers)] = time.monotonic()
        await bench.send("PATCH", f"{SESSIONS}/s{number}", {"spec": {"keepAwakeUntil": marker}})
        return marker

    async def reaches_all(marker: str) -> float:
        await _until(lambda: len(portals.arrivals[marker]) >= len(at_home))
        return portals.arrivals[marker][-1] - written[marker]

    async with contextlib.AsyncExitStack() as stack:
        typist = stack.enter_context(await _typist(testbed))
        await typist.start()
        began, tasks = time.monotonic(), []
        stack.callback(lambda: [task.cancel() for task in tasks])
        tasks += [asyncio.create_task(portals.keep_open(*page)) for page in pages]
        await _until(lambda: portals.opened >= count)
        figures = [Figure(f"Seconds for {count:,} portals to open at once", time.monotonic() - began)]
        await _until(lambda: portals.complete == count)
        figures.append(Figure("The same, with their access reviews", time.monotonic() - began))
        figures += _stalls("meanwhile", await typist.stop())

        await _until_quiet(gateway.pid)
        before = cpu_seconds(gateway.pid)
        await asyncio.sleep(seconds / 3)
        figures.append(
            Figure("Cores while nothing changes", (cpu_seconds(gateway.pid) - before) / (seconds / 3))
        )

        await typist.start()
        before, began, chooser = cpu_seconds(gateway.pid), time.monotonic(), random.Random(0)
        for step in range(seconds * CHANGES_A_SECOND):
            await asyncio.sleep(began + step / CHANGES_A_SECOND - time.monotonic())
            await change(chooser.choice(at_home))
        await _until(lambda: all(portals.arrivals[marker] for marker in written))
        cores = (cpu_seconds(gateway.pid) - before) / (time.monotonic() - began)
        ours, unloaded = (_p99(trips) for trips in await typist.stop())
        delays = [portals.arrivals[marker][-1] - at for marker, at in written.items()]
        figures += [
            Figure(f"Cores at {CHANGES_A_SECOND} changes a second, with VNC", cores, 0.5),
            Figure("Seconds from a write to its page, median", median(delays)),
            Figure("The same, 99th percentile", _p99(delays)),
            Figure("The same, worst", max(delays), 1),
            Figure("ms of a VNC round trip, 99th percentile", ours),
            Figure("The same, to an unloaded replica's", ours / unloaded, 2),
        ]

        await typist.start()
        figures.append(
            Figure("Seconds for a change to reach every page", await reaches_all(await change(1)), 1)
        )
        written[marker := "An edited template"] = time.monotonic()
        await bench.send("PATCH", _TEMPLATE, {"spec": {"description": marker}})
        figures.append(Figure("Seconds for a template's edit to do so", await reaches_all(marker)))
        await _until_quiet(gateway.pid)
        figures += _stalls("during those", await typist.stop())
        return [*figures, Figure("Peak MiB of that gateway", peak_mib(gateway.pid), 400)]


async def _typist(testbed: _Testbed) -> Typist:
    """Gives the Pod of s0 an address on loopback, where a stand-in for its VNC server listens."""
    session = Session(testbed.bench.kube.within("default"), "s0")
    address = f"127.{random.randrange(1, 255)}.{random.randrange(255)}.2"
    path = f"{CORE}/pods/{session.pod()['metadata']['name']}/status"
    await testbed.bench.send("PATCH", path, {"status": {"podIP": address}})
    urls, cookie = [testbed.loaded.url, testbed.unloaded.url], await testbed.sign_ins.cookie("s0@example.com")
    return Typist(VncServer.of(session), urls, cookie, "/api/v1/sessions/default/s0/vnc")


def _stalls(when: str, trips: Sequence[list[float]]) -> list[Figure]:
    return [
        Figure(f"ms of a VNC round trip {when}, 99th percentile", _p99(trips[0])),
        Figure("The same, worst", max(trips[0])),
    ]


async def _reviews(testbed: _Testbed) -> list[Figure]:
    """Counts the access reviews behind `GET me`, for an ordinary person and for the teacher of one namespace."""
    bench, figures, made = testbed.bench, [], 1

    async def add_namespace(number: int) -> None:
        await bench.send("POST", "/api/v1/namespaces", {"metadata": {"name": f"class-{number}"}})
        body = bursts.session("pupil", state="Suspended", persistence={"enabled": False})
        await bench.send("POST", SESSIONS.replace("/default/", f"/class-{number}/"), body)

    async def reviews_for(user: str, oversees: bool) -> int:
        log = bench.cluster.audit_log()
        before = log.stat().st_size
        assert (
            json.loads(await testbed.get("me", await testbed.sign_ins.cookie(user)))["oversees"] is oversees
        )
        await asyncio.sleep(0.5)  # The API server logs a request after it has answered it.
        with log.open("rb") as lines:
            lines.seek(before)
            return sum(b'"resource":"subjectaccessreviews"' in line for line in lines)

    for count in (FEW_NAMESPACES, MANY_NAMESPACES):
        await for_each(range(made, count), add_namespace)
        _bind(bench, f"class-{count - 1}", "observer", "User", f"teacher-{count}@example.com")
        await _until_quiet(testbed.unloaded.pid)
        made, ordinary = count, await reviews_for(f"person-{count}@example.com", oversees=False)
        teacher = await reviews_for(f"teacher-{count}@example.com", oversees=True)
        figures.append(Figure(f"Reviews for GET me at {count} namespaces", ordinary, 3))
        figures.append(Figure("The same, for the teacher of one", teacher, 5))
    return figures


def _p99(values: Sequence[float]) -> float:
    return sorted(values)[int(0.99 * len(values))]


async def _until(condition: Callable[[], bool]) -> None:
    async with asyncio.timeout(180):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.05)


async def _until_quiet(pid: int) -> None:
    """Waits until the gateway has caught up with what was written, and the operator's writes in answer to that."""
    async with asyncio.timeout(180):
        while True:
            before = cpu_seconds(pid)
            await asyncio.sleep(2)
            if cpu_seconds(pid) - before < 0.2:
                return


async def main(sessions: int, portals: int, seconds: int) -> bool:
    async with new_bench() as bench:
        with operator_of(bench) as operator:
            await bursts.sessions(bench, sessions, operator.pid)
            figures = await measure(bench, sessions, portals, seconds)
    for figure in figures:
        show(*figure)
    return not missed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=10_000, help="default: %(default)s")
    parser.add_argument("--portals", type=int, default=5_000, help="default: %(default)s")
    parser.add_argument("--seconds", type=int, default=60, help="of steady changes; default: %(default)s")
    flags = parser.parse_args()
    if not (flags.sessions >= 200 and 2 <= flags.portals <= flags.sessions and flags.seconds >= 1):
        parser.error(
            "It takes at least 200 sessions, from 2 portals to one for each session, and at least a second."
        )
    sys.exit(0 if uvloop.run(main(flags.sessions, flags.portals, flags.seconds)) else 1)
