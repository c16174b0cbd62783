"""Measures the operator's time, CPU and memory at scale, and compares them with those of other controllers.

`make bench` runs every part, and exits 1 if a target is missed. Each controller gets a new control plane.
docs/performance.md has the method.
"""

import argparse
import asyncio
import platform
import sys
import sysconfig
import time
from collections import defaultdict
from dataclasses import astuple
from statistics import median

import activity
import bursts
import mass_changes
import neighbours
import portals
import uvloop
from bench_cluster import Bench, anonymous_mib, cpu_seconds, for_each, new_bench, peak_mib
from bursts import CORE, SESSIONS, Cost, seconds_to_pod, session
from options import EVERY_TEMPLATE_OPTION, operator_of
from report import missed, show

from vdi_testkit.audit import Audit
from vdi_testkit.namespaces import Namespaces
from vdi_testkit.vdi import install
from vdi_testkit.vdi.replica import Replica

SMALL, LARGE = 1_000, 10_000
UNRELATED_PODS, CYCLES = 5_000, 10_000
CYCLES_IN_A_BATCH = 250
POLICIES = "/apis/networking.k8s.io/v1/namespaces/default/networkpolicies"
FLAT_MIB = 10
IDLE_SECONDS = 60  # Long enough for each watch to be renewed three times.
ROUNDS = 3
ON_LARGE_CLUSTER = ["large", "portals", "people"]
PARTS = ["peers", *ON_LARGE_CLUSTER, "neighbours", "mass-changes", "leaks"]


def show_cost(name: str, cost: Cost) -> None:
    used = f"{cost.cpu_ms_each:6.1f} ms of CPU each {cost.mib:6.0f} MiB" if cost.mib else ""
    print(f"{name:<24}{cost.seconds:7.1f} s {used}", flush=True)


async def own_burst() -> tuple[Cost, float]:
    """The cost of a burst, and the seconds that a session in another namespace waited for its Pod meanwhile."""
    async with new_bench() as bench:
        other = Namespaces(bench.kube, "other").create()

        async def latecomer() -> float:
            await asyncio.sleep(8)
            return await seconds_to_pod(bench, other, "late")

        with operator_of(bench) as operator:
            return await asyncio.gather(bursts.sessions(bench, SMALL, operator.pid), latecomer())


async def small_bursts(with_peers: bool) -> Cost:
    """Measure bursts of 1,000.

    The controllers take turns, so that other load on the machine affects them equally.
    """
    peers = (bursts.stateful_sets, bursts.floor, bursts.tutorial) if with_peers else ()
    runs, waits = defaultdict[str, list[Cost]](list), []
    for _ in range(ROUNDS if with_peers else 1):
        cost, wait = await own_burst()
        runs["vdi-operator"].append(cost)
        waits.append(wait)
        for peer in peers:
            async with new_bench() as bench:
                runs[peer.__name__].append(await peer(bench, SMALL))
    for name, costs in runs.items():
        for cost in costs:
            show_cost(name, cost)
    medians = {
        name: Cost(*map(median, zip(*map(astuple, costs), strict=True))) for name, costs in runs.items()
    }
    ours = medians["vdi-operator"]
    show("Seconds to a Pod in another namespace", median(waits), 1)
    show("MiB at 1,000", ours.mib, 150)
    if with_peers:
        show(
            "CPU, to the StatefulSet controller's",
            ours.cpu_ms_each / medians["stateful_sets"].cpu_ms_each,
            1.25,
        )
        show("Wall time, to the floor's", ours.seconds / medians["floor"].seconds, 1.2)
    return ours


async def large_cluster(small: Cost, parts: set[str]) -> None:
    """One cluster serves all the parts that need 10,000 sessions. Each leaves it changed, so the order matters."""
    async with new_bench() as bench:
        with operator_of(bench) as operator:
            ours = await bursts.sessions(bench, LARGE, operator.pid)
            show_cost("vdi-operator at 10,000", ours)
            show("MiB at 10,000", ours.mib, 261)
            show("CPU for each, to that at 1,000", ours.cpu_ms_each / small.cpu_ms_each, 1.15)
            if "large" in parts:
                await idle_and_restart(bench, operator)
            if "portals" in parts:
                print("5,000 portals over 10,000 sessions")
                for figure in await portals.measure(bench):
                    show(*figure)
        if "people" in parts:
            with operator_of(bench, every_option=True) as operator:
                await mass_changes.settle(operator)
                edits = {
                    "A new image": {"image": "stand-in.invalid/new"},
                    "Every option": EVERY_TEMPLATE_OPTION,
                }
                for name, change in edits.items():
                    await mass_changes.template_edit(bench, operator, LARGE, change, name)
                print("2,000 people at work, over 10,000 sessions")
                activity.show_figures(await activity.people_at_work(bench, operator))


