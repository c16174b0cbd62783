"""Runs one restic command, reads its JSON output, and turns its failures into a `BackupError`."""

import asyncio
import contextlib
import json
import os
import re
import tempfile
import time
from collections import deque
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vdi_operator.restic.errors import BackupError, Fault, NoRepository
from vdi_operator.restic.repository import Repository

# https://restic.readthedocs.io/en/stable/075_scripting.html#exit-codes
_SOME_FILES_UNREADABLE, _NO_REPOSITORY, _LOCKED, _WRONG_PASSWORD = 3, 10, 11, 12

# restic retries each request for 15 minutes, with growing pauses, and has no flag to shorten that. It is stopped
# once a pause is long, or sooner if its first read or its first write keeps failing and no work would be lost.
_LONGEST_PAUSE_SECONDS = 30
_FIRST_REQUEST_ATTEMPTS = 3
_FIRST_REQUEST_SECONDS = 240  # restic writes its lock again after 5 minutes.
_FIRST_REQUESTS = ("Stat(<config/", "Load(<config/", "Save(<lock/")
_RETRY = re.compile(r"(?P<request>.*) returned error, retrying after (?P<pause>\S+): (?P<cause>.*)")

_FAULTS_BY_TEXT = {
    Fault.REPOSITORY_FULL: re.compile(
        "quota|insufficient storage|no space left|storage.?full|minimum free|no (more )?(writable|free) volume",
        re.I,
    ),
    Fault.ACCESS_DENIED: re.compile(
        "access.?denied|access key|signature|unauthori[sz]ed|forbidden|authentication", re.I
    ),
    Fault.REPOSITORY_UNREACHABLE: re.compile(
        "dial tcp|connection re|timeout|no such host|x509|tls:|unavailable|bad gateway|EOF", re.I
    ),
}
_OPENINGS = {
    Fault.REPOSITORY_FULL: "The storage is full",
    Fault.REPOSITORY_NOT_WRITABLE: "The storage refuses to write, and may be full",
    Fault.ACCESS_DENIED: "The storage refuses the credentials",
    Fault.REPOSITORY_UNREACHABLE: "The repository cannot be reached",
    Fault.RESTIC_FAILED: "restic failed",
}
_LONGEST_LINE = 1 << 24
_LONGEST_CAUSE = 500
_SECONDS_TO_UNLOCK = 10


@dataclass(frozen=True, slots=True)
class Restic:
    repository: Repository
    environment: Mapping[str, str]
    scratch: Path
    files: Path
    command: Sequence[str] = ("restic",)

    async def run(self, *arguments: str, cwd: Path | None = None) -> list[Any]:
        return [message async for message in self.stream(*arguments, cwd=cwd)]

    async def stream(self, *arguments: str, cwd: Path | None = None) -> AsyncGenerator[Any, None]:
        """Yields each line of restic's JSON output, and at the end the errors that it reported for single files."""
        process = await asyncio.create_subprocess_exec(
            *(*self.command, "--json", "--quiet", *arguments),
            cwd=cwd,
            env=self.environment,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            limit=_LONGEST_LINE,
        )
        assert process.stdout
        errors = _Errors(process)
        reading = asyncio.create_task(errors.read())
        try:
            async for line in process.stdout:
                if line.startswith((b"{", b"[{", b"[]")):  # Some commands also print text.
                    yield json.loads(line)
            await reading
            code = await process.wait()
        finally:
            reading.cancel()
            await _stop(process)
        if code and (arguments[0], code) != ("backup", _SOME_FILES_UNREADABLE):
            raise self._failure(code, errors)
        for error in errors.of_files:
            yield error

    def _failure(self, code: int, errors: "_Errors") -> BackupError:
        if code == _NO_REPOSITORY:
            return NoRepository()
        if code == _WRONG_PASSWORD:
            message = (
                "RESTIC_PASSWORD is not the one that this home's backups were made with. Put that one back."
            )
            return BackupError(Fault.WRONG_PASSWORD, message)
        if code == _LOCKED:
            return BackupError(Fault.REPOSITORY_LOCKED, "Another restic process has locked the repository.")
        cause = " ".join(self.repository.redact(errors.cause() or f"exit code {code}").split())
        # An error about a file in the home must not be mistaken for a fault of the storage.
        found = (
            fault for fault, text in _FAULTS_BY_TEXT.items() if text.search(cause) and not errors.of_files
        )
        fault = next(found, errors.likely_fault)
        return BackupError(fault, f"{_OPENINGS[fault]}: {cause[-_LONGEST_CAUSE:].rstrip('.')}.")


