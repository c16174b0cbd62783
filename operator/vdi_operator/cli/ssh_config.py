"""The settings with which OpenSSH reaches a desktop, for `vdi ssh` and for the block that `--config` prints."""

import shlex
import subprocess
import sys
from pathlib import Path

from vdi_operator.api.meta import Key
from vdi_operator.cli.cluster import Cluster
from vdi_operator.cli.command import GatewayFlags
from vdi_operator.cli.terminal import Failure

_FIXED = {
    "User": "user",
    # The gateway admits the person. The desktop is not trusted, so it is offered no key, agent or display.
    "PreferredAuthentications": "none",
    "ForwardAgent": "no",
    "ForwardX11": "no",
    # The gateway's certificate and routing identify the desktop, so its host key has nothing to add.
    "StrictHostKeyChecking": "no",
    "UserKnownHostsFile": "/dev/null",
    "LogLevel": "ERROR",
    "ServerAliveInterval": "30",
}


def host_alias(session: Key) -> str:
    return f"{session.name}.{session.namespace}.vdi"


def ssh_settings(cluster: Cluster, session: Key, flags: GatewayFlags) -> dict[str, str]:
    return {"ProxyCommand": _command_line(_proxy_command(cluster, session, flags)), **_FIXED}


def _proxy_command(cluster: Cluster, session: Key, flags: GatewayFlags) -> list[str]:
    """Names everything, because an editor runs it with another PATH, folder and KUBECONFIG than this shell's."""
    login = cluster.client.login
    # -P keeps Python from importing modules out of the folder that ssh runs in.
    words = [Path(sys.executable).as_posix(), "-P", "-m", "vdi_operator", "ssh", session.name, "--stdio"]
    files = [Path(file).absolute().as_posix() for file in login.files]
    words += [f"--{'kubeconfig' if len(files) == 1 else 'merge-kubeconfig'}={file}" for file in files]
    named = {
        "context": login.context.name,
        "namespace": session.namespace,
        "system-namespace": flags.system_namespace,
    }
    words += [f"--{name}={value}" for name, value in named.items() if value]
    return [*words, *["--port-forward"] * flags.port_forward, *["--no-start"] * (not flags.start)]


def _command_line(words: list[str]) -> str:
    for word in words:
        if not word.isprintable():
            raise Failure(f'ssh\'s configuration cannot hold the control character in "{word}". Rename it.')
    line = subprocess.list2cmdline(words) if sys.platform == "win32" else " ".join(map(_quote, words))
    return line.replace("%", "%%")  # ssh expands tokens such as %h.


def _quote(word: str) -> str:
    """Keeps backslashes outside the quotes, where ssh's parser, sh and fish agree on their meaning."""
    return "\\\\".join(map(shlex.quote, word.split("\\")))
