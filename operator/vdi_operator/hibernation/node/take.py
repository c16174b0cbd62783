"""Takes a checkpoint. The desktop stays frozen after one, and runs on after anything else."""

import json
import re
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from .bundle import Bundle
from .files import save_files
from .folder import Folder, Json, PodFolder, read_json, write_json
from .programs import Fault, criu_complaint, criu_environment, run
from .store import Store

_RUNC = ("runc", "--root=/run/containerd/runc/k8s.io")
# An overlay cannot say which file an inotify watch is on, so CRIU has to search for it.
_WATCHED = ("/etc", "/run", "/usr", "/var", "/opt")


@dataclass(frozen=True)
class Order:
    request: str
    """Asking again with the same one gives the same outcome, and does nothing twice."""
    pod: str
    container: str
    name: str
    seal: str


def take(folder: Folder, order: Order) -> Json:
    """The outcome has a `size` and a `store`, or a `fault`."""
    pod = folder.pod(order.pod)
    with pod.locked():
        attempt = read_json(pod.attempt)
        if attempt and attempt["request"] == order.request and "outcome" in attempt:
            outcome: Json = attempt["outcome"]
            return outcome
        if attempt:
            _undo(folder, attempt)
        if attempt and attempt["request"] == order.request:
            outcome = {"fault": "it was interrupted"}
            write_json(pod.attempt, asdict(order) | {"outcome": outcome})
            return outcome
        try:
            write_json(pod.attempt, asdict(order))
            outcome = _checkpoint(folder, pod, order)
            write_json(pod.attempt, asdict(order) | {"outcome": outcome})
        except (Fault, OSError) as error:
            _undo(folder, asdict(order))
            outcome = {"fault": str(error)}
            with suppress(OSError):  # A full disk may be the very fault.
                write_json(pod.attempt, asdict(order) | {"outcome": outcome})
        return outcome


def release(folder: Folder, uid: str) -> None:
    """The checkpoint is no longer wanted."""
    pod = folder.pod(uid)
    with pod.locked():
        if attempt := read_json(pod.attempt):
            _undo(folder, attempt)
            pod.attempt.unlink()


def _checkpoint(folder: Folder, pod: PodFolder, order: Order) -> Json:
    bundle = Bundle(order.container, Path(json.loads(run(*_RUNC, "state", order.container))["bundle"]))
    if bundle.pod_uid != order.pod:
        raise Fault("the container is another Pod's")
    store, traits, log = Store(folder.store_path()), bundle.traits(), pod.path / "dump.log"
    identity, checkpoint = store.identity(), store.begin(order.name)
    plain = [path for path in bundle.volumes() if re.fullmatch(r"[\w./@+-]+", path)]
    environment = criu_environment(pod.path, [f"irmap-scan-path {path}" for path in (*_WATCHED, *plain)])
    log.unlink(missing_ok=True)

    folder.hold(order.container, order.pod)
    run(*_RUNC, "pause", order.container)
    flags = ["--leave-running", "--file-locks", f"--image-path={checkpoint}", f"--work-path={pod.path}"]
    try:
        run(*_RUNC, "checkpoint", *flags, order.container, environment=environment)
        save_files(bundle, checkpoint)
    except Fault as fault:
        raise Fault(store.lack_of_room() or criu_complaint(log) or str(fault)) from fault
    size = store.finish(order.name, {"pod": bundle.pod, "seal": order.seal, "traits": traits})
    return {"size": size, "store": identity}


def _undo(folder: Folder, attempt: Json) -> None:
    with suppress(Fault):  # It is not paused, or it is gone.
        run(*_RUNC, "resume", attempt["container"])
    for held in folder.held_in(attempt["pod"]):
        held.unlink()
    # Last, because a store may hang. Status never names this one, so otherwise the agent removes it later.
    with suppress(Fault, OSError):
        Store(folder.store_path()).remove(attempt["name"])
