"""Measures what people at work cost the gateway and the operator, and whether anyone's desktop stops under them.

`scale.py` calls `people_at_work` on its cluster of 10,000. Run `python benchmarks/activity.py` for a smaller one. It
boots envtest, and exits 1 if a desktop is wrongly stopped, wrongly left running or wrongly listed, or a share fails.

The people's desktops have the agent, `busyCpu` and an idle timeout. That timeout is as short as the run, so that lost
reports would warn or stop a desktop within it. Reports and readings come at a fixed number to each timeout, so at the
default of 3 minutes, they are ten times as frequent as with one of 30 minutes.
"""

import argparse
import asyncio
import contextlib
import json
import resource
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass, fields

import aiohttp
import bursts
import uvloop
from activity_crowd import POD_ADDRESS, Viewer, desktops, sign_in
from bench_cluster import Bench, cpu_seconds, for_each, new_bench, peak_mib
from bursts import CORE, SESSIONS
from options import operator_of
from report import show

from vdi_operator.api.names import ACTIVITY_ANNOTATION, CONNECTION_ANNOTATION, TEMPLATE_LABEL, child_name
from vdi_operator.api.template import TemplateSpec
from vdi_testkit.clusters.local import free_ports
from vdi_testkit.vdi import install
from vdi_testkit.vdi.gateway import NAME, Gateway, local_gateway
from vdi_testkit.vdi.replica import Replica

SHARES = 30
IDLERS = 10
"""These people are connected and do not type. Their desktops must stop, or else idle stops were merely held."""

_AT_WORK, _AWAY = "bench-at-work", "bench-away"
_SPEC = {"image": bursts.TEMPLATE.image, "agent": {"enabled": True}}
_CONNECTION = TemplateSpec.model_validate(_SPEC).connection.model_dump_json(exclude_none=True)
_GATEWAY_USER = f"system:serviceaccount:{install.NAMESPACE}:{NAME}"


@dataclass(frozen=True)
class Figures:
    arrival_seconds: float
    gateway_calls_a_minute: float
    """Writes and access reviews, from the audit log. Its reads are a few a minute, whatever the load."""
    operator_calls_a_minute: float
    """Writes, likewise."""
    gateway_cores: float
    gateway_mib: float
    operator_cores: float
    wrongly_stopped: int
    wrongly_warned: int
    wrongly_listed: int
    """Desktops on which the gateway lists anyone but the one person who is connected."""
    idlers_left_running: int
    shares_failed: int
    """Of `SHARES` at once, half of them through each of two replicas."""
    shares_seconds: float

    @property
    def faults(self) -> int:
        wrong = self.wrongly_stopped + self.wrongly_warned + self.wrongly_listed
        return wrong + self.idlers_left_running + self.shares_failed


async def people_at_work(
    bench: Bench, operator: Replica, people: int = 2_000, seconds: int = 180, others: int = 0
) -> Figures:
    """Needs the running sessions s0, s1 and so on, of the template `bench`, and no gateway.

    `others` more desktops, to which nobody connects, get the same options with a timeout of 2 hours. That takes five
    writes for each, before the run begins. It edits all these sessions, and leaves `IDLERS` stopped, so run it last.
    """
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    names = [f"s{number}" for number in range(people + IDLERS)]
    typists, idlers = names[:people], names[people:]
    async with contextlib.AsyncExitStack() as stack:
        await stack.enter_async_context(desktops(TemplateSpec.model_validate(_SPEC)))
        await _set_up(bench, operator, seconds, [f"s{len(names) + number}" for number in range(others)])
        gateway = await stack.enter_async_context(_replica(bench, "first"))
        cookies = await sign_in(bench.cluster.kubeconfig, [_user(name) for name in names])
        http = await stack.enter_async_context(_browser(gateway))
        viewers = {name: Viewer(http, _url(gateway, name), cookies[_user(name)]) for name in names}
        tabs: list[asyncio.Task[None]] = []
        stack.callback(lambda: [tab.cancel() for tab in tabs])

        async def arrive(name: str) -> None:
            await _move(bench, name, _AT_WORK)
            await viewers[name].open()
            tabs.append(asyncio.create_task(viewers[name].run(types=name not in idlers)))

        began = time.monotonic()
        await for_each(idlers + typists, arrive)
        arrival_seconds = time.monotonic() - began

        # The first half has the arrivals. The second shows the steady state.
        await asyncio.sleep(seconds / 2 - arrival_seconds)
        audit_offset, pids = bench.cluster.audit_log().stat().st_size, (gateway.pid, operator.pid)
        before = [cpu_seconds(pid) for pid in pids]
        await asyncio.sleep(seconds / 2)
        cores = [(cpu_seconds(pid) - used) / (seconds / 2) for pid, used in zip(pids, before, strict=True)]
        calls = _calls_since(bench, audit_offset)
        mib, typing = peak_mib(gateway.pid), [(name, viewers[name]) for name in typists]
        wrongly_listed = sum(viewer.connected != [_user(name)] for name, viewer in typing)
        idlers_left_running = await _left_running(bench, idlers, seconds / 2)

        second = await stack.enter_async_context(_replica(bench, "second"))
        began = time.monotonic()
        shares_failed = await _failed_shares(bench, [gateway, second], names[0], cookies[_user(names[0])])
        return Figures(
            arrival_seconds=arrival_seconds,
            gateway_calls_a_minute=calls[_GATEWAY_USER] * 120 / seconds,
            operator_calls_a_minute=calls[install.USER] * 120 / seconds,
            gateway_cores=cores[0],
            gateway_mib=mib,
            operator_cores=cores[1],
            wrongly_stopped=sum(not viewer.is_open for _, viewer in typing),
            wrongly_warned=sum(viewer.was_warned for _, viewer in typing),
            wrongly_listed=wrongly_listed,
            idlers_left_running=idlers_left_running,
            shares_failed=shares_failed,
            shares_seconds=time.monotonic() - began,
        )


