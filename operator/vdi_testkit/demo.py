"""`make demo`: the sample desktop on a throwaway cluster, until Ctrl-C."""

import argparse
import contextlib
import shlex
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from types import FrameType

import urllib3

from vdi_testkit import install
from vdi_testkit.binaries import BinaryError
from vdi_testkit.clusters import CLUSTERS, Cluster, ClusterError, Feature, relay
from vdi_testkit.helm import helm_program
from vdi_testkit.images import ImageError, ImageSource, build_obstacle
from vdi_testkit.kube import ApiError, Kube
from vdi_testkit.kubectl import Kubectl
from vdi_testkit.kubelet import StandInKubelet
from vdi_testkit.operators import Operator, OperatorProcess
from vdi_testkit.system_packages import SystemPackageError

NAMESPACE = "default"
SESSION = "alice"
SAMPLE = "config/samples/session.yaml"
PREFERRED_CLUSTERS = ("kind", "embedded", "envtest")
USUAL_VNC_PORT = 5901
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

_CLUSTER_HELP = """
In another terminal{as_root}:

  export KUBECONFIG={kubeconfig}
  export PATH={programs}:"$PATH"

  kubectl get vdisessions
  kubectl patch vdi {session} --type=merge -p '{{"spec": {{"state": "Suspended"}}}}'
  kubectl patch vdi {session} --type=merge -p '{{"spec": {{"state": "Running"}}}}'
"""
_DESKTOP_HELP = """
The desktop is at 127.0.0.1:{port}, for any VNC viewer:

  vncviewer 127.0.0.1::{port}

Its password:

  kubectl get secret {secret} -o go-template='{{{{.data.password | base64decode | println}}}}'

To start it again after you log out:

  kubectl annotate vdi {session} --overwrite vdi-operator.dev/wake="$(date +%s)"
"""
_SIMULATION_NOTICE = """
The desktop is SIMULATED. The API server and the operator are real, but no container runs, so there is
nothing to connect to. For a real desktop, start Docker and run `make demo` again. Or, without Docker, on
x86-64 Debian or Ubuntu, `sudo make demo` installs what it needs (containerd, runc, buildah and more).
"""


class DemoError(Exception):
    """The demo cannot go on. The message says why."""


def run(cluster: Cluster, images: ImageSource, port: int | None) -> None:
    with contextlib.ExitStack() as stack:
        real = Feature.REAL_PODS in cluster.features
        # First what can fail early or take long, while no cluster is waiting.
        listener = stack.enter_context(_listen(port)) if real else None
        cluster.prepare()
        helm_program()
        if real:
            images.archive("operator")
            images.archive("full")

        _say(f"Starting the {cluster.name} cluster")
        stack.enter_context(cluster)
        kube = Kube(cluster.kubeconfig).within(NAMESPACE)
        if real:
            _say(f"Loading {images.tag('full')}")
            images.load(cluster, "full")
        else:
            stack.enter_context(StandInKubelet(kube))

        _say(f"helm install {install.RELEASE} charts/vdi-operator --namespace {install.NAMESPACE}")
        template = install.image_settings("defaultTemplate.image", images.tag("full"))
        operator = install.install(cluster, cluster.kubeconfig.parent, images, template)
        operator.start()
        if isinstance(operator, OperatorProcess):  # A Pod goes with its cluster.
            stack.callback(operator.stop)
            where_it_logs = f"The operator logs to {operator.log}"
        else:
            where_it_logs = f"The operator's log: kubectl logs -n {install.NAMESPACE} deploy/{operator.name}"
        _say(f"kubectl apply -f {SAMPLE}")
        Kubectl(cluster, NAMESPACE)("apply", "-f", install.CHECKOUT / SAMPLE)
        # Before the wait, so that a session that does not start can be looked into.
        _print_cluster_help(cluster)

        phases = _report_phases(kube, operator)
        while next(phases) != "Running":
            pass
        if listener:
            threading.Thread(
                target=relay.serve, args=(listener, lambda: _dial_desktop(cluster, kube)), daemon=True
            ).start()
            secret = kube.get("VDISession", SESSION)["status"]["podName"]
            _say(_DESKTOP_HELP.format(port=listener.getsockname()[1], secret=secret, session=SESSION))
        else:
            _say(_SIMULATION_NOTICE)
        _say(where_it_logs)
        _say("Ctrl-C removes the cluster, and the desktop's home with it.\n")
        for _ in phases:
            pass


