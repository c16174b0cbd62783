"""Helpers for the tests and benchmarks that hibernate real desktops on nodes under QEMU, called guests."""

import base64
import json
from dataclasses import dataclass
from typing import Any

from vdi_testkit.clients.vnc import VncClient
from vdi_testkit.clusters import SPARE, EmbeddedCluster
from vdi_testkit.clusters.embedded.guest import Guest
from vdi_testkit.images import ImageName, ImageSource
from vdi_testkit.kube import Kube, Object, name_of
from vdi_testkit.kubectl import Kubectl
from vdi_testkit.vdi import install
from vdi_testkit.vdi.sessions import Session
from vdi_testkit.waiting import eventually

FOLDER = "/var/lib/vdi-hibernation"
STORE = f"{FOLDER}/checkpoints"
PROVEN_LABEL = "vdi-operator.dev/hibernation"
STORE_LABEL = "vdi-operator.dev/checkpoint-store"
GUEST_TIMEOUT = 600
"""Seconds to wait for a guest, which is about twenty times slower than the machine that emulates it."""

_ON_GUESTS = [{"key": SPARE, "operator": "Exists"}]
_IN_THE_TERMINAL = (700, 460, 701, 461)  # One pixel, clear of the text and the pointer.
_IMAGES: tuple[ImageName, ...] = ("operator", "minimal", "full")


def add_proven_guests(cluster: EmbeddedCluster, images: ImageSource, count: int) -> list[Guest]:
    """Boot guests, turn on the hibernation agent, and wait until each guest passes the agent's self-test.

    The chart must be installed already.
    """
    guests = cluster.add_guests(count, [images.archive(name) for name in _IMAGES])
    values = {"enabled": True, "tolerations": _ON_GUESTS}
    install.apply_manifests(
        cluster, *(f"--set-json=hibernation.{key}={json.dumps(values[key])}" for key in values)
    )
    for guest in guests:
        store_of(Kube(cluster.kubeconfig), guest)
    return guests


def store_of(kube: Kube, guest: Guest) -> str:
    """Wait until the guest has passed the self-test with its current store, and return that store's ID."""

    def labelled() -> str:
        metadata = kube.get("Node", guest.name)["metadata"]
        assert metadata["labels"].get(PROVEN_LABEL) == "proven", metadata.get("annotations")
        store = guest.run(f"cat {STORE}/store-id")
        assert metadata["labels"][STORE_LABEL] == store
        return store

    return eventually(labelled, what=f"{guest.name} to be proven", timeout=GUEST_TIMEOUT)


def hibernating_template(**pod_spec: Any) -> Object:
    """Fields for a template whose desktops run on the guests."""
    return {
        "hibernation": {"enabled": True},
        "resources": {"default": {"cpu": 2, "memory": "1536Mi"}, "cpuRequestRatio": 0.05},
        "podTemplate": {"spec": {"tolerations": _ON_GUESTS, **pod_spec}},
    }


@dataclass(frozen=True)
class Person:
    """The user of one session, who works with kubectl and a VNC client."""

    cluster: EmbeddedCluster
    session: Session

    @property
    def kubectl(self) -> Kubectl:
        return Kubectl(self.cluster, self.session.kube.namespace)

    def ask_for(self, state: str) -> None:
        patch = json.dumps({"spec": {"state": state}})
        self.kubectl("patch", "vdisession", self.session.name, "--type=merge", f"--patch={patch}")

    def reaches(self, phase: str, reason: str) -> Object:
        return self.session.reaches(phase, reason, GUEST_TIMEOUT)

    def hibernate(self) -> Object:
        """Hibernate the desktop, and return the session's status once the Pod is gone."""
        self.ask_for("Hibernated")
        status: Object = eventually(
            self.session.status,
            lambda status: status["reason"] in ("Requested", "CheckpointFailed", "CannotHibernate"),
            what="the checkpoint",
            timeout=GUEST_TIMEOUT,
        )
        assert status["phase"] == "Hibernated", status["message"]
        assert not self.session.children("Pod")
        return status

    def resume(self) -> Object:
        """Start the desktop, and return `status.lastStart` once it runs."""
        self.ask_for("Running")
        self.reaches("Running", "DesktopReady")
        start: Object = eventually(
            lambda: self.session.status()["lastStart"], what="the node's report", timeout=GUEST_TIMEOUT
        )
        return start

    def screen(self) -> VncClient:
        pod = self.session.pod()
        password = base64.b64decode(self.session.kube.get("Secret", name_of(pod))["data"]["password"])
        return VncClient(self.cluster.dial(pod["status"]["podIP"], 5901), password.decode(), GUEST_TIMEOUT)

    def type(self, text: str) -> None:
        """Type on the desktop, over a connection that lasts until the server has read every key."""
        with self.screen() as screen:
            screen.type(text)
            # TigerVNC drops unread keys when a client hangs up. It reads in order, so a frame follows the last key.
            screen.frame()

    def inside(self, command: str) -> str:
        return self.kubectl(
            "exec", name_of(self.session.pod()), "--", "sh", "-c", command, timeout=GUEST_TIMEOUT
        )

    def open_terminal(self) -> None:
        """Open a terminal on the XFCE desktop. The minimal desktop already shows one."""
        self.inside("until desktop-is-ready && pgrep -x xfsettingsd; do sleep 1; done")
        active = "xprop -id $(xprop -root _NET_ACTIVE_WINDOW | grep -o '0x[0-9a-f]*' | head -1) WM_CLASS"
        with self.screen() as screen:
            screen.press("Control", "Alt", "t")
            self.inside(f"until {active} 2>&1 | grep -q xfce4-terminal; do sleep 1; done")

    def remember(self, colour: str) -> None:
        """Store a colour in a variable of the terminal's shell.

        It is in no file, so only a restore brings it back.
        """
        # Under emulation the image gives up waiting for a window, and keys sent before one exists are lost.
        self.inside("until desktop-is-ready; do sleep 1; done")
        self.type(f"unset HISTFILE; colour={colour}\n")
        self.recalls(colour)

    def recalls(self, colour: str) -> None:
        """Assert that the shell still has the colour, by painting the terminal with it and reading the screen."""
        with self.screen() as screen:
            for typed, expected in (("010203", "010203"), ("$colour", colour)):
                screen.type(rf"clear; printf '\e]11;#%s\a' {typed}" + "\n")
                eventually(
                    lambda: screen.frame().crop(_IN_THE_TERMINAL).tobytes().hex(),
                    expected.__eq__,
                    what=f"the terminal to turn #{expected}",
                    timeout=120,
                )
