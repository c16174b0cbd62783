"""The commands of node.pyz. runc.sh runs `create`. The agent runs the others, and reads their JSON."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from .folder import Folder, Json
from .programs import Fault
from .proof import prove
from .restore import create
from .take import Order, release, take


def main() -> None:
    program, command, *arguments = sys.argv
    folder = Folder(Path(program).absolute().parent)
    if command == "create":
        create(folder, arguments)
        return
    # The agent's end must not cut CRIU off, which could crash a desktop, nor its memory limit slow CRIU down.
    with suppress(OSError):
        Path("/sys/fs/cgroup/cgroup.procs").write_text(str(os.getpid()))
    try:
        answer = _answer(folder, command, *arguments)
    except (Fault, OSError) as error:
        answer = {"fault": str(error)}
    print(json.dumps(answer))


def _answer(folder: Folder, command: str, argument: str = "") -> Json:
    match command:
        case "take":
            return take(folder, Order(**json.loads(argument)))
        case "release":
            release(folder, argument)
        case "prove":
            prove(folder)
        case _:
            raise Fault(f"there is no command {command!r}")
    return {}
