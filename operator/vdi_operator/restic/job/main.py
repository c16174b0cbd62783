"""Carries out a Job's task, and writes its result."""

import asyncio
import json
import signal
from pathlib import Path
from typing import assert_never

from vdi_operator.restic.command import Restic, open_restic
from vdi_operator.restic.errors import BackupError, Fault
from vdi_operator.restic.job.backup import back_up, erase
from vdi_operator.restic.job.confinement import allow_reading_only
from vdi_operator.restic.job.restore import restore
from vdi_operator.restic.job.task import BackupTask, EraseTask, JobInput, JobResult, RestoreTask, Task
from vdi_operator.restic.repository import Repository

# kubelet cuts a termination message at 4096 bytes, and a character can take 4.
_LONGEST_MESSAGE = 800


def run_job(input_file: Path, home: Path, result_file: Path) -> bool:
    """Returns whether the task succeeded."""
    given = JobInput.model_validate_json(input_file.read_bytes())
    with open_restic(Repository(given.variables, given.files)) as restic:
        if isinstance(given.task, BackupTask):
            allow_reading_only(home, restic.scratch, restic.files)
        result = asyncio.run(_attempt(restic, given.task, home))
    # The message may quote the path that was asked for, which need not be printable.
    message = "".join(c if c.isprintable() else "?" for c in result.message)[:_LONGEST_MESSAGE]
    text = json.dumps(result.model_copy(update={"message": message}).to_json(), ensure_ascii=False)
    print(text)
    result_file.write_text(text, encoding="utf-8")
    return result.fault is None


async def _attempt(restic: Restic, task: Task, home: Path) -> JobResult:
    running = asyncio.current_task()
    assert running
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, running.cancel)
    try:
        match task:
            case BackupTask():
                return await back_up(restic, task, home)
            case RestoreTask():
                return await restore(restic, task, home)
            case EraseTask():
                return await erase(restic)
            case _:
                assert_never(task)
    except BackupError as error:
        return JobResult(fault=error.fault, message=str(error))
    except asyncio.CancelledError:
        return JobResult(fault=Fault.INTERRUPTED, message="The Job's Pod was stopped before it had finished.")
