"""Measures what touches many sessions at once: an edit of their template, and their idle deadlines."""

import asyncio
import time
from datetime import UTC, datetime
from statistics import median

import bursts
from bench_cluster import Bench, cpu_seconds, for_each, new_bench, peak_mib
from bursts import SESSIONS, create_template, seconds_to_pod
from options import EVERY_TEMPLATE_OPTION, operator_of
from report import show

from vdi_testkit.kube import Object
from vdi_testkit.namespaces import Namespaces
from vdi_testkit.vdi.replica import Replica

IDLING, IDLE_SECONDS, LARGE_PODS = 2_000, 90, 200


async def settle(operator: Replica) -> None:
    """Returns once the operator has reconciled nothing for 3 s."""
    before = -1.0
    while before != (before := await asyncio.to_thread(operator.metric, "vdi_reconciles_total")):  # noqa: ASYNC110
        await asyncio.sleep(3)


async def template_edit(bench: Bench, operator: Replica, count: int, change: Object, name: str) -> None:
    """Edits the template of `count` running sessions, and starts another in their namespace meanwhile."""
    cpu, calls = cpu_seconds(operator.pid), operator.metric("vdi_api_requests_total")
    started = time.monotonic()
    bench.kube.patch("VDITemplate", "bench", {"spec": change})
    await asyncio.sleep(2)
    wait = await seconds_to_pod(bench, "default", f"during-{int(started)}")
    await settle(operator)
    print(f"{name}, under {count:,} sessions")
    show("Seconds until all have been reconciled", time.monotonic() - started - 3)
    show("CPU for each, ms", 1000 * (cpu_seconds(operator.pid) - cpu) / count)
    show("API calls for each", (operator.metric("vdi_api_requests_total") - calls) / count)
    show("Seconds to a new session's Pod in that namespace meanwhile", wait, 1)
    show("MiB", peak_mib(operator.pid))


async def idle_deadlines() -> None:
    """Gives 2,000 desktops idle deadlines that are spread evenly over one minute."""
    lifecycle = EVERY_TEMPLATE_OPTION["lifecycle"] | {"warningPeriod": "10s"}
    async with new_bench() as bench:
        with operator_of(bench, every_option=True) as operator:
            # No node is here to take a checkpoint, and a desktop that can hibernate would wait for one.
            options = EVERY_TEMPLATE_OPTION | {"lifecycle": lifecycle, "hibernation": {"enabled": False}}
            await bursts.sessions(bench, IDLING, operator.pid, **options)
            first = int(time.time()) + IDLE_SECONDS
            due = {f"s{number}": first + 60 * number // IDLING for number in range(IDLING)}
            await for_each(due, lambda name: _keep_awake(bench, name, due[name]))
            bench.kube.patch("VDITemplate", "bench", {"spec": {"lifecycle": {"idleTimeout": "20s"}}})
            await asyncio.sleep(first - 12 - time.time())

            cpu, delays = cpu_seconds(operator.pid), []
            async for kind, pod in bench.watch("/api/v1/pods"):
                if kind == "DELETED":
                    delays.append(time.time() - due[pod["metadata"]["labels"]["vdi-operator.dev/session"]])
                    if len(delays) == IDLING:
                        break
            await settle(operator)
            print("2,000 idle deadlines in one minute")
            show("Seconds from a deadline until the Pod is deleted, median", median(delays))
            show("The same, at worst", max(delays))
            show("Desktops that were stopped early", sum(delay < 0 for delay in delays), 0)
            show("CPU for each, ms", 1000 * (cpu_seconds(operator.pid) - cpu) / IDLING)


async def _keep_awake(bench: Bench, name: str, until: int) -> None:
    spec = {"keepAwakeUntil": datetime.fromtimestamp(until, UTC).isoformat()}
    await bench.send("PATCH", f"{SESSIONS}/{name}", {"spec": spec})


def _largest_template(namespaces: list[str]) -> Object:
    """Every list and map is as long as it may be, and the whole is near the 1.5 MiB that etcd stores."""
    peers = [{"ipBlock": {"cidr": f"192.0.2.{number}/32"}} for number in range(256)]
    ports = [{"port": number + 1} for number in range(64)]
    metadata = {
        "labels": {f"label-{number}": "x" * 63 for number in range(64)},
        "annotations": {f"note-{number}": "x" * 3_500 for number in range(64)},
    }
    return EVERY_TEMPLATE_OPTION | {
        "namespaces": [*(f"team-{number}" for number in range(1024 - len(namespaces))), *namespaces],
        "env": [
            {"name": f"V{number}", "value": "x" * (32_768 if number < 4 else 500)} for number in range(128)
        ],
        "network": {"egress": [{"to": peers, "ports": ports}] * 64},
        "podTemplate": {"metadata": metadata},
    }


async def largest_template() -> None:
    async with new_bench() as bench:
        other = Namespaces(bench.kube, "other").create()
        create_template(bench, "small")

        async def latecomer() -> float:
            await asyncio.sleep(8)
            return await seconds_to_pod(bench, other, "late", template="small")

        with operator_of(bench, every_option=True) as operator:
            burst = bursts.sessions(bench, LARGE_PODS, operator.pid, **_largest_template(["default"]))
            cost, wait = await asyncio.gather(burst, latecomer())
            print("200 sessions of a template that is at every maximum")
            show("Seconds", cost.seconds)
            show("CPU for each, ms", cost.cpu_ms_each)
            show("Seconds to a Pod in another namespace", wait)
            await settle(operator)
            await template_edit(bench, operator, LARGE_PODS, {"image": "stand-in.invalid/new"}, "A new image")
