"""The node, as seen from the agent's container. This is all that the agent knows of runc and CRIU."""

import asyncio
import json
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import asdict
from pathlib import Path
from typing import TypeVar

from vdi_operator.api.meta import Json
from vdi_operator.hibernation.install import install
from vdi_operator.hibernation.node.folder import Folder
from vdi_operator.hibernation.node.programs import Fault
from vdi_operator.hibernation.node.store import Store
from vdi_operator.hibernation.node.take import Order

T = TypeVar("T")

FOLDER = Path("/var/lib/vdi-hibernation")

_ROOT = Path("/proc/1/root")
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_ON_THE_NODE = ("nsenter", "--target=1", "--mount", "--uts", "--ipc", "--net", "--cgroup", "--")


class Host:
    def __init__(self, store: Path) -> None:
        self._store_path = store
        self.folder = Folder(_ROOT / FOLDER.relative_to("/"))
        self.store = Store(_ROOT / store.relative_to("/"))

    async def install(self) -> None:
        await asyncio.to_thread(install, self.folder, self._store_path)

    async def prove(self) -> str | None:
        """What is wrong with the node, or None."""
        return (await self._run("prove")).get("fault")

    async def take(self, order: Order) -> Json:
        return await self._run("take", json.dumps(asdict(order)))

    async def release(self, pod: str) -> None:
        if fault := (await self._run("release", pod)).get("fault"):
            raise Fault(fault)

    async def _run(self, *arguments: str) -> Json:
        # Not through asyncio's subprocesses, which are killed when the agent ends.
        command = [*_ON_THE_NODE, "python3", "-I", "-S", str(FOLDER / "node.pyz"), *arguments]
        done = await in_background(
            lambda: subprocess.run(
                command, capture_output=True, errors="replace", env={"PATH": _PATH}, start_new_session=True
            )
        )
        if done.returncode:
            ending = done.stderr.strip().rpartition("\n")[2] or f"exit code {done.returncode}"
            raise Fault(f"the node's python3 did not finish: {ending}")
        answer: Json = json.loads(done.stdout)
        return answer


async def in_background(work: Callable[[], T]) -> T:
    """Unlike `asyncio.to_thread`, a long checkpoint or a store that hangs does not hold up the agent's exit."""
    result = Future[T]()

    def run() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(work())
            except Exception as error:
                result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)
