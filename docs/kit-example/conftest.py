import sys

import pytest

from vdi_testkit.kubectl import Kubectl
from vdi_testkit.operators import OperatorProcess, write_kubeconfig
from vdi_testkit.proxy import FaultProxy

pytest_plugins = ["vdi_testkit.plugin"]


@pytest.fixture(scope="session")
def proxy(cluster, tmp_path_factory):
    kubectl, folder = Kubectl(cluster), tmp_path_factory.mktemp("proxy")
    kubectl("apply", "--filename=deploy.yaml")
    kubectl("wait", "crd/greetings.example.com", "--for=condition=Established")
    cluster.discover_new_kinds()
    with FaultProxy(
        write_kubeconfig(cluster, "default", "greeter", folder / "direct"), folder / "config"
    ) as proxy:
        yield proxy


@pytest.fixture(scope="session")
def operator(proxy, tmp_path_factory):
    command = [sys.executable, "-m", "kopf", "run", "--standalone", "--all-namespaces", "greeter.py"]
    log = tmp_path_factory.mktemp("operator") / "log"
    with OperatorProcess(command, proxy.kubeconfig, log, ready_text="authentication has finished") as process:
        yield process
