"""Runs the node's own programs."""

import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

_CRIU_OPTIONS = (
    "tcp-close",  # Its next Pod has another address.
    "network-lock skip",
    "ghost-limit 1G",  # Browsers share memory through deleted files.
)


class Fault(Exception):
    """The message is for a person."""


def run(*command: str | Path, environment: dict[str, str] | None = None) -> str:
    """The program inherits a Pod's lock, which so lasts until it ends, even if this process is killed."""
    done = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        close_fds=False,
        env=environment,
    )
    if done.returncode:
        ending = " ".join(done.stderr.strip().splitlines()[-2:]) or f"exit code {done.returncode}"
        raise Fault(f"{command[0]} failed: {ending}")
    return done.stdout


def criu_environment(folder: Path, options: Sequence[str] = ()) -> dict[str, str]:
    """runc has no flags for these options, but the CRIU that it starts reads them from a file."""
    config = folder / "criu.conf"
    config.write_text("".join(f"{option}\n" for option in (*_CRIU_OPTIONS, *options)))
    return os.environ | {"CRIU_CONFIG_FILE": str(config)}


def criu_complaint(log: Path) -> str | None:
    """Its first errors name the cause, and the rest follow from them."""
    text = log.read_text(errors="replace") if log.exists() else ""
    errors = re.findall(r"Error \([^)]*\): (.+)", text)
    return f"CRIU says: {'; '.join(errors[:3])[:600]}" if errors else None
