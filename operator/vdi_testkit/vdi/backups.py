"""A backup repository, and backups and restores, as a test handles them: through the API and stock restic."""

import contextlib
import hmac
import json
import os
import secrets
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vdi_testkit.fakes.job_runner import JobRunner
from vdi_testkit.kube import Kube, Object, condition
from vdi_testkit.s3 import S3Server, restic_program
from vdi_testkit.vdi import install
from vdi_testkit.vdi.sessions import Session
from vdi_testkit.waiting import eventually

SECRET = "home-backups"
BACKUP_ANNOTATION = "vdi-operator.dev/backup"
POLICY = {"backup": {"schedule": "0 3 29 2 *", "repositorySecret": SECRET}}
"""A template's `persistence`, with a schedule that leaves it to a test when a backup is made."""

JOB_TIMEOUT = 120


@contextlib.contextmanager
def unused_repository(kube: Kube) -> Iterator[None]:
    """A valid Secret, for tests whose Jobs run nothing."""
    system = kube.within(install.NAMESPACE)
    entries = {"RESTIC_REPOSITORY": "s3:http://127.0.0.1:1/unused", "RESTIC_PASSWORD": secrets.token_hex(16)}
    system.request("POST", system.path("Secret"), {"metadata": {"name": SECRET}, "stringData": entries})
    try:
        yield
    finally:
        system.delete("Secret", SECRET)


@dataclass
class Repository:
    """A new bucket, and the Secret that names it. `address` is where the cluster's Pods reach the server."""

    kube: Kube
    server: S3Server
    address: str
    password: str = field(default_factory=lambda: secrets.token_hex(16))
    jobs: JobRunner | None = None
    """What runs the Jobs where Pods are not real."""

    def __post_init__(self) -> None:
        self.kube = self.kube.within(install.NAMESPACE)
        self.bucket = self.server.make_bucket()

    def write_secret(self, **changes: str) -> None:
        """Creates the Secret, or puts it right. `changes` replace its entries."""
        location = f"s3:http://{self.address}:{self.server.port}/{self.bucket}"
        entries = {"RESTIC_REPOSITORY": location, "RESTIC_PASSWORD": self.password, **self.server.credentials}
        self.delete_secret()
        body = {"metadata": {"name": SECRET}, "stringData": entries | changes}
        self.kube.request("POST", self.kube.path("Secret"), body)

    def delete_secret(self) -> None:
        if self.kube.find("Secret", SECRET):
            self.kube.delete("Secret", SECRET)

    def stock_restic(self, session: Session) -> "StockRestic":
        body = session.read()
        namespace, claim = body["metadata"]["namespace"], body["status"]["claimName"]
        home = f"{namespace}/{session.name}/{body['spec']['user']}"
        variables = {
            "RESTIC_REPOSITORY": f"s3:http://127.0.0.1:{self.server.port}/{self.bucket}/{namespace}/{claim}",
            "RESTIC_PASSWORD": hmac.digest(self.password.encode(), home.encode(), "sha256").hex(),
        }
        return StockRestic(variables | self.server.credentials)


@dataclass(frozen=True)
class StockRestic:
    """restic on this machine, with one home's repository."""

    variables: dict[str, str]

    def __call__(self, *arguments: str | Path, cwd: Path | None = None) -> str:
        command = [restic_program(), "--no-cache", *arguments]
        done = subprocess.run(
            command, env=os.environ | self.variables, cwd=cwd, capture_output=True, text=True
        )
        assert done.returncode == 0, f"restic {arguments[0]} exited with {done.returncode}: {done.stderr}"
        return done.stdout

    def snapshots(self) -> list[Object]:
        found: list[Object] = json.loads(self("snapshots", "--json", "--no-lock"))
        return found


def record_of(session: Session) -> Object:
    """The session's VDIHomeBackup, once the operator has written its status."""
    __tracebackhide__ = True
    return eventually(
        lambda: session.kube.get("VDIHomeBackup", session.status()["claimName"]),
        lambda record: "reason" in record["status"],
        what=f"the VDIHomeBackup of {session.name}",
    )


def request_backup(session: Session) -> None:
    session.kube.patch(
        "VDISession", session.name, {"metadata": {"annotations": {BACKUP_ANNOTATION: secrets.token_hex(4)}}}
    )


def back_up(session: Session) -> Object:
    """Asks for a backup, and returns the status of the VDIHomeBackup once that has ended, well or badly."""
    __tracebackhide__ = True
    eventually(session.claim, lambda claim: claim["status"]["phase"] == "Bound", what="a bound home")
    earlier = record_of(session)["status"].get("observedRequest")
    request_backup(session)
    ended: Object = eventually(
        lambda: record_of(session)["status"],
        lambda status: status.get("observedRequest") != earlier,
        what="the backup to end",
        timeout=JOB_TIMEOUT,
    )
    return ended


def create_restore(kube: Kube, session: str, **spec: Any) -> str:
    """Returns the VDIRestore's name, without waiting."""
    name = f"restore-{secrets.token_hex(4)}"
    kube.create("VDIRestore", name, spec={"session": session} | spec)
    return name


def end_of_restore(kube: Kube, name: str) -> Object:
    """Returns the status of a VDIRestore once it is Complete or Failed."""
    __tracebackhide__ = True
    ended: Object = eventually(
        lambda: kube.get("VDIRestore", name)["status"],
        lambda status: condition(status, "Complete") or condition(status, "Failed"),
        what="the restore to end",
        timeout=JOB_TIMEOUT,
    )
    return ended


def restore(session: Session, **spec: Any) -> Object:
    __tracebackhide__ = True
    return end_of_restore(session.kube, create_restore(session.kube, session.name, **spec))
