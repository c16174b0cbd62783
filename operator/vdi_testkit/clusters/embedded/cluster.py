"""Boots the embedded cluster.

Everything runs in the node's network namespace, so the API server reaches Pods and the kubelet as it
would in production. The one way in from the host is a relay to the API server, on a loopback port.
"""

import functools
import os
import socket
import subprocess
from collections.abc import Sequence
from pathlib import Path

from vdi_testkit.binaries import CondaPackage, from_assets, kubernetes_blocker, kubernetes_program
from vdi_testkit.cache import cache_dir
from vdi_testkit.clusters import control_plane, relay
from vdi_testkit.clusters.api import ApiError
from vdi_testkit.clusters.base import SPARE, ClusterError, Feature
from vdi_testkit.clusters.embedded import cgroups, guest_disks, settings
from vdi_testkit.clusters.embedded.guest import Guest
from vdi_testkit.clusters.embedded.node import Node
from vdi_testkit.clusters.embedded.pause import pause_archive
from vdi_testkit.clusters.embedded.settings import NODE_ADDRESS, NODE_NAME
from vdi_testkit.clusters.local import LocalCluster, free_ports
from vdi_testkit.clusters.workspace import python_command
from vdi_testkit.system_packages import ensure_programs, find_program, installation_blocker

_KUBERNETES_PROGRAMS = (*control_plane.PROGRAMS, "kube-scheduler", "kubelet", "kube-proxy")
_COREDNS = CondaPackage("coredns", "1.8.4")
_CATATONIT = "/usr/bin/catatonit"
_SYSTEM_PROGRAMS = {
    "containerd": "containerd",
    "ctr": "containerd",
    "runc": "runc",
    f"{settings.CNI_PLUGINS}/ptp": "containernetworking-plugins",
    _CATATONIT: "catatonit",
    "ip": "iproute2",
    "nft": "nftables",
    "conntrack": "conntrack",
    "nsenter": "util-linux",
    "mount": "mount",
}


