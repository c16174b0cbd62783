"""The node's folder: the runtime, and what is known of each Pod that hibernates or is restored."""

import fcntl
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .programs import Fault

Json = dict[str, Any]

UID = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def read_json(path: Path) -> Json | None:
    try:
        content: Json = json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
    return content


def write_atomically(path: Path, content: bytes, mode: int = 0o600) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, content: Json) -> None:
    write_atomically(path, json.dumps(content).encode())


@dataclass(frozen=True)
class PodFolder:
    """CRIU's logs are here too."""

    path: Path

    @property
    def attempt(self) -> Path:
        """The last request for a checkpoint and, once there is one, its outcome."""
        return self.path / "attempt.json"

    @property
    def restore_begun(self) -> Path:
        return self.path / "restore-begun"

    @property
    def start(self) -> Path:
        """Whether its desktop was restored."""
        return self.path / "start.json"

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(mode=0o700, exist_ok=True)
        with (self.path / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            os.set_inheritable(lock.fileno(), True)
            yield


@dataclass(frozen=True)
class Folder:
    """runc.sh knows `held` and `restored` too."""

    path: Path

    @property
    def settings(self) -> Path:
        return self.path / "settings.json"

    def create(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in ("held", "restored", "pods"):
            (self.path / name).mkdir(mode=0o700, exist_ok=True)

    def store_path(self) -> Path:
        return Path(json.loads(self.settings.read_bytes())["store"])

    def pod(self, uid: str) -> PodFolder:
        if not re.fullmatch(UID, uid):
            raise Fault(f"{uid!r} is not the UID of a Pod")
        return PodFolder(self.path / "pods" / uid)

    def pods(self) -> list[PodFolder]:
        return [PodFolder(path) for path in (self.path / "pods").iterdir()]

    def hold(self, container: str, pod: str) -> None:
        write_atomically(self.path / "held" / container, pod.encode())

    def held_in(self, pod: str) -> list[Path]:
        held = []
        for path in (self.path / "held").glob("[!.]*"):
            with suppress(FileNotFoundError):
                held += [path] if path.read_text() == pod else []
        return held

    def mark_restored(self, container: str) -> None:
        (self.path / "restored" / container).touch()

    def forget(self, pod: str) -> None:
        for held in self.held_in(pod):
            held.unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            shutil.rmtree(self.pod(pod).path)
