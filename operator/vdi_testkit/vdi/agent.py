"""The checkout's desktop agent, as a local process that acts as the agent of a stand-in Pod."""

import base64
import contextlib
import os
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from vdi_testkit.vdi.sessions import Session, desktop_container
from vdi_testkit.waiting import eventually

_SOURCE = Path(__file__).parents[3] / "images" / "desktop" / "agent"


@dataclass(frozen=True)
class LocalAgent:
    process: subprocess.Popen[bytes]
    address: tuple[str, int]
    token: str
    home: Path


def agent_credentials(session: Session) -> tuple[tuple[str, int], str]:
    """The address and the token that the agent in the session's Pod would be given."""
    pod = session.pod()
    variables = {variable["name"]: variable for variable in desktop_container(pod)["env"]}
    source = variables["VDI_AGENT_TOKEN"]["valueFrom"]["secretKeyRef"]
    token = base64.b64decode(session.kube.get("Secret", source["name"])["data"][source["key"]]).decode()
    return (pod["status"]["podIP"], int(variables["VDI_AGENT_PORT"]["value"])), token


@contextlib.contextmanager
def local_agent(
    address: tuple[str, int], token: str, home: Path, environment: Mapping[str, str] | None = None
) -> Iterator[LocalAgent]:
    """Run `vdi-agent api` on this home while the block lasts."""
    home.mkdir(parents=True, exist_ok=True)
    variables = {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": str(_SOURCE),
        "HOME": str(home),
        "VDI_AGENT_PORT": str(address[1]),
        "VDI_AGENT_TOKEN": token,
        **(environment or {}),
    }
    command = [sys.executable, "-m", "vdi_agent", "--address", address[0], "api"]
    with subprocess.Popen(command, env=variables, cwd=home) as process:
        try:
            eventually(lambda: _accepts(address), what="the agent to listen")
            yield LocalAgent(process, address, token, home)
        finally:
            process.terminate()


def _accepts(address: tuple[str, int]) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0
