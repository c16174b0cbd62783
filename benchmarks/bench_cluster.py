"""A control plane on which little runs except the controller being measured, and a fast client for it."""

import asyncio
import contextlib
import json
import os
import ssl
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from pathlib import Path
from typing import TypeVar

import aiohttp
from kubernetes.client import Configuration
from kubernetes.config import load_kube_config

from vdi_testkit.clusters.envtest import EnvtestCluster
from vdi_testkit.fakes.pod_status import now
from vdi_testkit.kube import Kube, Object
from vdi_testkit.operators import write_kubeconfig
from vdi_testkit.vdi import install

T = TypeVar("T")

WORKERS = 16
MERGE = "application/merge-patch+json"


class QuietCluster(EnvtestCluster):
    controllers = "serviceaccount-controller,garbage-collector-controller"


class Bench:
    def __init__(self, cluster: QuietCluster, folder: Path, http: aiohttp.ClientSession) -> None:
        self.cluster, self.folder, self.http = cluster, folder, http
        self.kube = Kube(cluster.kubeconfig)
        self.account = folder / "account"

    @contextlib.asynccontextmanager
    async def as_operator(self) -> AsyncIterator["Bench"]:
        """A client with the operator's token.

        A token costs the API server more than an administrator's certificate, in RBAC, flow control and
        auditing. A fair comparison with the operator must pay that cost too.
        """
        async with _connect(self.account) as http:
            yield Bench(self.cluster, self.folder, http)

    async def send(self, method: str, path: str, body: object = None, **headers: str) -> Object:
        headers = {"Content-Type": MERGE if method == "PATCH" else "application/json"} | headers
        async with self.http.request(method, path, data=json.dumps(body), headers=headers) as answer:
            if not answer.ok:
                raise LookupError(f"{method} {path}: {await answer.text()}")
            reply: Object = await answer.json()
            return reply

    async def watch(self, path: str) -> AsyncIterator[tuple[str, Object]]:
        """Yield watch events. The API server drops a watch that falls behind, so this resumes where it ended."""
        version = ""
        while True:
            async with self.http.get(path, params={"watch": "1", "resourceVersion": version}) as answer:
                async for line in answer.content:
                    event = json.loads(line)
                    version = event["object"]["metadata"].get("resourceVersion", "")
                    if event["type"] != "ERROR":
                        yield event["type"], event["object"]

    async def play_kubelet(self) -> None:
        """Mark each new Pod as ready, with a single write."""

        async def start(metadata: Object) -> None:
            status = {
                "phase": "Running",
                "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": now()}],
            }
            path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}/status"
            with contextlib.suppress(LookupError):
                await self.send("PATCH", path, {"status": status})

        async with asyncio.TaskGroup() as starts:
            async for kind, pod in self.watch("/api/v1/pods"):
                if (
                    kind == "ADDED"
                    and pod["metadata"].get("ownerReferences")
                    and pod["status"]["phase"] == "Pending"
                ):
                    starts.create_task(start(pod["metadata"]))


def _connect(kubeconfig: Path) -> aiohttp.ClientSession:
    config = Configuration()
    load_kube_config(str(kubeconfig), client_configuration=config, persist_config=False)
    tls = ssl.create_default_context(cafile=config.ssl_ca_cert)
    if config.cert_file:
        tls.load_cert_chain(config.cert_file, config.key_file)
    return aiohttp.ClientSession(
        config.host,
        connector=aiohttp.TCPConnector(ssl=tls, limit=64),
        timeout=aiohttp.ClientTimeout(),
        read_bufsize=2**21,  # A watch's line has to fit, and an object can have over 1 MB.
        headers=None if config.cert_file else {"Authorization": config.api_key["BearerToken"]},
    )


@contextlib.asynccontextmanager
async def new_bench() -> AsyncIterator[Bench]:
    with QuietCluster() as cluster, tempfile.TemporaryDirectory() as folder:
        install.install(cluster, Path(folder))
        write_kubeconfig(cluster, install.NAMESPACE, install.SERVICE_ACCOUNT, Path(folder, "account"))
        async with _connect(cluster.kubeconfig) as http:
            bench = Bench(cluster, Path(folder), http)
            kubelet = asyncio.create_task(bench.play_kubelet())
            try:
                yield bench
            finally:
                kubelet.cancel()
                await asyncio.wait([kubelet])


async def for_each(items: Iterable[T], act: Callable[[T], Awaitable[object]]) -> None:
    remaining = iter(items)

    async def work() -> None:
        for item in remaining:
            await act(item)

    await asyncio.gather(*(work() for _ in range(WORKERS)))


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def anonymous_mib(pid: int) -> float:
    """Leaves out mapped files. The kernel may drop their pages at any time, which would hide a leak."""
    return int(Path(f"/proc/{pid}/status").read_text().partition("RssAnon:")[2].split()[0]) / 1024


def peak_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