def _user(name: str) -> str:
    return f"{name}@example.com"


def _url(gateway: Gateway, name: str) -> str:
    return f"{gateway.url}/api/v1/sessions/default/{name}"


def _browser(gateway: Gateway) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        headers={"Origin": gateway.url},
        timeout=aiohttp.ClientTimeout(),
    )


@contextlib.asynccontextmanager
async def _replica(bench: Bench, name: str) -> AsyncIterator[Gateway]:
    """Starts and stops it in a thread, because this loop must go on typing and playing the desktops."""
    folder = bench.folder / f"{name}-gateway"
    folder.mkdir(exist_ok=True)
    url = f"http://localhost:{free_ports(1)[0]}"
    gateway = local_gateway(bench.cluster, folder, url, "--session-namespace=default")
    await asyncio.to_thread(gateway.server.start)
    try:
        yield gateway
    finally:
        await asyncio.to_thread(gateway.server.stop)


async def _set_up(bench: Bench, operator: Replica, seconds: int, others: list[str]) -> None:
    binding = {"apiGroup": "rbac.authorization.k8s.io"}
    bench.kube.within("default").create(
        "RoleBinding",
        _AT_WORK,
        roleRef=binding | {"kind": "ClusterRole", "name": f"{install.RELEASE}-user"},
        subjects=[binding | {"kind": "User", "name": _user("s0")}],
    )
    for template, timeout in ((_AT_WORK, seconds), (_AWAY, 2 * 3600)):
        lifecycle = {"idleTimeout": f"{timeout}s", "warningPeriod": f"{timeout // 2}s", "busyCpu": "500m"}
        bench.kube.create("VDITemplate", template, spec=_SPEC | {"lifecycle": lifecycle})
    await for_each(others, lambda name: _move(bench, name, _AWAY))
    while not await asyncio.to_thread(operator.is_idle):  # noqa: ASYNC110
        await asyncio.sleep(1)


async def _move(bench: Bench, name: str, template: str) -> None:
    """Makes a desktop look as if it had just started from this template, with far fewer writes than a restart."""
    path, pod = f"{SESSIONS}/{name}", child_name(name, _user(name))
    used = {"annotations": {ACTIVITY_ANNOTATION: template}}
    session = await bench.send("PATCH", path, {"metadata": used, "spec": {"template": template}})
    while session["status"]["observedGeneration"] < session["metadata"]["generation"]:
        await asyncio.sleep(0.1)
        session = await bench.send("GET", path)
    metadata = {"annotations": {CONNECTION_ANNOTATION: _CONNECTION}, "labels": {TEMPLATE_LABEL: template}}
    status = {"podIP": POD_ADDRESS, "podIPs": [{"ip": POD_ADDRESS}]}
    await bench.send("PATCH", f"{CORE}/pods/{pod}/status", {"metadata": metadata, "status": status})


def _calls_since(bench: Bench, offset: int) -> Counter[str]:
    with bench.cluster.audit_log().open("rb") as log:
        log.seek(offset - 1)
        log.readline()  # The offset may be inside a line.
        return Counter(json.loads(line)["user"]["username"] for line in log if line.endswith(b"\n"))


async def _left_running(bench: Bench, names: list[str], within_seconds: float) -> int:
    end = time.monotonic() + within_seconds
    while True:
        found = [await bench.send("GET", f"{SESSIONS}/{name}") for name in names]
        running = sum(session["status"].get("reason") != "Idle" for session in found)
        if not running or time.monotonic() > end:
            return running
        await asyncio.sleep(1)


async def _failed_shares(bench: Bench, replicas: list[Gateway], name: str, cookie: str) -> int:
    async def share(number: int) -> str | None:
        gateway, guest = replicas[number % len(replicas)], f"guest-{number}@example.com"
        async with (
            _browser(gateway) as http,
            http.post(
                f"{_url(gateway, name)}/shares", json={"user": guest}, headers={"Cookie": cookie}
            ) as answer,
        ):
            return guest if answer.ok else None

    accepted = await asyncio.gather(*map(share, range(SHARES)))
    stored = (await bench.send("GET", f"{SESSIONS}/{name}"))["spec"].get("sharedWith", [])
    return SHARES - len({share.get("user") for share in stored}.intersection(accepted))


def show_figures(figures: Figures) -> None:
    for field in fields(figures):
        show(field.name.replace("_", " ").capitalize(), getattr(figures, field.name))
    show("Faults in all", figures.faults, 0)


async def main(sessions: int, people: int, seconds: int) -> int:
    async with new_bench() as bench:
        with operator_of(bench) as operator:
            await bursts.sessions(bench, sessions, operator.pid)
            print(f"{people} people at work, over {sessions} sessions:", flush=True)
            show_figures(
                figures := await people_at_work(bench, operator, people, seconds, sessions - people - IDLERS)
            )
    return 1 if figures.faults else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=500, help="default: %(default)s")
    parser.add_argument("--people", type=int, default=200, help="default: %(default)s")
    parser.add_argument("--seconds", type=int, default=180, help="The idle timeout. Default: %(default)s")
    flags = parser.parse_args()
    if not 1 <= flags.people <= flags.sessions - IDLERS:
        parser.error(
            f"--people must be at least 1, and leave {IDLERS} of the sessions for those who do not type"
        )
    if flags.seconds < 20:
        parser.error("--seconds must be at least 20")
    sys.exit(uvloop.run(main(flags.sessions, flags.people, flags.seconds)))
