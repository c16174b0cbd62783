"""Runs OpenSSH's sshd for one connection, under the desktop's uid and on no port.

The gateway has admitted the person already, and only the agent holds the other end of sshd's socket. So sshd
asks for no key or password: nss_wrapper shows it an account named "user" with an empty password, whatever the uid
is called in the image. Nothing is written to the home, which may be full.
"""

import asyncio
import contextlib
import functools
import logging
import os
import re
import shlex
import shutil
import socket
import subprocess
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from vdi_agent.errors import ApiError

log = logging.getLogger(__name__)

_NSS_WRAPPER = "libnss_wrapper.so"
_SETTINGS = """\
PasswordAuthentication yes
PermitEmptyPasswords yes
PermitRootLogin yes
PubkeyAuthentication no
KbdInteractiveAuthentication no
AllowUsers user
MaxSessions 100
PrintMotd no
PrintLastLog no
LogLevel ERROR
AcceptEnv COLORTERM GIT_PROTOCOL
Subsystem sftp internal-sftp
"""
# These describe the agent's own process, or are sshd's to set.
_NOT_INHERITED = re.compile(r"_|PWD|OLDPWD|SHLVL|TERM|SSH_(CLIENT|CONNECTION|TTY)")


def is_installed() -> bool:
    return _program() is not None and _has_nss_wrapper()


@contextlib.asynccontextmanager
async def running(host_key: str) -> AsyncIterator[socket.socket]:
    """Yields a non-blocking socket to a new sshd. Programs that it started may outlive the block, as tmux does."""
    with contextlib.ExitStack() as cleanup:
        try:
            scratch = tempfile.TemporaryDirectory(prefix="sshd-", dir=os.environ.get("XDG_RUNTIME_DIR"))
            folder = Path(cleanup.enter_context(scratch))
            environment = _prepare(folder, host_key)
            ours, theirs = map(cleanup.enter_context, socket.socketpair())
            process = await asyncio.create_subprocess_exec(
                *(_program() or "sshd", "-i", "-e", "-f", folder / "config", "-h", folder / "host-key"),
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            log.warning("cannot start sshd: %s", error)
            raise ApiError("sshd-failed") from error
        theirs.close()
        ours.setblocking(False)
        try:
            yield ours
        finally:
            ours.close()  # sshd exits when its connection ends.
            await process.wait()


def _program() -> str | None:
    return shutil.which("sshd", path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/usr/local/sbin")


@functools.cache
def _has_nss_wrapper() -> bool:
    """The dynamic loader complains on stderr of a library that it cannot preload."""
    probe = subprocess.run(
        ["/bin/sh", "-c", ":"], env={"LD_PRELOAD": _NSS_WRAPPER}, capture_output=True, check=False
    )
    return not probe.stderr


def _prepare(folder: Path, host_key: str) -> dict[str, str]:
    """Writes sshd's files, and returns its environment."""
    accounts = {
        # As root, sshd needs an account "sshd" to give up its privileges to.
        "passwd": f"user::{os.getuid()}:{os.getgid()}::{Path.home()}:{folder}/shell\n"
        "sshd:*:65534:65534::/:/bin/false\n",
        "shadow": "user::::::::\n",
        # sshd gives each terminal to the group "tty", and fails unless it is root or has nothing to change.
        "group": f"user:x:{os.getgid()}:\ntty:x:{_group_of_terminals()}:\n"
        + "".join(f"group{gid}:x:{gid}:user\n" for gid in os.getgroups()),
    }
    for name, text in (accounts | {"config": _SETTINGS, "host-key": host_key, "shell": _shell()}).items():
        (folder / name).touch(0o700 if name == "shell" else 0o600)
        (folder / name).write_bytes(os.fsencode(text))
    if os.getuid() == 0:
        Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
    return {"LD_PRELOAD": _NSS_WRAPPER} | {
        f"NSS_WRAPPER_{name.upper()}": str(folder / name) for name in accounts
    }


def _group_of_terminals() -> int:
    controller, terminal = os.openpty()
    try:
        return os.fstat(terminal).st_gid
    finally:
        os.close(controller)
        os.close(terminal)


def _shell() -> str:
    """The account's shell: a script that restores the desktop's environment, which sshd drops.

    sshd's own SetEnv cannot hold a value with a line break, such as a certificate.
    """
    variables = {"SHELL": shutil.which("bash") or "/bin/sh", **os.environ}
    # Debian's /etc/profile resets PATH. The image's /etc/profile.d/desktop-path.sh puts this one back.
    variables["VDI_DESKTOP_PATH"] = variables.get("PATH", os.defpath)
    exports = [
        f"command export {name}={shlex.quote(value)}"
        for name, value in variables.items()
        if name.isascii() and name.isidentifier() and not _NOT_INHERITED.fullmatch(name)
    ]
    return "\n".join(["#!/bin/sh", *exports, '[ "$#" -gt 0 ] || set -- -l', 'exec "$SHELL" "$@"', ""])
