"""Measures what a namespace in trouble costs the operator and the other namespaces. Every option is on."""

import asyncio
import time
from statistics import median

from bench_cluster import Bench, for_each, new_bench, peak_mib
from bursts import SESSIONS, create_template, is_running, seconds_to_pod, session, until_all
from options import EVERY_TEMPLATE_OPTION, operator_of
from report import show

from vdi_testkit.clusters.local import free_ports
from vdi_testkit.fakes.webhook import mute_webhook
from vdi_testkit.kube import Object
from vdi_testkit.namespaces import Namespaces
from vdi_testkit.operators import OperatorProcess
from vdi_testkit.vdi.gateway import local_gateway

BEHIND_WEBHOOK, BLOCKED, ANNOTATED, ANNOTATIONS = 40, 500, 120, 10_400


async def _create(bench: Bench, count: int, **metadata: object) -> None:
    bodies = (session(f"s{number}") for number in range(count))
    await for_each(
        bodies, lambda body: bench.send("POST", SESSIONS, body | {"metadata": body["metadata"] | metadata})
    )


async def hanging_webhook() -> None:
    async with new_bench() as bench:
        other = Namespaces(bench.kube, "other").create()
        create_template(bench, **EVERY_TEMPLATE_OPTION)

        async def starts(prefix: str) -> list[float]:
            waits = []
            for number in range(10):
                await asyncio.sleep(2)
                waits.append(await seconds_to_pod(bench, other, f"{prefix}{number}"))
            return waits

        with operator_of(bench, every_option=True):
            alone = median(await starts("alone"))
            with mute_webhook(bench.kube.within("default"), seconds=10):
                await asyncio.sleep(2)
                await _create(bench, BEHIND_WEBHOOK)
                worst = max(await starts("beside"))
        show("Seconds to a Pod, with no trouble", alone)
        show("Seconds more beside a hanging webhook, at worst", worst - alone, 1)


async def full_quota() -> None:
    async with new_bench() as bench:
        create_template(bench, **EVERY_TEMPLATE_OPTION)
        kube = bench.kube.within("default")

        def set_quota(pods: int) -> None:
            """No quota controller runs here, so this writes the status that it would."""
            kube.patch("ResourceQuota", "full", {"spec": {"hard": {"pods": str(pods)}}})
            status = {"hard": {"pods": str(pods)}, "used": {"pods": "0"}}
            kube.patch("ResourceQuota", "full", {"status": status}, "status")

        def is_blocked(obj: Object) -> bool:
            return bool(obj["status"].get("reason") == "QuotaExceeded")

        kube.create("ResourceQuota", "full", spec={})
        set_quota(0)
        with operator_of(bench, every_option=True) as operator:
            await asyncio.gather(_create(bench, BLOCKED), until_all(bench, SESSIONS, BLOCKED, is_blocked))
            await asyncio.sleep(10)
            before = operator.metric("vdi_api_requests_total")
            await asyncio.sleep(60)
            calls = operator.metric("vdi_api_requests_total") - before
            show("API calls a minute, with 500 sessions over quota", calls, 500)

            set_quota(BLOCKED)
            started = time.monotonic()
            await until_all(bench, "/api/v1/pods", BLOCKED, bool)
            show("Seconds from there being room until all have Pods", time.monotonic() - started, 10)
            await until_all(bench, SESSIONS, BLOCKED, is_running)
            show("Seconds until all are Running", time.monotonic() - started)


async def large_metadata() -> None:
    """The servers start after the sessions exist, because a list is what takes the most memory."""
    async with new_bench() as bench:
        create_template(bench, **EVERY_TEMPLATE_OPTION)
        annotations = {f"vdi-operator.dev/{number}": "x" for number in range(ANNOTATIONS)}
        await _create(bench, ANNOTATED, annotations=annotations)
        gateway = local_gateway(bench.cluster, bench.folder, f"http://localhost:{free_ports(1)[0]}")
        bench.kube.create("Namespace", gateway.namespace)
        operator = operator_of(bench, every_option=True)
        assert isinstance(gateway.server, OperatorProcess)
        gateway.server.start_seconds = operator.start_seconds = 300
        started = time.monotonic()
        # The gateway goes first, because the operator's writes to these sessions then keep the API server busy.
        with gateway.server:
            print("120 sessions with 10,400 annotations each")
            show("Seconds for the gateway to start", time.monotonic() - started)
            with operator:
                while operator.metric("vdi_sessions", phase="Running") < ANNOTATED:  # noqa: ASYNC110
                    await asyncio.sleep(1)
                show("Operator's MiB with those", peak_mib(operator.pid), 261)
                show("Gateway's MiB with those", peak_mib(gateway.pid), 400)


async def run() -> None:
    await hanging_webhook()
    await full_quota()
    await large_metadata()