class _Errors:
    """Follows restic's standard error, and stops a restic that keeps retrying."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process
        self._last_lines: deque[str] = deque(maxlen=3)
        self._fatal: str | None = None
        self._began = time.monotonic()
        self._early_failures = 0
        self._gave_up_on: str | None = None
        self.likely_fault = Fault.RESTIC_FAILED
        self.of_files: deque[dict[str, Any]] = deque(maxlen=100_000)

    def cause(self) -> str:
        """Of an error about a file, this has only the end, such as "permission denied", and not the file's name."""
        of_file = self.of_files[0]["error"]["message"].rpartition(": ")[2] if self.of_files else None
        return self._gave_up_on or of_file or self._fatal or " ".join(self._last_lines)

    async def read(self) -> None:
        assert self._process.stderr
        async for data in self._process.stderr:
            line = data.decode(errors="replace").strip()
            if line.startswith('{"message_type":"error"'):
                self.of_files.append(json.loads(line))
            elif line.startswith('{"message_type":"exit_error"'):
                self._fatal = json.loads(line)["message"].partition("\nIs there a repository")[0]
            elif (retry := _RETRY.fullmatch(line)) and self._is_hopeless(retry) and not self._gave_up_on:
                self._gave_up_on = retry["cause"]
                # Some servers answer a write over their quota with no more than "internal error".
                is_write = retry["request"].startswith("Save(")
                self.likely_fault = (
                    Fault.REPOSITORY_NOT_WRITABLE if is_write else Fault.REPOSITORY_UNREACHABLE
                )
                with contextlib.suppress(ProcessLookupError):
                    self._process.kill()  # Asked politely, it would first try to remove its lock.
            else:
                self._last_lines.append(line)

    def _is_hopeless(self, retry: re.Match[str]) -> bool:
        is_early = time.monotonic() - self._began < _FIRST_REQUEST_SECONDS
        self._early_failures += is_early and retry["request"].startswith(_FIRST_REQUESTS)
        seconds = re.fullmatch(r"(\d+m)?([\d.]+)s", retry["pause"])
        is_long = seconds is not None and (bool(seconds[1]) or float(seconds[2]) >= _LONGEST_PAUSE_SECONDS)
        is_full = _FAULTS_BY_TEXT[Fault.REPOSITORY_FULL].search(retry["cause"]) is not None
        return is_long or is_full or self._early_failures >= _FIRST_REQUEST_ATTEMPTS


async def _stop(process: asyncio.subprocess.Process) -> None:
    """Ends a restic that is still running, and gives it time to remove its lock."""
    with contextlib.suppress(ProcessLookupError):
        try:
            process.terminate()
            async with asyncio.timeout(_SECONDS_TO_UNLOCK):
                await process.communicate()
        except TimeoutError:
            process.kill()
            await process.wait()


@contextlib.contextmanager
def open_restic(repository: Repository) -> Iterator[Restic]:
    """Writes the repository's files to scratch space, for the length of the block."""
    with tempfile.TemporaryDirectory(prefix="restic-") as folder:
        scratch, paths = Path(folder), {}
        # The files' folder has a name of its own that cannot be guessed. `confinement.py` relies on that.
        with tempfile.TemporaryDirectory(prefix="files-") as files:
            for name, text in repository.files.items():
                paths[name] = str(Path(files, name))
                Path(paths[name]).write_text(text)
            variables = {name: paths.get(value, value) for name, value in repository.variables.items()}
            inherited = {name: value for name, value in os.environ.items() if not name.startswith("RESTIC_")}
            own = {"RESTIC_CACHE_DIR": folder, "TMPDIR": folder}
            yield Restic(repository, inherited | variables | own, scratch, Path(files))
