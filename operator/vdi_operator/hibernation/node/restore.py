"""`runc create` for a container that names a checkpoint. Whatever goes wrong, it starts cold instead."""

import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from .bundle import Bundle
from .files import reset_root, restore_files
from .folder import Folder, Json, PodFolder, write_json
from .programs import Fault, criu_complaint, criu_environment, run
from .store import Store, Unusable


def create(folder: Folder, arguments: Sequence[str]) -> None:
    """`arguments` are runc's. Its standard streams are the container's, so nothing is printed."""
    at = arguments.index("--bundle") - 1  # containerd puts it first.
    runc, flags = ["runc", *arguments[:at]], arguments[at + 1 : -1]
    bundle = Bundle(arguments[-1], Path(flags[1]))
    if folder.held_in(bundle.pod_uid):
        sys.exit(
            "This Pod has hibernated. A new container in it could change the home behind the checkpoint."
        )
    # The Pod goes on naming the checkpoint when its container restarts.
    if bundle.restores and not (pod := folder.pod(bundle.pod_uid)).start.exists():
        outcome = _outcome(folder, pod, bundle, runc, flags)
        with suppress(OSError):
            write_json(pod.start, outcome)
        if outcome["reason"] == "Restored":
            return
    os.execvp("runc", ["runc", *arguments])


def _outcome(
    folder: Folder, pod: PodFolder, bundle: Bundle, runc: Sequence[str], flags: Sequence[str]
) -> Json:
    assert bundle.restores
    name, token = bundle.restores
    try:
        if pod.restore_begun.exists():
            raise Fault("it was interrupted, or took longer than kubelet waits")
        pod.path.mkdir(mode=0o700, exist_ok=True)
        pod.restore_begun.touch()
        with Store(folder.store_path()).used(name, bundle.pod, token) as (checkpoint, manifest):
            traits = bundle.traits()
            if changed := [trait for trait in traits if traits[trait] != manifest["traits"].get(trait)]:
                raise Unusable("CheckpointMismatch", f"the desktop's {' and '.join(changed)} changed")
            try:
                _restore(pod, bundle, checkpoint, runc, flags)
                folder.mark_restored(bundle.container)
            except (Fault, OSError):
                with suppress(Fault):
                    run(*runc, "delete", "--force", bundle.container)
                reset_root(bundle)
                raise
    except Unusable as fault:
        return {"reason": fault.reason, "fault": str(fault)}
    except (Fault, OSError) as fault:
        return {"reason": "RestoreFailed", "fault": f"the restore failed: {fault}"}
    return {"reason": "Restored"}


def _restore(
    pod: PodFolder, bundle: Bundle, checkpoint: Path, runc: Sequence[str], flags: Sequence[str]
) -> None:
    restore_files(bundle, checkpoint)
    # Without this, CRIU would put the processes back into the old Pod's cgroup, under no limits.
    environment = criu_environment(pod.path, [f"cgroup-root {bundle.cgroup}"])
    command = [
        *(
            *runc,
            "--log",
            str(pod.path / "runc.log"),
            "restore",
            "--detach",
            "--no-subreaper",
            "--file-locks",
        ),
        *(f"--image-path={checkpoint}", f"--work-path={pod.path}", *flags, bundle.container),
    ]
    if subprocess.run(command, env=environment).returncode:
        raise Fault(criu_complaint(pod.path / "restore.log") or f"see runc.log in {pod.path}")
