"""Measures what a burst of new desktops costs, for the operator and for the controllers it is compared with."""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from bench_cluster import Bench, cpu_seconds, for_each, peak_mib

from vdi_operator.api.names import child_name
from vdi_operator.api.session import Session, read_session
from vdi_operator.api.template import TemplateSpec
from vdi_operator.workload.child import child_metadata
from vdi_operator.workload.network_policy import build_policy_spec
from vdi_operator.workload.password import KeyRing
from vdi_operator.workload.pod import build_pod
from vdi_operator.workload.pvc import build_pvc
from vdi_operator.workload.secret import build_secret
from vdi_operator.workload.service import build_service
from vdi_testkit.binaries import kubernetes_program
from vdi_testkit.fakes.pod_status import now
from vdi_testkit.kube import Object, name_of
from vdi_testkit.operators import OperatorProcess
from vdi_testkit.vdi import install

TEMPLATE = TemplateSpec(image="stand-in.invalid/desktop")
CORE = "/api/v1/namespaces/default"
SESSIONS = "/apis/vdi-operator.dev/v1alpha1/namespaces/default/vdisessions"
STATEFUL_SETS = "/apis/apps/v1/namespaces/default/statefulsets"


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_ms_each: float = 0
    mib: float = 0


def session(name: str, **spec: object) -> Object:
    spec = {"user": f"{name}@example.com", "template": "bench"} | spec
    return {
        "apiVersion": "vdi-operator.dev/v1alpha1",
        "kind": "VDISession",
        "metadata": {"name": name},
        "spec": spec,
    }


def is_running(obj: Object) -> bool:
    return bool(obj["status"].get("phase") == "Running" or obj["status"].get("readyReplicas"))


async def burst(
    bench: Bench, path: str, count: int, create: Callable[[str], Awaitable[object]], pid: int | None
) -> Cost:
    await asyncio.sleep(2)  # Let the controller finish starting.
    before, started = cpu_seconds(pid) if pid else 0, time.monotonic()
    names = (f"s{number}" for number in range(count))
    await asyncio.gather(until_all(bench, path, count, is_running), for_each(names, create))
    seconds = time.monotonic() - started
    return Cost(seconds, 1000 * (cpu_seconds(pid) - before) / count, peak_mib(pid)) if pid else Cost(seconds)


def create_template(bench: Bench, name: str = "bench", **spec: object) -> None:
    bench.kube.create("VDITemplate", name, spec={"image": TEMPLATE.image, **spec})


def sessions_in(namespace: str) -> str:
    return SESSIONS.replace("/default/", f"/{namespace}/")


async def seconds_to_pod(bench: Bench, namespace: str, name: str, **spec: object) -> float:
    started = time.monotonic()
    await bench.send("POST", sessions_in(namespace), session(name, **spec))
    # Without the selector, the watch would first send every Pod that the namespace has.
    selector = f"metadata.name={child_name(name, session(name)['spec']['user'])}"
    async for _ in bench.watch(f"/api/v1/namespaces/{namespace}/pods?fieldSelector={selector}"):
        break
    return time.monotonic() - started


async def until_all(bench: Bench, path: str, count: int, is_done: Callable[[Object], object]) -> None:
    """Returns once that many objects have been seen in the wanted state."""
    done = set()
    async for _, obj in bench.watch(path):
        if is_done(obj):
            done.add(name_of(obj))
            if len(done) == count:
                return


async def sessions(bench: Bench, count: int, pid: int, **template: object) -> Cost:
    create_template(bench, "bench", **template)
    return await burst(bench, SESSIONS, count, lambda name: bench.send("POST", SESSIONS, session(name)), pid)


async def tutorial(bench: Bench, count: int) -> Cost:
    script = Path(__file__).with_name("tutorial_operator.py")
    command = [sys.executable, "-m", "kopf", "run", "--standalone", "--all-namespaces", str(script)]
    with OperatorProcess(command, bench.cluster.kubeconfig, bench.folder / "log", "has finished") as peer:
        return await sessions(bench, count, peer.pid)


async def stateful_sets(bench: Bench, count: int) -> Cost:
    """The same burst as StatefulSets, each with one replica of the operator's Pod and a PVC."""
    sample = _stored(session("sample"), uid="0")
    pod = build_pod(sample, TEMPLATE)["spec"] | {"restartPolicy": "Always"}
    pod["volumes"] = pod["volumes"][1:]
    claim = {"metadata": {"name": "home"}, "spec": build_pvc(sample, TEMPLATE)["spec"]}

    def create(name: str) -> Awaitable[object]:
        labels = {"desktop": name}
        template = {"metadata": {"labels": labels}, "spec": pod}
        spec = {"selector": {"matchLabels": labels}, "template": template, "volumeClaimTemplates": [claim]}
        return bench.send("POST", STATEFUL_SETS, {"metadata": {"name": name}, "spec": spec})

    command = [
        str(kubernetes_program("kube-controller-manager")),
        f"--kubeconfig={bench.cluster.kubeconfig}",
        "--controllers=statefulset-controller",
        "--kube-api-qps=1000",
        "--kube-api-burst=2000",
        "--leader-elect=false",
        "--secure-port=0",
    ]
    with OperatorProcess(
        command, bench.cluster.kubeconfig, bench.folder / "log", "Caches are synced"
    ) as peer:
        return await burst(bench, STATEFUL_SETS, count, create, peer.pid)


async def floor(bench: Bench, count: int) -> Cost:
    """The lower bound: a client that makes the seven writes that a session needs, but watches and decides nothing."""
    keys = KeyRing.of({"current": b"k" * 32})

    async def create(name: str) -> None:
        made = _stored(await bench.send("POST", SESSIONS, session(name)))
        policy = {
            "metadata": child_metadata(made),
            "spec": build_policy_spec(made, ["display"], TEMPLATE, install.NAMESPACE)[0],
        }
        await operator.send("POST", f"{CORE}/persistentvolumeclaims", build_pvc(made, TEMPLATE))
        await operator.send("POST", f"{CORE}/services", build_service(made, {"display": 5901}))
        await operator.send("POST", f"{CORE}/secrets", build_secret(made, keys, keys.current or "", None))
        await operator.send("POST", "/apis/networking.k8s.io/v1/namespaces/default/networkpolicies", policy)
        await operator.send("POST", f"{CORE}/pods", build_pod(made, TEMPLATE))
        note = {"reason": "Running", "message": "The desktop is ready."}
        ready = {
            "type": "Ready",
            "status": "True",
            "observedGeneration": 1,
            "lastTransitionTime": now(),
            **note,
        }
        status = {"phase": "Running", "conditions": [ready], **note}
        await operator.send("PATCH", f"{SESSIONS}/{name}/status", {"status": status})
        about = {"kind": "VDISession", "namespace": "default", "name": name}
        event = {"metadata": {"generateName": name}, "involvedObject": about, **note}
        await operator.send("POST", f"{CORE}/events", event)

    async with bench.as_operator() as operator:
        return await burst(bench, SESSIONS, count, create, None)


def _stored(body: Object, **metadata: str) -> Session:
    defaults = {"namespace": "default", "resourceVersion": "1", "creationTimestamp": now()}
    found = read_session(body | {"metadata": defaults | body["metadata"] | metadata})
    assert isinstance(found, Session)
    return found
