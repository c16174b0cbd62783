"""How much longer a VDISession takes to answer than a hand-written Pod of the same desktop.

Run as root: `python benchmarks/start_time.py`. It boots the embedded cluster, and exits 1 above the target.
Each run is timed from its first write to the RFB greeting, with a new claim and the image on the node.
"""

import secrets
import sys
import time
from collections.abc import Callable

from starts import (
    HOME_SIZE,
    LIMITS,
    PORT,
    Stage,
    create_claim,
    create_pod,
    poll,
    report,
    runs_asked_for,
    staged,
    take_turns,
)

from vdi_testkit.waiting import eventually

TARGET_RATIO = 1.25
TEMPLATE = "xfce"


def apply_session(stage: Stage, name: str) -> None:
    spec = {"user": f"{name}@example.com", "template": TEMPLATE, "persistence": {"size": HOME_SIZE}}
    stage.kube.create("VDISession", name, spec=spec)


def apply_pod(stage: Stage, name: str) -> None:
    create_claim(stage.kube, name)
    create_pod(stage.kube, name, stage.images["full"])


def answers(stage: Stage) -> bool:
    for pod in stage.kube.list("Pod"):
        if address := pod["status"].get("podIP"):
            try:
                with stage.cluster.dial(address, PORT) as connection:
                    return connection.recv(4) == b"RFB "
            except OSError:
                return False
    return False


def time_start(stage: Stage, apply: Callable[[Stage, str], None]) -> float:
    started = time.monotonic()
    apply(stage, f"desk-{secrets.token_hex(3)}")
    poll(lambda: answers(stage), "a desktop to answer")
    elapsed = time.monotonic() - started

    stage.kube.delete_all("VDISession")
    stage.kube.delete_all("Pod")
    eventually(lambda: stage.kube.list("Pod"), lambda pods: not pods, what="the desktop to go")
    return elapsed


def main() -> int:
    runs = runs_asked_for(__doc__)
    with staged("full") as stage:
        spec = {"image": stage.images["full"], "resources": {"default": LIMITS}}
        stage.kube.create("VDITemplate", TEMPLATE, spec=spec)
        time_start(stage, apply_session)  # Warms the page cache for both.
        ways = {
            "hand-written Pod": lambda: time_start(stage, apply_pod),
            "VDISession": lambda: time_start(stage, apply_session),
        }
        return 0 if report("From apply to the RFB greeting", take_turns(ways, runs), TARGET_RATIO) else 1


if __name__ == "__main__":
    sys.exit(main())
