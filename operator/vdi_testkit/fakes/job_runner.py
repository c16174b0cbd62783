"""Runs the Pods of backup Jobs as local processes, beside the stand-in kubelet.

The program, restic and the storage are the real ones. Only the container is left out: each volume is a folder of
this machine, and the paths in the program's arguments are rewritten to match.
"""

import base64
import contextlib
import json
import os
import signal
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from vdi_testkit.fakes.kubelet import StandInKubelet
from vdi_testkit.fakes.pod_status import now
from vdi_testkit.kube import Kube, Object, uid
from vdi_testkit.watcher import Watcher

TASK_LABEL = "vdi-operator.dev/backup-task"
_TERMINATION_LOG = "/dev/termination-log"


def is_job_pod(pod: Object) -> bool:
    return TASK_LABEL in pod["metadata"].get("labels", {})


def folder_of_claim(kube: Kube, claim: str) -> Path:
    """Where the kit's storage keeps the files of a bound PVC."""
    volume = kube.get("PersistentVolumeClaim", claim)["spec"]["volumeName"]
    return Path(kube.get("PersistentVolume", volume)["spec"]["local"]["path"])


class JobRunner:
    """Serves one namespace while its `with` block lasts. `entrypoint` takes the place of the image's."""

    def __init__(
        self, kube: Kube, kubelet: StandInKubelet, entrypoint: Sequence[str | Path], scratch: Path
    ) -> None:
        self._kube = kube
        self._kubelet = kubelet
        self._entrypoint = entrypoint
        self._scratch = scratch
        self._environment = dict(
            os.environ
        )  # A command that a test runs in this process changes it for a while.
        self._watcher = Watcher(kube, "Pod", self._on_change)
        self._threads: list[threading.Thread] = []
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        """By the UID of the Pod. Each leads a process group."""

    def __enter__(self) -> Self:
        self._watcher.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._watcher.__exit__()
        for process in self.processes.values():
            process.terminate()
        for thread in self._threads:
            thread.join()

    def kill(self) -> None:
        """Kills the running Jobs with their restic, as the loss of a node would."""
        for process in list(self.processes.values()):
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)

    def _on_change(self, pod: Object) -> None:
        if not is_job_pod(pod):
            return
        process = self.processes.get(uid(pod))
        if "deletionTimestamp" in pod["metadata"]:
            if process:
                process.terminate()
        elif process is None and pod["status"]["phase"] == "Running":
            self._start(pod)

    def _start(self, pod: Object) -> None:
        folder, [container] = self._scratch / uid(pod), pod["spec"]["containers"]
        folder.mkdir(parents=True, exist_ok=True)
        volumes = {volume["name"]: self._mount(volume, folder) for volume in pod["spec"]["volumes"]}
        paths = {mount["mountPath"]: volumes[mount["name"]] for mount in container["volumeMounts"]}
        paths[_TERMINATION_LOG] = message = folder / "termination-log"
        message.touch()
        arguments = [_rewritten(argument, paths) for argument in container["args"]]
        process = subprocess.Popen([*self._entrypoint, *arguments], env=self._environment, process_group=0)
        self.processes[uid(pod)] = process

        def report() -> None:
            code = process.wait()
            with contextlib.suppress(LookupError):  # The Pod has been deleted.
                self._kubelet.exit(pod, code if code >= 0 else 128 - code, message=message.read_text())

        self._threads.append(threading.Thread(target=report))
        self._threads[-1].start()

    def _mount(self, volume: Object, parent: Path) -> Path:
        if claim := volume.get("persistentVolumeClaim"):
            return folder_of_claim(self._kube, claim["claimName"])
        folder: Path = parent / volume["name"]
        folder.mkdir(exist_ok=True)
        if secret := volume.get("secret"):
            for name, value in self._kube.get("Secret", secret["secretName"])["data"].items():
                (folder / name).write_bytes(base64.b64decode(value))
        return folder


def _rewritten(argument: str, paths: dict[str, Path]) -> str:
    flag, _, value = argument.partition("=")
    inside = next((path for path in paths if f"{value}/".startswith(f"{path}/")), None)
    return f"{flag}={paths[inside]}{value.removeprefix(inside)}" if inside else argument


class InstantJobs:
    """Reports success for every backup Job in the cluster at once, and runs nothing. For tests of the operator."""

    def __init__(self, kube: Kube, kubelet: StandInKubelet) -> None:
        self._kubelet = kubelet
        self._watcher = Watcher(kube.within(None), "Pod", self._on_change)
        self.ran: dict[str, Object] = {}
        """The Pods that have run, by their UID."""

    def __enter__(self) -> Self:
        self._watcher.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._watcher.__exit__()

    def _on_change(self, pod: Object) -> None:
        if is_job_pod(pod) and pod["status"]["phase"] == "Running" and uid(pod) not in self.ran:
            self.ran[uid(pod)] = pod
            with contextlib.suppress(LookupError):  # The Pod has been deleted.
                succeed(self._kubelet, pod)


def succeed(kubelet: StandInKubelet, pod: Object) -> None:
    """Ends a Job's Pod with the termination message of a task that went well."""
    made = {} if pod["metadata"]["labels"][TASK_LABEL] == "erase" else {"time": now(), "size": 1}
    kubelet.exit(pod, 0, message=json.dumps({"message": "Done.", **made}))
