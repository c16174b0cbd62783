"""A real S3 server on loopback, and restic, for tests of backups. The server is SeaweedFS."""

import contextlib
import json
import os
import secrets
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import urllib3

from vdi_testkit.binaries import CondaPackage
from vdi_testkit.clusters.local import free_ports
from vdi_testkit.clusters.workspace import Workspace

_SEAWEEDFS = CondaPackage("seaweedfs", "4.18")
_RESTIC = CondaPackage("restic", "0.18.1")


def restic_program() -> Path:
    return _RESTIC.program("restic")


def put_restic_on_path() -> None:
    """Lets the processes that are started from now on find restic, as they do in the product's image."""
    if (folder := str(restic_program().parent)) not in os.environ["PATH"].split(os.pathsep):
        os.environ["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"


class S3Server:
    """Serves for the length of a `with` block."""

    def __init__(self) -> None:
        self.credentials = {
            "AWS_ACCESS_KEY_ID": secrets.token_hex(8),
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
        }
        self.port, self._master, self._filer, *self._others = free_ports(8)

    def __enter__(self) -> Self:
        program = _SEAWEEDFS.program("weed")
        self._workspace = workspace = Workspace(f"vdi-testkit-s3-{secrets.token_hex(4)}", ())
        try:
            access, secret = self.credentials.values()
            keys = [{"accessKey": access, "secretKey": secret}]
            identity = {"name": "tests", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
            config = workspace.write("s3.json", json.dumps({"identities": [identity]}))
            names = ("master.port.grpc", "filer.port.grpc", "s3.port.grpc", "volume.port", "volume.port.grpc")
            ports = dict(zip(names, self._others, strict=True))
            ports |= {"s3.port": self.port, "master.port": self._master, "filer.port": self._filer}
            flags = [
                *(
                    "-ip=127.0.0.1",
                    "-master.telemetry=false",
                    "-s3",
                    "-s3.port.iceberg=0",
                    f"-s3.config={config}",
                ),
                *(f"-{name}={port}" for name, port in ports.items()),
                *(f"-{name}.localSocket={workspace.directory / name}.sock" for name in ("filer", "s3")),
                *(f"-dir={workspace.directory}", "-volume.max=1000", "-master.volumeSizeLimitMB=1024"),
                # The default way to elect a master waits for others, which takes 15 s.
                "-master.raftHashicorp",
            ]
            workspace.spawn("weed", [program, "server", *flags])
            workspace.wait_until(self._answers, "the S3 server", log="weed")
        except BaseException:
            workspace.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._workspace.close()

    def _answers(self) -> bool:
        try:
            return urllib3.request("GET", f"http://127.0.0.1:{self.port}/status", retries=False).status == 200
        except urllib3.exceptions.HTTPError:
            return False

    def make_bucket(self) -> str:
        """Returns the new bucket's name."""
        name = f"bucket-{secrets.token_hex(4)}"
        assert urllib3.request("POST", f"http://127.0.0.1:{self._filer}/buckets/{name}/").status == 201
        return name

    @contextlib.contextmanager
    def full(self, bucket: str) -> Iterator[None]:
        """Puts the bucket over its quota."""
        self._shell(f"fs.configure -locationPrefix=/buckets/{bucket}/ -readOnly -apply")
        try:
            yield
        finally:
            self._shell(f"fs.configure -locationPrefix=/buckets/{bucket}/ -delete -apply")

    def _shell(self, command: str) -> None:
        master = f"-master=127.0.0.1:{self._master}.{self._others[0]}"
        subprocess.run(
            [_SEAWEEDFS.program("weed"), "shell", master],
            input=command,
            text=True,
            check=True,
            capture_output=True,
        )

    def stored_bytes(self, bucket: str, folder: str = "") -> int:
        """The size of the objects under a folder of a bucket."""
        return self._size_of(f"/buckets/{bucket}/{folder}".rstrip("/"))

    def _size_of(self, path: str) -> int:
        url = f"http://127.0.0.1:{self._filer}{path}/?limit=10000"
        response = urllib3.request("GET", url, headers={"Accept": "application/json"})
        entries = (response.json()["Entries"] or []) if response.status == 200 else []
        return sum(
            self._size_of(one["FullPath"]) if one["Mode"] >> 31 else one["FileSize"] for one in entries
        )
