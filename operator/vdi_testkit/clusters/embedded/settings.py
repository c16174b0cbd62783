"""The configuration of the node's components."""

import json
import resource
from pathlib import Path

from vdi_testkit.clusters.embedded.pause import PAUSE_IMAGE
from vdi_testkit.clusters.pki import Identity

NODE_NAME = "node"
NODE_ADDRESS = "10.200.0.1"
POD_RANGE = "10.244.0.0/24"
CNI_PLUGINS = "/usr/lib/cni"
CONTAINERD_SOCKET = "/run/containerd/containerd.sock"


def containerd(network_directory: Path) -> str:
    return f"""
version = 2
# The opt plugin would write to the host's /opt.
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE_IMAGE}"
# Lowering an OOM score takes CAP_SYS_RESOURCE, which root in a sandbox may lack.
restrict_oom_score_adj = true
# An AppArmor profile would be loaded into the host's kernel, and stay there.
disable_apparmor = true

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "{CNI_PLUGINS}"
conf_dir = {json.dumps(str(network_directory), ensure_ascii=False)}
"""


def pod_network(pod_range: str = POD_RANGE) -> str:
    """The CNI configuration. It routes, because a bridge would need br_netfilter, which affects the host."""
    addresses = {"type": "host-local", "subnet": pod_range, "routes": [{"dst": "0.0.0.0/0"}]}
    return json.dumps(
        {"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": addresses}]}
    )


def kubelet(serving: Identity) -> str:
    config = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix://{CONTAINERD_SOCKET}",
        "cgroupDriver": "cgroupfs",
        "oomScoreAdj": _own_oom_score(),
        "maxOpenFiles": resource.getrlimit(resource.RLIMIT_NOFILE)[1],
        "failSwapOn": False,
        "authentication": {"x509": {"clientCAFile": str(serving.authority)}},
        "tlsCertFile": str(serving.certificate),
        "tlsPrivateKeyFile": str(serving.key),
        "clusterDNS": [NODE_ADDRESS],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        "kubeAPIQPS": 1000,
        "kubeAPIBurst": 2000,
        # However full the host's disk is, an image must stay: it cannot be pulled again.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "100Mi", "nodefs.available": "0%", "imagefs.available": "0%"},
    }
    return json.dumps(config)


def scheduler_flags(kubernetes_version: str) -> list[str]:
    """Makes a Pod whose PVC was unbound wait out its backoff of a second, as it did up to Kubernetes 1.32.

    A PVC is bound in several writes. A Pod that is scheduled between them can reach the kubelet while the PVC is
    still Pending, and the kubelet then waits 10 to 15 s. The scheduler may also retry before its own cache of
    volumes has the last write (kubernetes/kubernetes#73305), and then waits five minutes.
    """
    # A feature gate is removed after a few releases, and an unknown one stops the scheduler.
    skips_backoff = kubernetes_version.removeprefix("v").startswith(("1.33.", "1.34."))
    return ["--feature-gates=SchedulerPopFromBackoffQ=false"] if skips_backoff else []


def kube_proxy_flags(kubernetes_version: str) -> list[str]:
    nftables_is_alpha = kubernetes_version.removeprefix("v").startswith("1.30.")
    return [
        "--proxy-mode=nftables",
        *(["--feature-gates=NFTablesProxyMode=true"] if nftables_is_alpha else []),
        f"--cluster-cidr={POD_RANGE}",
        f"--oom-score-adj={_own_oom_score()}",
        "--iptables-min-sync-period=0s",
        # Zero leaves the host's connection tracking as it is.
        "--conntrack-max-per-core=0",
        "--conntrack-tcp-timeout-established=0",
        "--conntrack-tcp-timeout-close-wait=0",
    ]


def coredns(kubeconfig: Path) -> str:
    return f"""
cluster.local:53 {{
    bind {NODE_ADDRESS}
    errors
    kubernetes cluster.local {{
        kubeconfig "{kubeconfig}" testkit
    }}
}}
"""


def _own_oom_score() -> int:
    return int(Path("/proc/self/oom_score_adj").read_text())
