"""The test clusters themselves: what they offer, and that they leave nothing behind."""

import contextlib
import json
import os
import platform
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from vdi_testkit.binaries import BinaryError, CondaPackage, kubernetes_program
from vdi_testkit.cache import cache_dir
from vdi_testkit.clusters import (
    PROVISIONER,
    SPARE,
    ClusterError,
    EmbeddedCluster,
    EnvtestCluster,
    ExistingCluster,
    Feature,
    KindCluster,
)
from vdi_testkit.clusters.local import free_ports
from vdi_testkit.kube import Kube, name_of
from vdi_testkit.kubectl import Kubectl
from vdi_testkit.system_packages import SystemPackageError, ensure_programs
from vdi_testkit.waiting import eventually

# This program boots a cluster, runs a Pod if it can, and waits until its input closes.
OWNER = """
import sys
from vdi_testkit.clusters import CLUSTERS, Feature
from vdi_testkit.clusters.embedded import PAUSE_IMAGE
from vdi_testkit.kubectl import Kubectl

with CLUSTERS[sys.argv[1]]() as cluster:
    if Feature.REAL_PODS in cluster.features:
        Kubectl(cluster)("run", "idle", f"--image={PAUSE_IMAGE}")
        Kubectl(cluster)("wait", "pod/idle", "--for=condition=Ready", "--timeout=60s")
    print(cluster.kubeconfig.parent, flush=True)
    sys.stdin.read()
"""


def live_processes():
    """Map each process to its parent's ID. The key is its ID and start time, a pair that is never reused."""
    found = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, parent, *rest = stat.read_text().rpartition(")")[2].split()
            if state != "Z":
                found[int(stat.parent.name), rest[17]] = int(parent)
    return found


def descendants(pid):
    parents, found, generation = live_processes(), set(), {pid}
    while generation:
        children = {process for process, parent in parents.items() if parent in generation}
        found |= children
        generation = {child for child, _ in children}
    return found


def program_names(processes):
    names = set()
    for pid, _ in processes:
        with contextlib.suppress(OSError):
            names.add(Path(f"/proc/{pid}/comm").read_text().strip())
    return names


def traces(directory, processes):
    return {
        "processes": sorted(processes & live_processes().keys()),
        "cgroups": [path for path, _, _ in os.walk("/sys/fs/cgroup") if Path(path).name == directory.name],
        "mounts": [line for line in Path("/proc/mounts").read_text().splitlines() if directory.name in line],
        "directory": directory.exists(),
    }


def host_settings():
    files = ["net/route", "sys/net/ipv4/ip_forward", "sys/vm/overcommit_memory", "sys/kernel/panic"]
    return [socket.gethostname(), socket.if_nameindex(), *(Path("/proc", name).read_text() for name in files)]


