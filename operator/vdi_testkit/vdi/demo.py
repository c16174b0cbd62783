"""Run the sample desktop on a throwaway cluster, until Ctrl-C. This is `make demo`."""

import argparse
import contextlib
import os
import select
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType

import urllib3
import yaml

from vdi_testkit.binaries import BinaryError
from vdi_testkit.clusters import CLUSTERS, Cluster, ClusterError, Feature, KindCluster
from vdi_testkit.fakes.job_runner import JobRunner
from vdi_testkit.fakes.kubelet import StandInKubelet
from vdi_testkit.helm import helm_program
from vdi_testkit.images import ImageError, ImageSource, build_blocker
from vdi_testkit.kube import ApiError, Kube
from vdi_testkit.kubectl import Kubectl
from vdi_testkit.operators import Operator, OperatorProcess
from vdi_testkit.s3 import S3Server, put_restic_on_path
from vdi_testkit.system_packages import SystemPackageError
from vdi_testkit.vdi import backups, install
from vdi_testkit.vdi.gateway import deployed_gateway, local_gateway

NAMESPACE = "default"
SESSION = "alice"
SAMPLE = "config/samples/session.yaml"
PREFERRED_CLUSTERS = ("kind", "embedded", "envtest")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

_POLL_SECONDS = 0.25
_CLUSTER_HELP = """
In another terminal{as_root}:

  export KUBECONFIG={kubeconfig}
  export PATH={programs}:"$PATH"

  kubectl vdi list
  kubectl vdi cp README.md {session}:Desktop/
  kubectl vdi ssh {session}
  kubectl vdi backup {session}
  kubectl vdi restore {session} --path Desktop/README.md
  kubectl vdi suspend {session}
  kubectl vdi connect {session}
"""
_LINK_HELP = """
Open this link in a browser. It works once, within 60 s. For a fresh one, press Enter here, or run
`kubectl vdi connect {session}`. It opens this one desktop. Overview needs a sign-in, which the demo lacks.

  {link}
"""
_SIMULATION_NOTICE = """
The desktop is SIMULATED. The API server, the operator and the gateway are real, but no container runs, so the
link below shows no screen. For a real desktop, start Docker and run `make demo` again. Or, without Docker, on
x86-64 Debian or Ubuntu, `sudo make demo` installs what it needs (containerd, runc, buildah and more).
"""


class DemoError(Exception):
    """The demo cannot go on. The message says why."""


def run(cluster: Cluster, images: ImageSource) -> None:
    with contextlib.ExitStack() as stack:
        real = Feature.REAL_PODS in cluster.features
        # Downloads and builds come first, so that no cluster sits idle while they run or fail.
        cluster.prepare()
        helm_program()
        if real:
            images.archive("operator")
            images.archive("full")

        _say(f"Starting the {cluster.name} cluster")
        stack.enter_context(cluster)
        kube = Kube(cluster.kubeconfig).within(NAMESPACE)
        stand_in = None if real else stack.enter_context(StandInKubelet(kube))
        if real:
            _say(f"Loading {images.tag('full')}")
            images.load(cluster, "full")

        _say(f"helm install {install.RELEASE} charts/vdi-operator --namespace {install.NAMESPACE}")
        template = install.image_settings("defaultTemplate.image", images.tag("full"))
        template.append(f"--set=defaultTemplate.spec.persistence.backup.repositorySecret={backups.SECRET}")
        directory, url = cluster.kubeconfig.parent, install.gateway_url(cluster)
        operator = install.install(cluster, directory, images, template)
        stack.enter_context(_local_repository(cluster, kube, stand_in))
        operator.start()
        if isinstance(operator, OperatorProcess):  # A Pod goes with its cluster.
            stack.callback(operator.stop)
            where_it_logs = f"The operator logs to {operator.log}"
        else:
            where_it_logs = f"The operator's log: kubectl logs -n {install.NAMESPACE} deploy/{operator.name}"
        if real:
            gateway = stack.enter_context(deployed_gateway(cluster, directory, url))
        else:
            gateway = local_gateway(cluster, directory, url, f"--session-namespace={NAMESPACE}")
            stack.callback(gateway.server.stop)
        gateway.server.start()
        _say(f"kubectl apply -f {SAMPLE}")
        Kubectl(cluster, NAMESPACE)("apply", "-f", install.CHECKOUT / SAMPLE)
        # The help is printed before the wait, so that a session that does not start can be looked into.
        kubeconfig = _write_owners_kubeconfig(cluster, kube)
        _print_cluster_help(cluster, kubeconfig)

        phase = _phase_reporter(kube, operator)
        while phase() != "Running":
            time.sleep(_POLL_SECONDS)
        if not real:
            _say(_SIMULATION_NOTICE)
        _say(where_it_logs)
        _say("Ctrl-C removes the cluster, and the desktop's home and its backups with it.")
        _print_link(kubeconfig)
        keyboard = [sys.stdin] if sys.stdin else []
        while True:
            phase()
            if select.select(keyboard, [], [], _POLL_SECONDS)[0]:
                if _read_input():
                    _print_link(kubeconfig)
                else:
                    keyboard.clear()


