"""A further node of the embedded cluster: a QEMU guest, with a kernel of its own in which CRIU may do anything.

Its one link is a tap device in the embedded node's network namespace, which has no route out. It sees the
cluster's folder, and so the homes, at the same path as the host does.
"""

import json
import shlex
import socket
import subprocess
from pathlib import Path

from vdi_testkit.clusters.base import SPARE
from vdi_testkit.clusters.control_plane import API_SERVICE_ADDRESS, SERVICE_RANGE
from vdi_testkit.clusters.embedded import settings
from vdi_testkit.clusters.embedded.guest_disks import SHELL_PORT
from vdi_testkit.clusters.embedded.node import Node
from vdi_testkit.clusters.pki import Authority
from vdi_testkit.clusters.workspace import Workspace
from vdi_testkit.system_packages import search_path

_FASTER = "mitigations=off init_on_alloc=0 preempt=none nowatchdog"
_RUNTIMES = """
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = { SystemdCgroup = true }

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.vdi-hibernation]
runtime_type = "io.containerd.runc.v2"
options = { BinaryName = "/var/lib/vdi-hibernation/runc", SystemdCgroup = true }
"""


class Guest:
    """A node under QEMU. It runs only the Pods that tolerate the SPARE taint."""

    def __init__(self, number: int, workspace: Workspace, node: Node) -> None:
        self.name = f"guest-{number}"
        self._workspace = workspace
        self._node = node
        self._address, self._router = f"10.200.{number}.2", f"10.200.{number}.1"
        self._pod_range = f"10.244.{number}.0/24"

    @property
    def shared_folder(self) -> Path:
        """A folder of the host that every guest mounts."""
        return self._workspace.directory / "shared"

    def boot(self, system: Path, images: Path, authority: Authority) -> None:
        self._configure(authority)
        links = f"""
            tuntap add {self.name} mode tap
            address add {self._router}/24 dev {self.name}
            link set {self.name} up
            route add {self._pod_range} via {self._address}
        """
        launcher = self._node.network_launcher
        subprocess.run(
            [*launcher, "ip", "-batch", "-"],
            input=links.strip(),
            text=True,
            env={"PATH": search_path()},
            check=True,
        )
        [kernel], [initrd] = (system.glob(f"tree/boot/{name}-*") for name in ("vmlinuz", "initrd.img"))
        boot = f"root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 systemd.hostname={self.name} {_FASTER}"
        # On a busy machine, systemd's usual 90 s are too few for it to find the second disk.
        boot += " systemd.default_timeout_start_sec=600 systemd.default_device_timeout_sec=600"
        command: list[str | Path] = [
            *("qemu-system-x86_64", "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot"),
            # The guest has one processor. With two, QEMU 7.2 can crash a kernel that patches its own code.
            *("-accel", "tcg", "-cpu", "Westmere", "-smp", "1", "-m", "4096"),
            *("-kernel", kernel, "-initrd", initrd, "-append", boot),
            *(flag for disk in (system / "root.img", images) for flag in _throwaway_disk(disk)),
            *("-nic", f"tap,ifname={self.name},script=no,downscript=no,model=virtio-net-pci"),
            *("-virtfs", "local,path=.,mount_tag=workspace,security_model=passthrough,multidevs=remap"),
            *("-device", "virtio-rng-pci"),
        ]
        self._workspace.spawn(self.name, [*launcher, *command])

    def run(self, script: str, timeout: float = 120) -> str:
        """Run shell commands as root, and return what they printed. Raises AssertionError if one fails."""
        with self._node.dial(self._address, SHELL_PORT, timeout) as shell:
            shell.sendall(
                f"exec 2>&1; sh -ec {shlex.quote(script)} </dev/null; printf '\\n%s' $?; exit\n".encode()
            )
            shell.shutdown(socket.SHUT_WR)
            output, _, code = shell.makefile("rb").read().decode(errors="replace").rpartition("\n")
        assert code == "0", f"On {self.name}, {script!r} ended with code {code}:\n{output}"
        return output.strip()

    def _configure(self, authority: Authority) -> None:
        def write(name: str, content: str) -> Path:
            return self._workspace.write(f"{self.name}/{name}", content)

        client = authority.issue(f"system:node:{self.name}", group="system:nodes")
        write("kubeconfig", client.kubeconfig(f"https://{API_SERVICE_ADDRESS}", "testkit"))
        kubelet = json.loads(settings.kubelet(authority.issue(self.name, hosts=[self._address]))) | {
            "cgroupDriver": "systemd",
            "runtimeRequestTimeout": "10m",
            "registerWithTaints": [{"key": SPARE, "value": "true", "effect": "NoSchedule"}],
        }
        write("kubelet.json", json.dumps(kubelet))
        flags = f"--node-ip={self._address} --node-labels={SPARE}=true --housekeeping-interval=1m"
        write("kubelet.env", f"FLAGS={flags}\n")
        network = write("cni/pods.conflist", settings.pod_network(self._pod_range))
        runtime = write("containerd.toml", settings.containerd(network.parent) + _RUNTIMES)
        self.shared_folder.mkdir(exist_ok=True)
        folder = shlex.quote(str(self._workspace.directory))
        routes = [
            f"ip route add {to} via {self._router}"
            for to in ("10.200.0.0/16", "10.244.0.0/16", SERVICE_RANGE)
        ]
        script = [
            f"mkdir -p {folder} && mount --bind /mnt {folder}",
            f"cp {shlex.quote(str(runtime))} /etc/containerd/config.toml",
            f"modprobe virtio_net && ip address add {self._address}/24 dev eth0 && ip link set eth0 up",
            *routes,
        ]
        write("join.sh", "\n".join(script))


def _throwaway_disk(path: Path) -> tuple[str, str]:
    return "-drive", f"file={str(path).replace(',', ',,')},format=raw,if=virtio,snapshot=on,cache=unsafe"