def _report_phases(kube: Kube, operator: Operator) -> Iterator[str]:
    """Print each change in the session's status, and yield its phase."""
    shown = ("", "")
    # Kubernetes brings a Pod back, but nothing restarts a process.
    while not isinstance(operator, OperatorProcess) or operator.is_running():
        session = kube.find("VDISession", SESSION)
        status = session.get("status", {}) if session else {"phase": "Deleted"}
        current = status.get("phase", ""), status.get("message", "")
        if current != shown:
            shown = current
            _say(f"{time.strftime('%T')}  {SESSION}  {'  '.join(current)}")
            yield current[0]
        time.sleep(0.25)
    raise DemoError("\n".join(["The operator exited. Its log ends:", *operator.logs().splitlines()[-20:]]))


def _choose_cluster(images: ImageSource) -> str:
    *real, simulated = PREFERRED_CLUSTERS
    for name in real:
        obstacle = CLUSTERS[name].obstacle() or (None if images.archives else build_obstacle())
        if not obstacle:
            return name
        _say(f"The {name} cluster cannot run here: {obstacle}")
    return simulated


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", USUAL_VNC_PORT if port is None else port))
    except (OSError, OverflowError) as error:
        if port is None:
            return socket.create_server(("127.0.0.1", 0))
        raise DemoError(f"Cannot listen on port {port}: {error}") from error


def _dial_desktop(cluster: Cluster, kube: Kube) -> socket.socket:
    """Looked up for each connection, because every start gives the desktop a new address."""
    try:
        session = kube.get("VDISession", SESSION)
        address = kube.get("Pod", session["status"]["podName"])["status"]["podIP"]
        display = kube.get("VDITemplate", session["spec"]["template"])["spec"].get("display", {})
    except (ApiError, KeyError) as error:
        _say(f"A viewer connected, but {SESSION} is not running.")
        raise ConnectionRefusedError from error
    return cluster.dial(address, display.get("port", USUAL_VNC_PORT))


def _print_cluster_help(cluster: Cluster) -> None:
    kubeconfig = cluster.kubeconfig
    text = _CLUSTER_HELP.format(
        as_root=", as root" if kubeconfig.stat().st_uid == 0 else "",
        kubeconfig=shlex.quote(str(kubeconfig)),
        programs=shlex.quote(str(cluster.kubectl.parent)),
        session=SESSION,
    )
    _say(text)


def _say(text: str) -> None:
    print(text, flush=True)


def _interrupt(_number: int, _frame: FrameType | None) -> None:
    # An impatient second Ctrl-C must not cut the clean-up short.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m vdi_testkit.demo", description=__doc__)
    parser.add_argument("--cluster", choices=PREFERRED_CLUSTERS, help="default: the first that can run")
    parser.add_argument("--image-archives", type=Path, metavar="DIR", help="default: build the images")
    parser.add_argument("--port", type=int, help=f"for VNC, on 127.0.0.1; default: {USUAL_VNC_PORT} if free")
    options = parser.parse_args()
    for number in STOP_SIGNALS:
        signal.signal(number, _interrupt)
    try:
        images = ImageSource(options.image_archives)
        run(CLUSTERS[options.cluster or _choose_cluster(images)](), images, options.port)
    except KeyboardInterrupt:
        _say("\nThe demo has stopped, and its cluster is gone.")
    except urllib3.exceptions.HTTPError as error:
        sys.exit(f"The cluster stopped answering: {error}")
    # The kit reports a failed kubectl or a wait that ran out as an AssertionError.
    except (
        DemoError,
        BinaryError,
        ClusterError,
        ImageError,
        SystemPackageError,
        ApiError,
        AssertionError,
    ) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