class EmbeddedCluster(LocalCluster):
    """The control plane, a scheduler, and one node with kubelet, containerd, kube-proxy and CoreDNS."""

    name = "embedded"
    features = LocalCluster.features | {Feature.REAL_PODS}

    _node: Node

    @classmethod
    def blocker(cls) -> str | None:
        if os.geteuid() != 0:
            return "it needs root, to run containers"
        return (
            kubernetes_blocker(*_KUBERNETES_PROGRAMS, "coredns")
            or _namespace_blocker()
            or cgroups.blocker()
            or installation_blocker(_SYSTEM_PROGRAMS)
        )

    def dial(self, address: str, port: int, timeout: float = 5) -> socket.socket:
        return self._node.dial(address, port, timeout)

    def expose(self, port: int) -> str:
        self._relay_from_node(NODE_ADDRESS, port)
        return NODE_ADDRESS

    def expose_registry(self, port: int) -> None:
        """Let the kubelet pull from this machine's 127.0.0.1:PORT, by that name. containerd wants no TLS there."""
        self._relay_from_node("127.0.0.1", port)

    def _relay_from_node(self, address: str, port: int) -> None:
        listener = self._teardown.enter_context(self._node.open_socket())
        listener.bind((address, port))
        listener.listen()
        connect = functools.partial(socket.create_connection, ("127.0.0.1", port))
        self._teardown.enter_context(relay.serving(listener, connect))

    def load_image(self, archive: Path) -> None:
        if not archive.is_file():
            raise ClusterError(f"There is no image archive at {archive}.")
        self._node.import_images(archive)

    def add_guests(self, count: int, archives: Sequence[Path]) -> list[Guest]:
        """Boot further nodes under software emulation. They hold the images in `archives`, and no others."""
        ensure_programs(guest_disks.PROGRAMS)
        system = guest_disks.system_folder(self._programs["kubelet"])
        images = guest_disks.image_disk(system, archives, pause_archive(Path(_CATATONIT)))
        guests = [Guest(number + 1, self._workspace, self._node) for number in range(count)]
        for guest in guests:
            guest.boot(system, images, self._control_plane.authority)
        for guest in guests:
            self._wait_for_node(guest.name, log=guest.name, timeout=600)
        return guests

    def _fetch_programs(self) -> dict[str, Path]:
        ensure_programs(_SYSTEM_PROGRAMS)
        programs = {name: kubernetes_program(name, self.kubernetes_version) for name in _KUBERNETES_PROGRAMS}
        programs["coredns"] = from_assets("coredns") or _COREDNS.program("coredns")
        return {name: path.resolve() for name, path in programs.items()}

    def _boot(self, unique_name: str) -> None:
        self._open_workspace(unique_name, *(parent / unique_name for parent in cgroups.parents()))
        visible = [cache_dir().resolve(), *{path.parent for path in self._programs.values()}]
        self._node = Node(self._workspace, unique_name, visible)
        self._teardown.callback(self._node.stop)
        self._start_runtime()
        self._start_control_plane(
            control_plane.Placement(
                api_port=self._start_relay(),
                etcd_port=2379,
                etcd_peer_port=2380,
                launcher=self._node.network_launcher,
                api_server_flags=[f"--advertise-address={NODE_ADDRESS}"],
            )
        )
        self._start_kubelet()
        self._start_scheduler()
        self._load_pause_image()
        self._wait_for_node(NODE_NAME, log="kubelet")
        self._start_service_network()
        self._control_plane.wait_for_controllers()

    def _start_relay(self) -> int:
        [port] = free_ports(1)
        with socket.create_server(("127.0.0.1", port), backlog=1024) as listener:
            command = [*self._node.network_launcher, *python_command(relay.__name__, str(listener.fileno()))]
            self._workspace.spawn("relay", command, pass_fds=[listener.fileno()])
        return port

    def _start_runtime(self) -> None:
        network = self._workspace.write("cni/pods.conflist", settings.pod_network())
        config = self._workspace.write("containerd.toml", settings.containerd(network.parent))
        self._node.spawn("containerd", ["containerd", f"--config={config}"])

    def _load_pause_image(self) -> None:
        archive = self._workspace.directory / "pause.tar"
        archive.write_bytes(pause_archive(Path(_CATATONIT)))
        self.load_image(archive)

    def _start_kubelet(self) -> None:
        self._workspace.wait_until(self._node.runtime_listens, "containerd", log="containerd")
        serving = self._control_plane.authority.issue("kubelet", hosts=[NODE_ADDRESS])
        flags = [
            f"--config={self._workspace.write('kubelet.json', settings.kubelet(serving))}",
            f"--kubeconfig={self._control_plane.kubeconfig_for(f'system:node:{NODE_NAME}', 'system:nodes')}",
            f"--node-ip={NODE_ADDRESS}",
        ]
        self._node.spawn("kubelet", [self._programs["kubelet"], *flags])

    def _start_scheduler(self) -> None:
        self._control_plane.spawn(
            "kube-scheduler",
            f"--kubeconfig={self._control_plane.kubeconfig_for('system:kube-scheduler')}",
            "--leader-elect=false",
            "--secure-port=0",
            *control_plane.UNTHROTTLED,
            *settings.scheduler_flags(self.kubernetes_version),
        )

    def _wait_for_node(self, name: str, *, log: str, timeout: float = 120) -> None:
        def takes_pods() -> bool:
            try:
                node = self._control_plane.api.request("GET", f"/api/v1/nodes/{name}")
            except ApiError:
                return False
            # A node is born with the not-ready taint, and loses it once it is Ready.
            return all(taint["key"] == SPARE for taint in node["spec"].get("taints", ()))

        self._workspace.wait_until(takes_pods, f"node {name} to be ready", log=log, timeout=timeout)

    def _start_service_network(self) -> None:
        kubeconfig = self._control_plane.kubeconfig_for("system:kube-proxy")
        flags = settings.kube_proxy_flags(self.kubernetes_version)
        self._node.spawn("kube-proxy", [self._programs["kube-proxy"], f"--kubeconfig={kubeconfig}", *flags])
        corefile = self._workspace.write("Corefile", settings.coredns(self.kubeconfig))
        self._node.spawn("coredns", [self._programs["coredns"], "-conf", corefile])
        self._workspace.wait_until(lambda: self._accepts(NODE_ADDRESS, 53), "DNS", log="coredns")
        self._workspace.wait_until(
            lambda: self._accepts(control_plane.API_SERVICE_ADDRESS, 443), "Services", log="kube-proxy"
        )

    def _accepts(self, address: str, port: int) -> bool:
        try:
            self.dial(address, port, timeout=0.2).close()
        except OSError:
            return False
        return True


def _namespace_blocker() -> str | None:
    if not (unshare := find_program("unshare")):
        return "it needs unshare, from util-linux"
    namespaces = ["--net", "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--fork", "--mount-proc"]
    probe = subprocess.run([unshare, *namespaces, "true"], capture_output=True, text=True, check=False)
    if probe.returncode != 0:
        return f"root may not make namespaces ({probe.stderr.strip()}); in a container, use --privileged"
    return None
