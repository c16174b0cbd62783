"""Where the kit keeps what is slow to fetch or build."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def cache_dir() -> Path:
    """`$XDG_CACHE_HOME/vdi-testkit`, which exists on return. It is safe to delete between runs."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    directory = home.absolute() / "vdi-testkit"
    directory.mkdir(parents=True, exist_ok=True)
    return directory


@contextmanager
def cache_lock(name: str) -> Iterator[None]:
    """Keep other processes from making the same cache entry at the same time."""
    with (cache_dir() / f".{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
