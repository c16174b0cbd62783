"""How long a home's first backup takes beside plain restic, and how much a second one stores.

Run as root: `python benchmarks/backups.py`. It boots the embedded cluster and an S3 server, and exits 1 if a target
is missed. Plain restic runs `init` and `backup` in a copy of the Job's Pod, so it has the same image, limits and
home. Each run has an empty bucket, and is timed from its container's start to its end, which kubelet gives in whole
seconds.
"""

import argparse
import copy
import os
import random
import secrets
import sys
from datetime import datetime
from pathlib import Path

from starts import Testbed, new_testbed, report, take_turns

from vdi_testkit.fakes.job_runner import folder_of_claim
from vdi_testkit.kube import Object, name_of
from vdi_testkit.s3 import S3Server
from vdi_testkit.vdi.backups import POLICY, Repository, back_up
from vdi_testkit.vdi.sessions import Desktops
from vdi_testkit.waiting import eventually
from vdi_testkit.watcher import Watcher

TARGET_RATIO = 1.2
TARGET_PERCENT = 1
MB = 10**6


def fill(home: Path, megabytes: int) -> None:
    """Writes four fifths as random files of 8 MB, and the rest as 20 kB text files."""
    generator = random.Random(1)
    words = [generator.randbytes(4).hex() for _ in range(5000)]
    for number in range(megabytes // 10):
        folder = home / f"project-{number}"
        folder.mkdir()
        (folder / "data").write_bytes(generator.randbytes(8 * MB))
        for note in range(100):
            (folder / f"note-{note}").write_text(" ".join(generator.choices(words, k=20_000 // 9)))
    os.sync()


def seconds_of(pod: Object) -> float:
    ended = pod["status"]["containerStatuses"][0]["state"]["terminated"]
    if ended["exitCode"]:
        sys.exit(f"{name_of(pod)} failed: {ended.get('message')}")
    return (datetime.fromisoformat(ended["finishedAt"]) - datetime.fromisoformat(ended["startedAt"])).seconds


class Backups:
    def __init__(self, testbed: Testbed, server: S3Server) -> None:
        self._kube, self._server = testbed.kube, server
        self._address = testbed.cluster.expose(server.port)
        desktops = Desktops(testbed.kube, testbed.images["minimal"])
        self._session = desktops.running(template=desktops.template(persistence=POLICY))
        self._session.suspend()
        self.home = folder_of_claim(testbed.kube, name_of(self._session.claim()))
        self._job_pod: Object = {}

    def in_new_bucket(self) -> float:
        self.repository = Repository(self._kube, self._server, self._address)
        self.repository.write_secret()
        return self.again()

    def again(self) -> float:
        seen: list[Object] = []
        with Watcher(self._kube, "Pod", seen.append):
            if failure := back_up(self._session).get("lastFailure"):
                sys.exit(failure["message"])
            eventually(lambda: not self._kube.list("Job"), what="the Job to go")
        self._job_pod = seen[-1]
        return seconds_of(self._job_pod)

    def stored_bytes(self) -> int:
        return self._server.stored_bytes(self.repository.bucket)

    def with_plain_restic(self) -> float:
        location = f"s3:http://{self._address}:{self._server.port}/{self._server.make_bucket()}"
        variables = {"RESTIC_REPOSITORY": location, "RESTIC_PASSWORD": "plain", "RESTIC_CACHE_DIR": "/tmp"}
        spec, name = copy.deepcopy(self._job_pod["spec"]), f"plain-{secrets.token_hex(4)}"
        spec["volumes"] = [{"name": "input", "emptyDir": {}}, *spec["volumes"][1:]]
        [container] = spec["containers"]
        container |= {"command": ["sh", "-c"], "args": ["restic init && restic backup --quiet /home"]}
        container["env"] += [
            {"name": name, "value": value} for name, value in (variables | self._server.credentials).items()
        ]
        self._kube.create("Pod", name, spec=spec)
        return seconds_of(
            eventually(
                lambda: self._kube.get("Pod", name),
                lambda pod: pod["status"]["phase"] in ("Succeeded", "Failed"),
                timeout=600,
            )
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="of each kind (default: %(default)s)")
    parser.add_argument("--size", type=int, default=1000, help="of the home, in MB (default: %(default)s)")
    options = parser.parse_args()
    with new_testbed("minimal") as testbed, S3Server() as server:
        backups = Backups(testbed, server)
        fill(backups.home, options.size)
        backups.in_new_bucket()  # This warms the page cache for both, and gives the Pod to copy.
        variants = {"plain restic": backups.with_plain_restic, "vdi backup": backups.in_new_bucket}
        is_quick = report(
            f"A first backup of {options.size} MB", take_turns(variants, options.runs), TARGET_RATIO
        )

        first = backups.stored_bytes()
        with (backups.home / "project-0/note-0").open("a") as note:
            note.write("One more line.")
        seconds, added = backups.again(), backups.stored_bytes() - first
        percent = 100 * added / first
        print(f"The first stored {first / MB:.0f} MB. After one small change, a second took {seconds:.0f} s")
        print(f"and stored {added / 1000:.0f} kB, or {percent:.4f}% (target: under {TARGET_PERCENT}%)")
    return 0 if is_quick and percent < TARGET_PERCENT else 1


if __name__ == "__main__":
    sys.exit(main())
