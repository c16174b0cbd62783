"""Finds a Chromium and a Firefox for the tests, also where the kit cannot install Debian's."""

import platform
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from vdi_testkit.binaries import CondaPackage
from vdi_testkit.cache import cache_lock
from vdi_testkit.system_packages import (
    SystemPackageError,
    ensure_programs,
    find_program,
    installation_blocker,
)

ADVICE = "Install Google Chrome, or a Chromium that is not a snap, and run the tests again."

_INSTALLED_BROWSERS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
)
_INSTALLED_FIREFOXES = ("firefox", "/Applications/Firefox.app/Contents/MacOS/firefox")
_FIREFOX = CondaPackage("firefox", "157.0")


def system_browser(program: str) -> Path | None:
    """`program`, which is installed first if this is Debian and we may, or else any Chrome or Chromium."""
    return _debian_or_installed(program, _INSTALLED_BROWSERS)


def firefox_program() -> Path:
    """Debian's Firefox ESR, which is installed first if we may, or else any Firefox, or else conda-forge's."""
    installed = _debian_or_installed("firefox-esr", _INSTALLED_FIREFOXES)
    # conda-forge's `firefox` is a shell script, which geckodriver refuses.
    return installed or _FIREFOX.program("FirefoxApp/firefox")


def download_browser(destination: Path) -> None:
    """Have Playwright fetch its own Chromium, unless it is already at `destination`, where Playwright keeps it."""
    with cache_lock("playwright"):
        if destination.exists():
            return
        print("Downloading Playwright's Chromium", file=sys.stderr, flush=True)
        command = [sys.executable, "-m", "playwright", "install", "--no-shell", "chromium"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemPackageError(
            f"No browser is installed, and Playwright could not download its own. {ADVICE}\n"
            f"{(done.stdout + done.stderr).strip()}"
        )


def _debian_or_installed(program: str, alternatives: Sequence[str]) -> Path | None:
    # Ubuntu's package of the same name only installs the snap.
    if _is_debian() and not installation_blocker({program: program}):
        ensure_programs({program: program})
    found = (find_program(name) for name in (program, *alternatives))
    return next((path for path in found if path and not _is_snap(path)), None)


def _is_debian() -> bool:
    try:
        return platform.freedesktop_os_release()["ID"] == "debian"
    except OSError:
        return False


def _is_snap(program: Path) -> bool:
    """A snap is confined, with a /tmp of its own. It is started by a link to `snap`, or by a script."""
    if program.resolve().name == "snap":
        return True
    with program.open("rb") as file:
        start = file.read(4096)
    return start.startswith(b"#!") and b"/snap/bin/" in start
