"""Temporary names for uploads, and the removal of those that a killed agent left behind.

Each temporary name is recorded in one folder before it is used, so that finding leftovers takes no search of
the home. The record is a link to the folder that holds the name.
"""

import contextlib
import os
import re
import secrets
from collections.abc import Iterator
from pathlib import Path

_RECORDS = ".local/state/vdi-agent/uploads"
_TEMPORARY = re.compile(rb"\.vdi-upload-[0-9a-f]{32}")


def is_temporary(name: bytes) -> bool:
    return _TEMPORARY.fullmatch(name) is not None


@contextlib.contextmanager
def temporary_name(folder: int) -> Iterator[bytes]:
    """Yields a free name in the open folder, and afterwards removes whatever has that name."""
    name = f".vdi-upload-{secrets.token_hex(16)}"
    record = Path.home() / _RECORDS / name
    # The folder may be a writable volume in a home that is full or read-only.
    with contextlib.suppress(OSError):
        record.parent.mkdir(parents=True, exist_ok=True)
        record.symlink_to(Path(f"/proc/self/fd/{folder}").readlink())
    try:
        yield name.encode()
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(name, dir_fd=folder)
        with contextlib.suppress(OSError):
            record.unlink()


def remove_leftovers() -> None:
    """Must not run while this process has an upload."""
    with contextlib.suppress(OSError):
        for record in (Path.home() / _RECORDS).iterdir():
            if is_temporary(os.fsencode(record.name)):
                with contextlib.suppress(OSError):
                    (record / record.name).unlink(missing_ok=True)
                    record.unlink()
