"""Takes a checkpoint of a desktop's container.

The container is frozen first. After a successful checkpoint it stays frozen until its Pod is deleted, because
any later write to the home would not match the saved memory. After a failure or a cancellation it is thawed,
and the partial checkpoint is deleted.

Each attempt is recorded in the Pod's folder before it begins, under a lock. A restarted agent that repeats a
request therefore gets the recorded outcome, and an attempt that was killed halfway is undone.
"""

import json
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .bundle import Bundle
from .deadline import within
from .files import save_files
from .folder import Json, PodFolder, RuntimeFolder, read_json, write_json
from .programs import NodeError, criu_environment, criu_errors, run
from .store import Store

CHECKPOINT_SECONDS = 600
"""How long a desktop may stay frozen for a checkpoint that has not finished. Its memory adds to that."""

_SECONDS_PER_GIB = 30

# CRIU cannot save a message that is on its way between PulseAudio and a program. A moment later it has arrived.
_MESSAGE_IN_FLIGHT = "Control messages in queue"
# After a thaw, PulseAudio first catches up with the time that it has missed.
_MAX_DUMPS, _SECONDS_BETWEEN_DUMPS = 8, 5

_REMOVAL_SECONDS = 30
_RUNC = ("runc", "--root=/run/containerd/runc/k8s.io")
# An overlay cannot say which file an inotify watch is on, so CRIU has to search for it.
_WATCHED = ("/etc", "/run", "/usr", "/var", "/opt")


@dataclass(frozen=True)
class CheckpointJob:
    request: str
    """Identifies the operator's request. Repeating a request returns its first outcome, and does nothing twice."""
    pod: str
    container: str
    name: str
    token_hash: str

    def to_json(self) -> Json:
        """The form that is passed to node.pyz and stored in attempt.json, where the token's hash is "seal"."""
        return {
            "request": self.request,
            "pod": self.pod,
            "container": self.container,
            "name": self.name,
            "seal": self.token_hash,
        }

    @classmethod
    def from_json(cls, job: Json) -> "CheckpointJob":
        return cls(job["request"], job["pod"], job["container"], job["name"], job["seal"])


def take_checkpoint(folder: RuntimeFolder, job: CheckpointJob) -> Json:
    """Take the checkpoint. The outcome has the keys `size` and `store`, or `fault` if it failed."""
    pod = folder.pod(job.pod)
    with pod.locked():
        attempt = read_json(pod.attempt)
        if attempt and attempt["request"] == job.request and "outcome" in attempt:
            outcome: Json = attempt["outcome"]
            return outcome
        if attempt:
            _undo(folder, attempt)
        if attempt and attempt["request"] == job.request:
            outcome = {"fault": "it was interrupted"}
            write_json(pod.attempt, job.to_json() | {"outcome": outcome})
            return outcome
        try:
            write_json(pod.attempt, job.to_json())
            bundle = Bundle(job.container, Path(json.loads(run(*_RUNC, "state", job.container))["bundle"]))
            seconds = CHECKPOINT_SECONDS + _SECONDS_PER_GIB * (bundle.memory_limit >> 30)
            outcome = within(seconds, lambda: _checkpoint_between_messages(folder, pod, job, bundle))
            write_json(pod.attempt, job.to_json() | {"outcome": outcome})
        except (NodeError, OSError) as error:
            _undo(folder, job.to_json())
            outcome = {"fault": str(error)}
            with suppress(OSError):  # The checkpoint may have failed because this disk is full.
                write_json(pod.attempt, job.to_json() | {"outcome": outcome})
        return outcome


def cancel_checkpoint(folder: RuntimeFolder, uid: str) -> None:
    """Thaw the Pod's desktop and delete its checkpoint, because the operator withdrew the request."""
    pod = folder.pod(uid)
    with pod.locked():
        if attempt := read_json(pod.attempt):
            _undo(folder, attempt)
            pod.attempt.unlink()


def _checkpoint_between_messages(
    folder: RuntimeFolder, pod: PodFolder, job: CheckpointJob, bundle: Bundle
) -> Json:
    for _ in range(_MAX_DUMPS - 1):
        try:
            return _checkpoint(folder, pod, job, bundle)
        except NodeError as error:
            if _MESSAGE_IN_FLIGHT not in str(error):
                raise
        run(*_RUNC, "resume", job.container)
        time.sleep(_SECONDS_BETWEEN_DUMPS)
    return _checkpoint(folder, pod, job, bundle)


def _checkpoint(folder: RuntimeFolder, pod: PodFolder, job: CheckpointJob, bundle: Bundle) -> Json:
    if bundle.pod_uid != job.pod:
        raise NodeError("the container is another Pod's")
    store, fingerprint, log = Store(folder.store_path()), bundle.fingerprint(), pod.path / "dump.log"
    store_id, checkpoint = store.store_id(), store.begin(job.name)
    plain = [path for path in bundle.volumes() if re.fullmatch(r"[\w./@+-]+", path)]
    environment = criu_environment(pod.path, [f"irmap-scan-path {path}" for path in (*_WATCHED, *plain)])
    log.unlink(missing_ok=True)

    folder.mark_frozen(job.container, job.pod)
    run(*_RUNC, "pause", job.container)
    flags = ["--leave-running", "--file-locks", f"--image-path={checkpoint}", f"--work-path={pod.path}"]
    try:
        run(*_RUNC, "checkpoint", *flags, job.container, environment=environment)
        save_files(bundle, checkpoint)
    except NodeError as error:
        raise NodeError(store.out_of_space() or criu_errors(log) or str(error)) from error
    size = store.finish(job.name, {"pod": bundle.pod, "seal": job.token_hash, "traits": fingerprint})
    return {"size": size, "store": store_id}


def _undo(folder: RuntimeFolder, attempt: Json) -> None:
    with suppress(NodeError):  # The container may not be paused, or may be gone.
        run(*_RUNC, "resume", attempt["container"])
    for marker in folder.frozen_markers(attempt["pod"]):
        marker.unlink()
    # The store comes last because it may hang. If this fails, the agent's garbage collector deletes the
    # checkpoint later, since no session's status refers to it.
    with suppress(NodeError, OSError):
        within(_REMOVAL_SECONDS, lambda: Store(folder.store_path()).remove(attempt["name"]))
