"""Where checkpoints are kept: a folder on the node, or one that several nodes have mounted."""

import hashlib
import hmac
import os
import re
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from .folder import UID, Json, read_json, write_json
from .programs import Fault

FORMAT = 1
NAME = re.compile(
    f"(?P<namespace>[a-z0-9-]{{1,63}})_(?P<session>[a-z0-9.-]{{1,63}})_(?P<uid>{UID})_(?P<pod>{UID})"
)

_MANIFEST = "manifest.json"
_PARTIAL, _USED = "+partial", "+used"


class Unusable(Fault):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def _missing() -> Unusable:
    return Unusable("CheckpointMissing", "the store holds no checkpoint for this Pod")


def _damaged(how: str) -> Unusable:
    return Unusable("CheckpointDamaged", f"the checkpoint is damaged: {how}")


@dataclass(frozen=True)
class Store:
    path: Path

    def identity(self) -> str:
        """Nodes that read the same one share the store."""
        marker = self.path / "store-id"
        if not marker.exists():
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            with suppress(FileExistsError), marker.open("x") as file:
                file.write(secrets.token_hex(8))
        if not re.fullmatch("[0-9a-f]{16}", identity := marker.read_text(errors="replace")):
            raise Fault(f"the store's file {marker.name} is damaged; delete it")
        return identity

    def names(self) -> set[str]:
        """Of checkpoints in any state."""
        names = {path.name.partition("+")[0] for path in self.path.iterdir()}
        return set(filter(NAME.fullmatch, names))

    def lack_of_room(self) -> str | None:
        """CRIU reports a full disk as a short write."""
        return "the store is full" if shutil.disk_usage(self.path).free < 2**20 else None

    def remove(self, name: str) -> None:
        for suffix in ("", _PARTIAL, _USED):
            with suppress(FileNotFoundError):
                shutil.rmtree(self._place(name, suffix))

    def begin(self, name: str) -> Path:
        """A folder to fill. It is no checkpoint until `finish`."""
        self.remove(name)
        self._place(name, _PARTIAL).mkdir(mode=0o700)
        return self._place(name, _PARTIAL)

    def finish(self, name: str, facts: Json) -> int:
        """Returns its size in bytes."""
        partial = self._place(name, _PARTIAL)
        files = sorted(path for path in partial.iterdir() if not path.is_symlink())
        digests = {path.name: _digest(path) for path in files}
        write_json(partial / _MANIFEST, {"format": FORMAT, "files": digests, **facts})
        size = sum(path.stat().st_size for path in files)
        for path in (*files, partial):
            _flush(path)
        partial.rename(self._place(name))
        _flush(self.path)
        return size

    @contextmanager
    def used(self, name: str, pod: str, token: str) -> Iterator[tuple[Path, Json]]:
        """Hands a checkpoint out once, whole, and only to the Pod that it is for. Then it is removed."""
        manifest = self._manifest(name)
        seal = hashlib.sha256(token.encode(errors="replace")).hexdigest()
        if not (hmac.compare_digest(seal, manifest["seal"]) and pod == manifest["pod"]):
            raise _missing()
        try:
            place = self._place(name).rename(self._place(name, _USED))
        except FileNotFoundError:
            raise _missing() from None
        try:
            for file, digest in manifest["files"].items():
                if not (place / file).is_file() or _digest(place / file) != digest:
                    raise _damaged(f"{file} is not as it was written")
            yield place, manifest
        finally:
            shutil.rmtree(place, ignore_errors=True)

    def _manifest(self, name: str) -> Json:
        if not (NAME.fullmatch(name) and self._place(name).exists()):
            raise _missing()
        if not is_private(self._place(name)):
            raise _damaged("others than root could have written it")
        try:
            manifest = read_json(self._place(name) / _MANIFEST)
        except ValueError:
            manifest = None
        if isinstance(manifest, dict) and manifest.get("format", FORMAT) != FORMAT:
            raise Unusable("CheckpointMismatch", "the checkpoint has the format of a later release")
        kinds = {"files": dict, "traits": dict, "seal": str, "pod": str}
        if not isinstance(manifest, dict) or any(type(manifest.get(key)) is not kinds[key] for key in kinds):
            raise _damaged("its manifest cannot be read")
        return manifest

    def _place(self, name: str, suffix: str = "") -> Path:
        if not NAME.fullmatch(name):
            raise Fault(f"{name!r} is not the name of a checkpoint")
        return self.path / (name + suffix)


def is_private(folder: Path) -> bool:
    found = folder.lstat()
    return stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid() and not found.st_mode & 0o077


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
