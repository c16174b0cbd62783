"""How much longer a VDISession takes to answer than a hand-written Pod of the same desktop.

Run as root: `python benchmarks/start_time.py`. It boots the embedded cluster, and exits 1 above the target.
Each run is timed from its first write to the RFB greeting, with a new claim and the image on the node.
"""

import argparse
import os
import secrets
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from vdi_testkit.clusters import CLUSTERS
from vdi_testkit.clusters.base import Cluster
from vdi_testkit.images import desktop_image, operator_image
from vdi_testkit.install import install
from vdi_testkit.kube import Kube
from vdi_testkit.namespaces import Namespaces
from vdi_testkit.sessions import CLAIM
from vdi_testkit.waiting import eventually

TARGET_RATIO = 1.25
PORT = 5901
TEMPLATE = "xfce"
LIMITS = {"cpu": "1", "memory": "2Gi"}
HOME_SIZE = "1Gi"


def apply_session(kube: Kube, name: str, _image: str) -> None:
    spec = {"user": f"{name}@example.com", "template": TEMPLATE, "persistence": {"size": HOME_SIZE}}
    kube.create("VDISession", name, spec=spec)


def apply_pod(kube: Kube, name: str, image: str) -> None:
    """The least that a person would write: no Secret, Service, NetworkPolicy or probe."""
    storage = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": HOME_SIZE}}}
    kube.create(CLAIM, name, spec=storage)
    container = {
        "name": "desktop",
        "image": image,
        "env": [{"name": "VNC_PW", "value": secrets.token_hex(16)}],
        "resources": {"limits": LIMITS, "requests": LIMITS | {"cpu": "250m"}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "home", "mountPath": "/home/user"}],
    }
    spec = {
        "automountServiceAccountToken": False,
        "securityContext": {
            "runAsNonRoot": True,
            "fsGroup": 1000,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container],
        "volumes": [{"name": "home", "persistentVolumeClaim": {"claimName": name}}],
    }
    kube.create("Pod", name, spec=spec)


def answers(cluster: Cluster, kube: Kube) -> bool:
    for pod in kube.list("Pod"):
        if address := pod["status"].get("podIP"):
            try:
                with cluster.dial(address, PORT) as connection:
                    return connection.recv(4) == b"RFB "
            except OSError:
                return False
    return False


def time_start(cluster: Cluster, kube: Kube, apply: Callable[[Kube, str, str], None], image: str) -> float:
    started = time.monotonic()
    apply(kube, f"desk-{secrets.token_hex(3)}", image)
    # `eventually` backs off, which would blur the result.
    while not answers(cluster, kube):
        if time.monotonic() - started > 60:
            sys.exit(f"No desktop answered within 60 s. Pods: {kube.list('Pod')}")
        time.sleep(0.05)
    elapsed = time.monotonic() - started

    kube.delete_all("VDISession")
    kube.delete_all("Pod")
    eventually(lambda: kube.list("Pod"), lambda pods: not pods, what="the desktop to go")
    return elapsed


def measure(runs: int) -> dict[str, list[float]]:
    image = desktop_image("full")
    operator_image()  # Built while no cluster is waiting.
    ways = {"hand-written Pod": apply_pod, "VDISession": apply_session}
    seconds: dict[str, list[float]] = {way: [] for way in ways}
    with CLUSTERS["embedded"]() as cluster, tempfile.TemporaryDirectory() as directory:
        cluster.load_image(image.archive)
        with install(cluster, Path(directory)):
            kube = Kube(cluster.kubeconfig)
            kube = kube.within(Namespaces(kube, "start-time").create())
            kube.create("VDITemplate", TEMPLATE, spec={"image": image.tag, "resources": {"default": LIMITS}})
            time_start(cluster, kube, apply_session, image.tag)  # Warms the page cache for both.
            for run in range(runs):
                for way in sorted(ways, reverse=run % 2 == 1):
                    seconds[way].append(time_start(cluster, kube, ways[way], image.tag))
                    print(f"run {run + 1}: {way}: {seconds[way][-1]:.2f} s", file=sys.stderr)
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=7, help="of each kind (default: %(default)s)")
    runs = parser.parse_args().runs
    if runs < 1:
        parser.error("--runs must be at least 1")

    seconds = measure(runs)
    print(f"From apply to the RFB greeting, median of {runs} runs on {os.cpu_count()} cores:")
    for way, times in seconds.items():
        print(f"  {way:<18}{statistics.median(times):5.2f} s  ({min(times):.2f} to {max(times):.2f})")
    ratio = statistics.median(seconds["VDISession"]) / statistics.median(seconds["hand-written Pod"])
    print(f"  {'ratio':<18}{ratio:5.2f}    (target: at most {TARGET_RATIO})")
    return 0 if ratio <= TARGET_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
