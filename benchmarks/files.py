"""How fast `vdi cp` and the HTTP route move a file beside `kubectl cp`, and what memory that costs the gateway.

Run as root: `python benchmarks/files.py`. It boots the embedded cluster, and exits 1 if a target is missed.
Each copy is timed as a whole command, with its start and its sign-in. `vdi cp` reaches the gateway's Pod through
a relay that takes the place of an Ingress, without TLS. It syncs an upload to the disk, and `kubectl cp` does not.
curl stands for a browser that is signed in already: it makes the same single request.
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

from vdi_testkit.clients.visitor import Visitor, api_path
from vdi_testkit.kube import name_of
from vdi_testkit.system_packages import ensure_programs
from vdi_testkit.vdi import install
from vdi_testkit.vdi.gateway import deployed_gateway
from vdi_testkit.vdi.sessions import Desktops, Session

TARGET_RATIO = 1.0
TARGET_MIB = 50
MB = 10**6
HOME = "/home/user"
# A browser sends no Expect header.
CURL = ("curl", "--silent", "--show-error", "--fail", "--noproxy", "*", "--header", "Expect:")


class Copier:
    """Copies one file of random bytes to a desktop and back, with each program."""

    def __init__(self, testbed: Testbed, session: Session, megabytes: int) -> None:
        self._testbed, self._pod = testbed, name_of(session.pod())
        self._url, self._headers = sign_in(testbed, session)
        # The desktop is ready when its display is, which may be before its agent listens.
        subprocess.run(
            [*CURL, *self._headers, "--retry", "5", "--head", self._url.removesuffix("data")],
            check=True,
            stdout=subprocess.DEVNULL,
        )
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
        return {"vdi cp": "alice:data", "kubectl cp": f"{self._pod}:{HOME}/data", "curl": self._url}[program]

    def _time(self, program: str, source: str | Path, destination: str | Path) -> float:
        executable = install.VDI if program == "vdi cp" else self._testbed.cluster.kubectl
        os.sync()  # The previous copy's writeback must not slow this one.
        started = time.perf_counter()
        if program == "curl":
            file = ("--output", destination, source) if source == self._url else ("-T", source, destination)
            subprocess.run([*CURL, *self._headers, *file], check=True)
        else:
            run(self._testbed, executable, "cp", source, destination)
        return time.perf_counter() - started

    def _in_desktop(self, *command: str) -> str:
        return run(self._testbed, self._testbed.cluster.kubectl, "exec", self._pod, "--", *command)


def sign_in(testbed: Testbed, session: Session) -> tuple[str, list[str]]:
    """Returns the file's URL, and curl's flags for the headers that a browser would send to it."""
    link = run(testbed, install.VDI, "connect", session.name, "--no-browser").strip()
    visitor, path = Visitor(link.partition("/desktops/")[0]), api_path(session, "files/data")
    answer = visitor.post(api_path(session, "ticket"), {"ticket": link.partition("#ticket=")[2]})
    if answer.status != 204:
        sys.exit(f"The gateway refused the ticket: {answer.data!r}")
    headers = [f"{name}: {value}" for name, value in visitor.headers(path).items()]
    return visitor.url + path, [word for header in headers for word in ("--header", header)]


def compare(copier: Copier, megabytes: int, runs: int) -> list[bool]:
    met = []
    for title, copy in (("into", copier.upload), ("out of", copier.download)):
        variants = {name: functools.partial(copy, name) for name in ("kubectl cp", "vdi cp", "curl")}
        seconds = take_turns(variants, runs)
        for ours in ("vdi cp", "curl"):
            pair = {name: seconds[name] for name in ("kubectl cp", ours)}
            met.append(report(f"{megabytes} MB {title} a desktop", pair, TARGET_RATIO))
    return met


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
        "--sizes",
        type=int,
        nargs="+",
        default=[200, 1000],
        help="of the timed files, in MB (default: %(default)s)",
    )
    parser.add_argument(
        "--large", type=int, default=2000, help="of the large file, in MB (default: %(default)s)"
    )
    options = parser.parse_args()
    ensure_programs({"curl": "curl"})
    with new_testbed("full") as testbed:
        desktops = Desktops(testbed.kube, testbed.images["full"])
        template = desktops.template(agent={"enabled": True}, resources={"default": LIMITS})
        session = desktops.running(template=template, persistence={"size": "10Gi"})
        url = install.gateway_url(testbed.cluster)
        with deployed_gateway(testbed.cluster, testbed.directory, url) as gateway, gateway.server:
            gateway_pod = name_of(gateway.server.leader())
            before = gateway_mib(testbed, gateway_pod, "VmRSS")
            large = Copier(testbed, session, options.large)
            took = f"{large.upload('vdi cp'):.1f} s in and {large.download('vdi cp'):.1f} s out"
            added = gateway_mib(testbed, gateway_pod, "VmHWM") - before
            print(f"{options.large} MB took {took}, and added {added:.1f} MiB to the gateway", end=" ")
            print(f"(target: under {TARGET_MIB})", flush=True)

            met = [added < TARGET_MIB]
            for size in options.sizes:
                met += compare(Copier(testbed, session, size), size, options.runs)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
