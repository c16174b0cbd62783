"""When a checkpoint fails, the desktop keeps running, and the session's status gives the cause."""

import contextlib

import pytest

from vdi_testkit.kube import name_of, uid
from vdi_testkit.vdi.hibernation import GUEST_TIMEOUT, STORE
from vdi_testkit.waiting import eventually

SLOW_CRIU = """
printf '#!/bin/sh\nwhile [ -e /run/wait ]; do touch /run/waiting; sleep 0.5; done\nexec /usr/sbin/criu "$@"\n' \
  >/usr/local/sbin/criu
chmod +x /usr/local/sbin/criu; rm -f /run/waiting; touch /run/wait
"""


@pytest.fixture
def in_mid_checkpoint(guests, changed):
    @contextlib.contextmanager
    def hold(person):
        with changed(guests[0], SLOW_CRIU, "rm /usr/local/sbin/criu /run/wait"):
            person.ask_for("Hibernated")
            guests[0].run("until [ -e /run/waiting ]; do sleep 0.5; done", GUEST_TIMEOUT)
            assert person.session.status()["reason"] == "Checkpointing"
            yield

    return hold


@pytest.fixture
def runs_on(guests, checkpoints):
    def runs_on(person, pod, because):
        status = person.reaches("Running", "CheckpointFailed")
        assert because in status["message"]
        assert "checkpoint" not in status
        assert uid(person.session.pod()) == uid(pod)
        person.recalls("ff8000")
        assert checkpoints(guests[0]) == []
        assert ("Warning", "CheckpointFailed") in [
            (one["type"], one["reason"]) for one in person.session.events()
        ]

    return runs_on


def test_a_full_store(at_work, guests, changed, runs_on):
    person = at_work()
    pod = person.session.pod()
    small = f"mkdir -p /run/small; mount -t tmpfs -o size=4m,mode=700 small /run/small; cp {STORE}/store-id /run/small"
    with changed(guests[0], f"{small}; mount --bind /run/small {STORE}", f"umount --lazy {STORE} /run/small"):
        person.ask_for("Hibernated")
        runs_on(person, pod, because="the store is full")

    person.resume()
    person.hibernate()
    assert person.resume()["reason"] == "Restored"
    person.recalls("ff8000")


def test_a_program_that_criu_cannot_dump(at_work, runs_on):
    person = at_work()
    pod = person.session.pod()
    # CRIU cannot dump an open file that has been deleted but still has another hard link.
    person.type("touch /tmp/one; ln /tmp/one /tmp/two; exec 9</tmp/one; rm /tmp/one\n")
    person.recalls("ff8000")
    person.ask_for("Hibernated")
    runs_on(person, pod, because="CRIU says")


def test_a_checkpoint_whose_process_is_killed(at_work, guests, in_mid_checkpoint, runs_on):
    person = at_work()
    pod = person.session.pod()
    with in_mid_checkpoint(person):
        guests[0].run("kill -KILL $(pgrep -f '^python3 .*node.pyz take')")
    runs_on(person, pod, because="interrupted")


def test_a_request_that_is_withdrawn_halfway(at_work, guests, in_mid_checkpoint, checkpoints):
    person = at_work()
    pod = person.session.pod()
    with in_mid_checkpoint(person):
        person.ask_for("Running")
        eventually(lambda: "frozen until" in person.session.status()["message"], what="the withdrawal")
    person.reaches("Running", "DesktopReady")
    person.recalls("ff8000")
    assert uid(person.session.pod()) == uid(pod)
    assert checkpoints(guests[0]) == []


def test_an_agent_that_is_replaced_halfway_loses_nothing(at_work, guests, kube, in_mid_checkpoint):
    person, system = at_work(), kube.within("kube-system")
    with in_mid_checkpoint(person):
        [agent] = system.list("Pod", fields=f"spec.nodeName={guests[0].name}")
        system.delete("Pod", name_of(agent))
        eventually(
            lambda: not system.find("Pod", name_of(agent)), what="the agent to end", timeout=GUEST_TIMEOUT
        )
    person.reaches("Hibernated", "Requested")
    assert person.resume()["reason"] == "Restored"
    person.recalls("ff8000")
