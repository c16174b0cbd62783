"""How fast `vdi cp` moves a file beside `kubectl cp`, and how much memory a large one costs the gateway.

Run as root: `python benchmarks/files.py`. It boots the embedded cluster, and exits 1 if a target is missed.
Each copy is timed as a whole command, with its start and its sign-in. `vdi cp` reaches the gateway's Pod through
a relay that takes the place of an Ingress, without TLS. It syncs an upload to the disk, and `kubectl cp` does not.
"""

import argparse
import functools
import hashlib
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from starts import LIMITS, Testbed, new_testbed, report, take_turns

from vdi_testkit.kube import name_of
from vdi_testkit.vdi import install
from vdi_testkit.vdi.gateway import deployed_gateway
from vdi_testkit.vdi.sessions import Desktops

TARGET_RATIO = 1.0
TARGET_MIB = 50
MB = 10**6
HOME = "/home/user"


class Copier:
    """Copies one file of random bytes to a desktop and back, with either command."""

    def __init__(self, testbed: Testbed, pod: str, megabytes: int) -> None:
        self._testbed, self._pod = testbed, pod
        self._original, self._copy = testbed.directory / "original", testbed.directory / "copy"
        with self._original.open("wb") as file:
            for _ in range(megabytes):
                file.write(os.urandom(MB))
        self._checksum = checksum(self._original)

    def upload(self, program: str) -> float:
        self._in_desktop("rm", "-f", f"{HOME}/data")
        seconds = self._time(program, self._original, self._remote(program))
        if self._in_desktop("sha256sum", f"{HOME}/data").split()[0] != self._checksum:
            sys.exit(f"{program} changed the file on its way in.")
        return seconds

    def download(self, program: str) -> float:
        self._copy.unlink(missing_ok=True)
        seconds = self._time(program, self._remote(program), self._copy)
        if checksum(self._copy) != self._checksum:
            sys.exit(f"{program} changed the file on its way out.")
        return seconds

    def _remote(self, program: str) -> str:
        return "alice:data" if program == "vdi cp" else f"{self._pod}:{HOME}/data"

    def _time(self, program: str, source: str | Path, destination: str | Path) -> float:
        executable = install.VDI if program == "vdi cp" else self._testbed.cluster.kubectl
        os.sync()  # The previous copy's writeback must not slow this one.
        started = time.perf_counter()
        run(self._testbed, executable, "cp", source, destination)
        return time.perf_counter() - started

    def _in_desktop(self, *command: str) -> str:
        return run(self._testbed, self._testbed.cluster.kubectl, "exec", self._pod, "--", *command)


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def run(testbed: Testbed, program: Path, *arguments: str | Path, namespace: str | None = None) -> str:
    flags = [
        f"--kubeconfig={testbed.cluster.kubeconfig}",
        f"--namespace={namespace or testbed.kube.namespace}",
    ]
    return subprocess.run([program, *flags, *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def gateway_mib(testbed: Testbed, pod: str, field: str) -> float:
    """Reads VmRSS, the memory now, or VmHWM, the most so far, of the Pod's largest process."""
    command = ("exec", pod, "--", "sh", "-c", "cat /proc/[0-9]*/status")
    status = run(testbed, testbed.cluster.kubectl, *command, namespace=install.NAMESPACE)
    return max(map(int, re.findall(rf"{field}:\s+(\d+)", status))) / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="of each kind (default: %(default)s)")
    parser.add_argument(
        "--size", type=int, default=200, help="of the timed file, in MB (default: %(default)s)"
    )
    parser.add_argument(
        "--large", type=int, default=2000, help="of the large file, in MB (default: %(default)s)"
    )
    options = parser.parse_args()
    with new_testbed("full") as testbed:
        desktops = Desktops(testbed.kube, testbed.images["full"])
        template = desktops.template(agent={"enabled": True}, resources={"default": LIMITS})
        session = desktops.running(template=template, persistence={"size": "10Gi"})
        pod, url = name_of(session.pod()), session.status()["url"].partition("/desktops/")[0]
        with deployed_gateway(testbed.cluster, testbed.directory, url) as gateway, gateway.server:
            gateway_pod = name_of(gateway.server.leader())
            before = gateway_mib(testbed, gateway_pod, "VmRSS")
            large = Copier(testbed, pod, options.large)
            took = f"{large.upload('vdi cp'):.1f} s in and {large.download('vdi cp'):.1f} s out"
            added = gateway_mib(testbed, gateway_pod, "VmHWM") - before
            print(f"{options.large} MB took {took}, and added {added:.1f} MiB to the gateway", end=" ")
            print(f"(target: under {TARGET_MIB})", flush=True)

            copier, met = Copier(testbed, pod, options.size), [added < TARGET_MIB]
            for title, copy in (("into", copier.upload), ("out of", copier.download)):
                variants = {name: functools.partial(copy, name) for name in ("kubectl cp", "vdi cp")}
                seconds = take_turns(variants, options.runs)
                met.append(report(f"{options.size} MB {title} a desktop", seconds, TARGET_RATIO))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