@contextlib.contextmanager
def _local_repository(cluster: Cluster, kube: Kube, stand_in: StandInKubelet | None) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        try:
            server = stack.enter_context(S3Server())
            repository = backups.Repository(kube, server, cluster.expose(server.port))
            repository.write_secret()
        except (BinaryError, ClusterError) as error:
            # Docker Desktop's nodes cannot reach this machine's loopback. The desktop is worth showing anyway.
            _say(f"Backups will fail, because there is no repository. {error}")
        else:
            _say(
                f"Backups go to a local S3 server. Its address in the Secret {backups.SECRET} is only for Pods. On this"
                f" machine, use RESTIC_REPOSITORY=s3:http://127.0.0.1:{server.port}/{repository.bucket}"
            )
        if stand_in:
            put_restic_on_path()
            stack.enter_context(JobRunner(kube, stand_in, [install.VDI], cluster.kubeconfig.parent / "jobs"))
        yield


def _read_input() -> bytes:
    """Read standard input. The result is empty at its end, and under nohup, which makes it unreadable."""
    try:
        return os.read(sys.stdin.fileno(), 4096)
    except OSError:
        return b""


def _write_owners_kubeconfig(cluster: Cluster, kube: Kube) -> Path:
    """Act as the sample's user, because only for its owner does a desktop fit the window and sync the clipboard."""
    owner = kube.get("VDISession", SESSION)["spec"]["user"]
    kubectl = Kubectl(cluster)
    kubectl("create", "clusterrolebinding", "demo", "--clusterrole=cluster-admin", f"--user={owner}")
    config = yaml.safe_load(kubectl("config", "view", "--minify", "--flatten"))
    config["users"][0]["user"]["as"] = owner
    path = cluster.kubeconfig.with_name("demo.kubeconfig")
    path.touch(mode=0o600)
    path.write_text(yaml.safe_dump(config))
    return path


def _print_link(kubeconfig: Path) -> None:
    flags = [f"--kubeconfig={kubeconfig}", f"--namespace={NAMESPACE}", "--no-browser"]
    done = subprocess.run([install.VDI, "connect", SESSION, *flags], capture_output=True, text=True)
    _say(done.stderr if done.returncode else _LINK_HELP.format(session=SESSION, link=done.stdout.strip()))


def _phase_reporter(kube: Kube, operator: Operator) -> Callable[[], str]:
    """Each call returns the session's phase, and prints its status if that has changed."""
    shown = ("", "")

    def report() -> str:
        nonlocal shown
        # Kubernetes brings a Pod back, but nothing restarts a process.
        if isinstance(operator, OperatorProcess) and not operator.is_running():
            last_lines = operator.logs().splitlines()[-20:]
            raise DemoError("\n".join(["The operator exited. Its log ends:", *last_lines]))
        session = kube.find("VDISession", SESSION)
        status = session.get("status", {}) if session else {"phase": "Deleted"}
        current = status.get("phase", ""), status.get("message", "")
        if current != shown:
            shown = current
            _say(f"{time.strftime('%T')}  {SESSION}  {'  '.join(current)}")
        return shown[0]

    return report


def _make_cluster(options: argparse.Namespace, images: ImageSource) -> Cluster:
    name = options.cluster or _choose_cluster(images)
    if name != KindCluster.name:
        return CLUSTERS[name]()
    # Someone who has Docker expects a real desktop, so the demo stops here rather than simulate one.
    if not images.archives and not KindCluster.blocker() and (blocker := build_blocker()):
        raise DemoError(f"The demo cannot build its images: {blocker}.")
    return KindCluster(
        single_node=True,
        node_image=options.kind_image,
        kind=options.kind_bin,
        kubectl=options.kind_kubectl_bin,
    )


def _choose_cluster(images: ImageSource) -> str:
    *real, simulated = PREFERRED_CLUSTERS
    for name in real:
        blocker = CLUSTERS[name].blocker()
        if name != KindCluster.name and not images.archives:
            blocker = blocker or build_blocker()
        if not blocker:
            return name
        _say(f"The {name} cluster cannot run here: {blocker}")
    return simulated


def _print_cluster_help(cluster: Cluster, kubeconfig: Path) -> None:
    text = _CLUSTER_HELP.format(
        as_root=", as root" if kubeconfig.stat().st_uid == 0 else "",
        kubeconfig=shlex.quote(str(kubeconfig)),
        programs=shlex.quote(f"{cluster.kubectl.parent}:{install.VDI.parent}"),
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


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m vdi_testkit.vdi.demo", description=__doc__)
    parser.add_argument("--cluster", choices=PREFERRED_CLUSTERS, help="default: the first that can run")
    parser.add_argument(
        "--image-archives",
        type=Path,
        metavar="DIR",
        help="load the archives that `python -m vdi_testkit.images DIR` wrote, and build nothing",
    )
    kind = parser.add_argument_group("kind", "Each of these implies --cluster=kind.")
    kind.add_argument("--kind-image", metavar="IMAGE", help="the node image; default: a pinned kindest/node")
    kind.add_argument("--kind-bin", metavar="PATH", help="your own kind; default: download one")
    kind.add_argument("--kind-kubectl-bin", metavar="PATH", help="your own kubectl; default: download one")
    options = parser.parse_args()
    if options.kind_image or options.kind_bin or options.kind_kubectl_bin:
        if options.cluster not in (None, KindCluster.name):
            parser.error(f"the --kind options do not apply to --cluster={options.cluster}")
        options.cluster = KindCluster.name
    return options


def main() -> None:
    options = _parse_options()
    for number in STOP_SIGNALS:
        signal.signal(number, _interrupt)
    try:
        images = ImageSource(options.image_archives)
        run(_make_cluster(options, images), images)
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
