"""Tests here start operator processes of their own, in place of the suite's."""

import asyncio
import contextlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from vdi_operator.kube.client import Client
from vdi_operator.kube.login import Login
from vdi_testkit.clusters import Feature
from vdi_testkit.fakes.job_runner import InstantJobs
from vdi_testkit.kube import NotFound
from vdi_testkit.operators import COVERAGE_VARIABLE, write_kubeconfig
from vdi_testkit.proxy import FaultProxy
from vdi_testkit.vdi import install
from vdi_testkit.vdi.backups import unused_repository
from vdi_testkit.vdi.replica import ForkedReplica, Replica
from vdi_testkit.vdi.sessions import Desktops, clear_namespace
from vdi_testkit.waiting import eventually


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.needs(Feature.STAND_IN_KUBELET))


@pytest.fixture
def kubeconfig(installed, cluster, tmp_path):
    return write_kubeconfig(cluster, install.NAMESPACE, install.SERVICE_ACCOUNT, tmp_path / "kubeconfig")


@pytest.fixture
def no_operator(installed):
    installed.stop()


@pytest.fixture
def start_replica(no_operator, kubeconfig, artifacts, tmp_path):
    """Starts `vdi operator`. Pass `forked=False` to test what the interpreter does as it starts and exits."""
    artifacts.kinds.append("VDISession")
    with contextlib.ExitStack() as running:

        def start(*flags, kubeconfig=kubeconfig, forked=True):
            name = f"replica-{len(artifacts.logs)}"
            kind = ForkedReplica if forked and COVERAGE_VARIABLE not in os.environ else Replica
            replica = kind(kubeconfig, tmp_path / f"{name}.log", *flags)
            artifacts.logs[name] = replica.logs
            return running.enter_context(replica)

        yield start


@pytest.fixture
def desktops(installed, kube, minimal_desktop_image):
    yield Desktops(kube, minimal_desktop_image)
    clear_namespace(kube)


@pytest.fixture
def jobs(installed, kube, kubelet):
    """Backup Jobs succeed at once."""
    with unused_repository(kube), InstantJobs(kube, kubelet) as instant:
        yield instant


@pytest.fixture
def system(kube):
    """The administrator's client, in the system namespace."""
    return kube.within(install.NAMESPACE)


@pytest.fixture
def proxy(kubeconfig, tmp_path):
    with FaultProxy(kubeconfig, tmp_path / "proxied") as running:
        yield running


@pytest.fixture
def revive(system):
    """Kills a replica, if it still runs, and starts it again."""

    def revive(replica):
        replica.kill()
        with contextlib.suppress(NotFound):
            system.delete("Lease", "vdi-operator")  # Spares the wait for it to expire.
        replica.start()

    return revive


class LoopWithoutSignals(asyncio.SelectorEventLoop):
    """Only the main thread can handle signals, and the test runs there."""

    def add_signal_handler(self, *_):
        pass


@pytest.fixture
def run_manager(proxy):
    """Runs the manager that `build(client)` makes, behind the proxy, and returns it once its caches are filled."""
    stopping, managers = threading.Event(), []

    async def run(build, namespaces):
        client = Client(await Login.open(str(proxy.kubeconfig)))
        managers.append(build(client))
        running = asyncio.create_task(managers[0].run(namespaces, [], lambda: asyncio.sleep(0)))
        await asyncio.to_thread(stopping.wait)
        running.cancel()
        await client.close()
        with contextlib.suppress(asyncio.CancelledError):
            await running

    def run_in_loop(*arguments):
        with asyncio.Runner(loop_factory=LoopWithoutSignals) as runner:
            runner.run(run(*arguments))

    with ThreadPoolExecutor(1) as thread:
        runs = []

        def start(build, namespaces):
            runs.append(thread.submit(run_in_loop, build, namespaces))
            eventually(lambda: managers[0].synced.is_set(), what="the caches to be filled")
            return managers[0]

        yield start
        stopping.set()
        for ended in runs:
            ended.result()