@pytest.mark.slow
@pytest.mark.own_cluster
@pytest.mark.needs(Feature.OWN_CONTROL_PLANE)
@pytest.mark.parametrize("ending", ["SIGINT", "SIGKILL"])
def test_a_cluster_leaves_nothing_behind_however_its_owner_ends(pytestconfig, ending):
    name, settings = pytestconfig.getoption("cluster"), host_settings()
    with subprocess.Popen(
        [sys.executable, "-c", OWNER, name],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        process_group=0,
        # A shell has its background jobs ignore SIGINT, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as owner:
        directory = Path(owner.stdout.readline().strip())
        processes = descendants(owner.pid)
        assert {"etcd", "kube-apiserver"} <= program_names(processes)
        if name == "embedded":
            assert {"kubelet", "pause"} <= program_names(processes)
            assert traces(directory, processes)["cgroups"]
        assert host_settings() == settings

        os.killpg(owner.pid, signal.Signals[ending])
        owner.wait(60)

    nothing = {"processes": [], "cgroups": [], "mounts": [], "directory": False}
    if ending == "SIGKILL":
        eventually(lambda: traces(directory, processes), lambda left: left == nothing, what="the clean-up")
    assert traces(directory, processes) == nothing


@pytest.mark.own_cluster
@pytest.mark.api_only
def test_a_component_that_cannot_start_is_named_with_its_log(tmp_path, monkeypatch):
    (tmp_path / "etcd").write_text("#!/bin/sh\necho no room for a database; exit 3\n")
    (tmp_path / "etcd").chmod(0o755)
    for program in ("kube-apiserver", "kube-controller-manager", "kubectl"):
        (tmp_path / program).symlink_to(kubernetes_program(program))
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    earlier = descendants(os.getpid())

    with pytest.raises(ClusterError, match=r"(?s)etcd exited with code 3.*no room for a database"):
        EnvtestCluster().start()

    assert descendants(os.getpid()) <= earlier
    assert not list((cache_dir() / "clusters").iterdir())


def add_crd(cluster, kind):
    plural, schema = f"{kind.lower()}s", {"openAPIV3Schema": {"type": "object"}}
    spec = {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    Kube(cluster.kubeconfig).create("CustomResourceDefinition", f"{plural}.example.com", spec=spec)
    Kubectl(cluster)("wait", f"crd/{plural}.example.com", "--for=condition=Established")
    cluster.discover_new_kinds()


@pytest.mark.slow
@pytest.mark.own_cluster
@pytest.mark.api_only
def test_a_new_kind_may_own_objects_as_soon_as_it_is_discovered():
    with EnvtestCluster() as cluster:
        kube = Kube(cluster.kubeconfig).within("default")
        resources = ["configmaps", "gadgets/finalizers", "widgets/finalizers"]
        kube.create("Role", "maker", rules=[{"apiGroups": ["*"], "resources": resources, "verbs": ["*"]}])
        Kubectl(cluster, "default")("create", "rolebinding", "maker", "--role=maker", "--user=maker")

        # The first child makes admission take its copy of discovery, which then lacks the second kind.
        for kind in ("Gadget", "Widget"):
            add_crd(cluster, kind)
            owner = {"apiVersion": "example.com/v1", "kind": kind, "name": "one", "uid": "one"}
            metadata = {"name": kind.lower(), "ownerReferences": [owner | {"blockOwnerDeletion": True}]}
            made = kube.request(
                "POST", kube.path("ConfigMap"), {"metadata": metadata}, {"Impersonate-User": "maker"}
            )
            assert made["metadata"]["ownerReferences"][0]["kind"] == kind


def pvc_spec(size, **more):
    return {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}, **more}


def bound(kube, name):
    return eventually(
        lambda: kube.get("PersistentVolumeClaim", name),
        lambda pvc: pvc["status"]["phase"] == "Bound",
        what="the PVC to bind",
    )


@pytest.mark.needs(Feature.OWN_STORAGE)
def test_a_pvc_binds_grows_and_takes_its_volume_with_it(kube):
    kube.create("PersistentVolumeClaim", "data", spec=pvc_spec("1Gi"))
    volume = kube.get("PersistentVolume", bound(kube, "data")["spec"]["volumeName"])
    directory = Path(volume["spec"]["local"]["path"])
    assert directory.is_dir()

    kube.patch("PersistentVolumeClaim", "data", {"spec": pvc_spec("2Gi")})
    eventually(lambda: bound(kube, "data")["status"]["capacity"], lambda size: size == {"storage": "2Gi"})

    kube.delete("PersistentVolumeClaim", "data")
    eventually(lambda: not kube.find("PersistentVolume", name_of(volume)), what="the volume to go")
    eventually(lambda: not directory.exists(), what="its directory to go")


@pytest.mark.needs(Feature.OWN_STORAGE)
def test_a_pvc_binds_once_a_test_adds_its_storage_class(kube, namespace):
    kube.create("PersistentVolumeClaim", "data", spec=pvc_spec("1Gi", storageClassName=namespace))
    eventually(lambda: kube.list("Event", fields="reason=ProvisioningFailed"), what="the class to be missed")

    kube.create("StorageClass", namespace, provisioner=PROVISIONER, reclaimPolicy="Retain")

    volume = kube.get("PersistentVolume", bound(kube, "data")["spec"]["volumeName"])
    assert volume["spec"]["persistentVolumeReclaimPolicy"] == "Retain"


@pytest.fixture
def echo_pod(kube, kubectl, minimal_desktop_image):
    """A Pod that runs as uid 1000 with a PVC at /data, and echoes on port 7000."""
    kube.create("PersistentVolumeClaim", "data", spec=pvc_spec("1Gi"))
    container = {
        "name": "echo",
        "image": minimal_desktop_image,
        "command": ["socat", "-d", "-d", "TCP-LISTEN:7000,fork", "PIPE"],
        "startupProbe": {"tcpSocket": {"port": 7000}, "periodSeconds": 1, "failureThreshold": 60},
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    identity = {"runAsNonRoot": True, "runAsUser": 1000, "fsGroup": 1000}
    spec = {
        "containers": [container],
        "securityContext": {**identity, "seccompProfile": {"type": "RuntimeDefault"}},
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
    }
    kube.create("Pod", "echo", metadata={"labels": {"app": "echo"}}, spec=spec)
    kubectl("wait", "pod/echo", "--for=condition=Ready", "--timeout=60s")
    return kube.get("Pod", "echo")


def echoed(connection):
    with connection:
        connection.sendall(b"hello")
        return connection.recv(5) == b"hello"


@pytest.mark.needs(Feature.REAL_PODS)
def test_the_host_reaches_a_pod_by_dial_exec_logs_and_port_forward(cluster, kubectl, namespace, echo_pod):
    assert echoed(cluster.dial(echo_pod["status"]["podIP"], 7000))
    assert kubectl("exec", "echo", "--", "sh", "-c", "echo kept >/data/note; cat /data/note") == "kept\n"
    assert "listening on" in kubectl("logs", "echo")

    command = [cluster.kubectl, f"--kubeconfig={cluster.kubeconfig}", "-n", namespace, "port-forward"]
    cache = f"--cache-dir={cluster.kubeconfig.parent / 'kubectl-cache'}"
    with subprocess.Popen([*command, cache, "echo", ":7000"], stdout=subprocess.PIPE, text=True) as forward:
        try:
            port = int(forward.stdout.readline().split()[2].rpartition(":")[2])
            assert echoed(socket.create_connection(("127.0.0.1", port), timeout=30))
        finally:
            forward.kill()


@pytest.mark.needs(Feature.REAL_PODS)
def test_a_pod_reaches_services_and_the_api_by_name(kube, kubectl, echo_pod):
    kube.create("Service", "echo", spec={"selector": {"app": "echo"}, "ports": [{"port": 7000}]})

    def ask(address, text):
        return kubectl("exec", "-i", "echo", "--", "socat", "-t10", "-", address, stdin=text)

    eventually(lambda: ask("TCP:echo:7000,connect-timeout=2", "hello") == "hello", what="the Service")
    authority = "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt"
    api = f"OPENSSL:kubernetes.default.svc:443,cafile={authority},shut-none"
    assert "gitVersion" in json.loads(ask(api, "GET /version HTTP/1.0\r\n\r\n").partition("\n\n")[2])


@pytest.mark.needs(Feature.REAL_PODS, Feature.DISPOSABLE)
def test_a_pod_reaches_a_port_that_the_host_exposes(cluster, kubectl, echo_pod):
    [port] = free_ports(1)
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.settimeout(30)
        address = cluster.expose(port)

        kubectl("exec", "-i", "echo", "--", "socat", "-u", "-", f"TCP:{address}:{port}", stdin="hello")

        with listener.accept()[0] as connection:
            assert connection.recv(5) == b"hello"


@pytest.mark.needs(Feature.REAL_PODS, Feature.OWN_CONTROL_PLANE)
def test_the_node_has_no_route_out(cluster):
    [(kubelet, _)] = [
        process for process in descendants(os.getpid()) if "kubelet" in program_names([process])
    ]
    routes = [line.split() for line in Path(f"/proc/{kubelet}/net/route").read_text().splitlines()[1:]]

    assert routes
    assert all(gateway == "00000000" and destination != "00000000" for _, destination, gateway, *_ in routes)


@pytest.mark.needs(Feature.REAL_PODS, Feature.DISPOSABLE)
def test_a_file_that_is_no_image_archive_is_refused_by_name(cluster, tmp_path):
    with pytest.raises(ClusterError, match=r"no image archive at .*notes\.tar"):
        cluster.load_image(tmp_path / "notes.tar")
    (tmp_path / "notes.tar").write_text("not an archive")
    with pytest.raises(ClusterError, match=r"notes\.tar could not be loaded"):
        cluster.load_image(tmp_path / "notes.tar")


@pytest.mark.needs(Feature.REAL_PODS)
def test_a_failed_test_would_get_the_kubelets_log(cluster):
    if isinstance(cluster, ExistingCluster):
        pytest.skip("the nodes of an existing cluster are out of reach")
    logs = [log.read_text() for log in cluster.log_files() if log.name.endswith("kubelet.log")]

    assert logs
    assert all(".go:" in log for log in logs)


def second_handle(cluster):
    """Name the run's kind cluster again, as a later run with the same options would."""
    return KindCluster(cluster_name=cluster.cluster_name, kind=cluster.kind, kubectl=cluster.kubectl)


@pytest.mark.needs(Feature.SPARE_NODES)
def test_a_kind_cluster_that_is_named_is_joined_and_left_running(cluster, cluster_kube):
    with second_handle(cluster) as joined:
        assert joined.spare_nodes()
        theirs = Kube(joined.kubeconfig).get("Namespace", "default")

    assert cluster_kube.get("Namespace", "default") == theirs


@pytest.mark.needs(Feature.SPARE_NODES)
def test_a_kind_cluster_without_spare_nodes_is_refused_and_left_running(cluster, kubectl):
    spares = [node.name for node in cluster.spare_nodes()]
    kubectl("label", "nodes", *spares, f"{SPARE}-")
    try:
        with pytest.raises(ClusterError, match=r"did not make .*--cluster=existing"):
            second_handle(cluster).start()
    finally:
        kubectl("label", "nodes", *spares, f"{SPARE}=true")


@pytest.mark.api_only
class TestAnExistingCluster:
    @pytest.fixture
    def source(self, cluster, tmp_path, monkeypatch):
        """The caller's kubeconfig. Its current context is another one than the test cluster's."""
        config = yaml.safe_load(cluster.kubeconfig.read_text())
        config["users"].append({"name": "production", "user": {"token": "not-for-tests"}})
        config["contexts"].append(
            {"name": "production", "context": {"cluster": "none", "user": "production"}}
        )
        path = tmp_path / "config"
        path.write_text(yaml.safe_dump(config | {"current-context": "production"}))
        monkeypatch.setenv("KUBECONFIG", str(path))
        return path

    def test_is_reached_through_a_private_copy_of_one_context(self, source, namespace):
        before = source.read_text()

        with ExistingCluster(context="testkit") as existing:
            assert Kube(existing.kubeconfig).find("Namespace", namespace)
            assert "not-for-tests" not in existing.kubeconfig.read_text()
            assert existing.kubeconfig.stat().st_mode & 0o077 == 0

        assert not existing.kubeconfig.exists()
        assert source.read_text() == before

    @pytest.mark.parametrize(("context", "clue"), [(None, "--cluster-context"), ("typo", "failed: .*typo")])
    def test_is_never_guessed(self, source, context, clue):
        with pytest.raises(ClusterError, match=clue):
            ExistingCluster(context=context).start()


@pytest.mark.api_only
class TestAMachineThatCannotRunAClusterIsToldWhy:
    def test_on_arm(self, monkeypatch):
        monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
        monkeypatch.setattr(platform, "machine", lambda: "aarch64")
        with pytest.raises(ClusterError, match=r"aarch64; set KUBEBUILDER_ASSETS .* etcd, kube-apiserver"):
            EnvtestCluster().start()

    def test_with_assets_that_do_not_exist(self, monkeypatch, tmp_path):
        monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path / "typo"))
        with pytest.raises(ClusterError, match="typo, which is not a directory"):
            EnvtestCluster().start()

    def test_without_root(self, monkeypatch):
        monkeypatch.setattr(os, "geteuid", lambda: 1000)
        with pytest.raises(ClusterError, match="needs root"):
            EmbeddedCluster().start()

    def test_without_docker(self, monkeypatch, tmp_path):
        monkeypatch.setenv("PATH", str(tmp_path))
        with pytest.raises(ClusterError, match="needs Docker"):
            KindCluster().start()

    def test_with_a_docker_that_is_not_running(self, monkeypatch, tmp_path):
        (tmp_path / "docker").write_text("#!/bin/sh\necho Is the daemon running >&2; exit 1\n")
        (tmp_path / "docker").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        with pytest.raises(ClusterError, match=r"Docker does not answer.*Is the daemon running"):
            KindCluster().start()

    def test_with_a_kind_that_does_not_exist(self, tmp_path):
        with pytest.raises(ClusterError, match=r"no program at .*typo"):
            KindCluster(kind=tmp_path / "typo").start()

    def test_with_a_name_that_kind_cannot_use(self):
        with pytest.raises(ClusterError, match='"My Cluster" cannot name a cluster'):
            KindCluster(cluster_name="My Cluster").start()

    def test_with_packages_that_it_may_not_install(self, monkeypatch):
        monkeypatch.setattr(os, "geteuid", lambda: 1000)
        with pytest.raises(SystemPackageError, match=r" absent-package$"):
            ensure_programs({"sh": "dash", "absent-program": "absent-package"})

    def test_with_a_version_that_is_not_exact(self):
        with pytest.raises(BinaryError, match="exact version"):
            CondaPackage("etcd", ">=3")