async def idle_and_restart(bench: Bench, operator: Replica) -> None:
    other = Namespaces(bench.kube, "other").create()
    await asyncio.sleep(5)
    before = cpu_seconds(operator.pid)
    await asyncio.sleep(IDLE_SECONDS)
    show("Percent of a core when idle", 100 * (cpu_seconds(operator.pid) - before) / IDLE_SECONDS, 0.5)

    operator.stop()
    audit, started = Audit(bench.cluster.audit_log(), install.USER), time.monotonic()
    await asyncio.to_thread(operator.start)
    await seconds_to_pod(bench, other, "first")
    show("Seconds from a restart to a new session's Pod", time.monotonic() - started, 15)
    while operator.metric("vdi_reconciles_total") < LARGE or not operator.is_idle():  # noqa: ASYNC110
        await asyncio.sleep(1)
    show("Seconds until it has reconciled every session", time.monotonic() - started)
    show("Writes after that restart", len(audit.writes("default")), 0)
    show("MiB after that restart", peak_mib(operator.pid), 261)


async def leaks() -> None:
    async with new_bench() as bench:
        bursts.create_template(bench)
        with operator_of(bench) as operator:
            running: dict[str, asyncio.Event] = {}

            async def follow() -> None:
                async for _, obj in bench.watch(SESSIONS):
                    if bursts.is_running(obj) and (event := running.pop(obj["metadata"]["name"], None)):
                        event.set()

            async def cycle(number: int) -> None:
                name = f"c{number}"
                event = running[name] = asyncio.Event()
                await bench.send("POST", SESSIONS, session(name, persistence={"enabled": False}))
                await event.wait()
                await bench.send("DELETE", f"{SESSIONS}/{name}", {})

            async def cycles(first: int, end: int) -> None:
                """The garbage collector falls behind, and children that still exist would count as a leak."""
                for start in range(first, end, CYCLES_IN_A_BATCH):
                    await for_each(range(start, start + CYCLES_IN_A_BATCH), cycle)
                    while (await bench.send("GET", f"{POLICIES}?limit=1"))["items"]:  # noqa: ASYNC110
                        await asyncio.sleep(0.1)

            following = asyncio.create_task(follow())
            await cycles(0, CYCLES // 10)
            before = anonymous_mib(operator.pid)
            await cycles(CYCLES // 10, CYCLES)
            show("MiB gained from cycle 1,000 to 10,000", anonymous_mib(operator.pid) - before, FLAT_MIB)
            following.cancel()

            before, spec = anonymous_mib(operator.pid), {"containers": [{"name": "main", "image": "any"}]}
            pods = ({"metadata": {"name": f"p{number}"}, "spec": spec} for number in range(UNRELATED_PODS))
            await for_each(pods, lambda pod: bench.send("POST", f"{CORE}/pods", pod))
            show("MiB gained under 5,000 unrelated Pods", anonymous_mib(operator.pid) - before, FLAT_MIB)


async def main(parts: set[str]) -> None:
    optimized = "--enable-optimizations" in sysconfig.get_config_var("CONFIG_ARGS")
    print(
        f"Python {platform.python_version()}, {'with' if optimized else 'WITHOUT'} profile-guided optimization"
    )
    if {"burst", "peers", *ON_LARGE_CLUSTER} & parts:
        small = await small_bursts(with_peers="peers" in parts)
        if parts.intersection(ON_LARGE_CLUSTER):
            await large_cluster(small, parts)
    if "neighbours" in parts:
        await neighbours.run()
    if "mass-changes" in parts:
        await mass_changes.idle_deadlines()
        await mass_changes.largest_template()
    if "leaks" in parts:
        await leaks()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=["burst", *PARTS])
    uvloop.run(main(set(parser.parse_args().only or PARTS)))
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)
