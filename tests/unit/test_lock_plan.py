"""What the planner does with a locked person's session, in each state that a lock can find it in."""

from datetime import timedelta

import pytest
from samples import NOW, metadata
from test_hibernation_plan import STORE, World

from vdi_operator.actions.locks import lock_name
from vdi_operator.api.lock import Lock, fold_case
from vdi_operator.api.resources import SESSIONS
from vdi_operator.session.caches import Caches
from vdi_operator.session.plan import plan

LOCKED = ("Suspended", "Locked")
RUNNING = ("Running", "DesktopReady")
IN_AN_HOUR = (NOW + timedelta(hours=1)).isoformat()


def stored_lock(name="lock", user="alice@example.com", **spec):
    return {"metadata": metadata(name, namespace=""), "spec": {"user": user, **spec}}


def lock(world, **spec):
    world.change(lock=Lock.read(stored_lock(**spec)))
    return world.settle().kubelet()


def unlock(world):
    world.change(lock=None)
    return world.settle().kubelet()


def deletes_session(world):
    return any(getattr(step, "resource", None) is SESSIONS for step in plan(world.snapshot, world.now).steps)


@pytest.mark.parametrize("state", ["Running", "Hibernated"])
def test_a_lock_waits_for_no_warning_period_and_no_checkpoint(state):
    world = World({"warningPeriod": "10m"}).ask_for(state)

    assert lock(world).shows() == LOCKED
    assert world.pod is None


WAYS_TO = {
    RUNNING: lambda world: world,
    ("Suspended", "Requested"): lambda world: world.ask_for("Suspended").kubelet(),
    ("Hibernated", "Requested"): lambda world: world.hibernate(),
    ("Hibernated", "Stopped"): lambda world: world.annotate("stop", "1").agent(store=STORE).kubelet(),
    ("Hibernated", "Idle"): lambda world: world.wait(10).wait(10).agent(store=STORE).kubelet(),
}


@pytest.mark.parametrize("shown", WAYS_TO, ids="-".join)
def test_unlocking_puts_a_session_back_as_it_was(shown):
    world = WAYS_TO[shown](World({"idleTimeout": "10m"}))
    before = shown, world.status.checkpoint

    assert lock(world).wait(600).shows() == LOCKED
    assert (unlock(world).shows(), world.status.checkpoint) == before


def test_no_wake_resume_or_restart_starts_a_locked_desktop():
    world = lock(World())

    world.annotate("wake", "1").ask_for("Suspended").ask_for("Running", restart="pod-1")

    assert (world.shows(), world.pods_made) == (LOCKED, 1)


@pytest.mark.parametrize(("minutes", "afterwards"), [(60, RUNNING), (180, ("Hibernated", "Stopped"))])
def test_a_start_that_was_scheduled_during_a_lock_counts_only_while_its_time_lasts(minutes, afterwards):
    world = World(schedule={"start": "30 9 * * *", "keepFor": "1h"})
    lock(world.annotate("stop", "1").agent(store=STORE).kubelet())

    assert world.wait(31).wait(minutes - 31).shows() == LOCKED
    assert unlock(world).shows() == afterwards


def test_a_lock_does_not_put_off_an_expiry_but_keeps_the_checkpoint_for_an_extension():
    world = lock(World(expiresAt=IN_AN_HOUR).hibernate()).wait(120)

    assert (world.shows(), bool(world.status.checkpoint)) == (LOCKED, True)
    assert unlock(world).shows() == ("Expired", "Expired")


@pytest.mark.parametrize("hold", [False, True])
def test_only_a_hold_keeps_an_expired_session_and_only_while_it_lasts(hold):
    world = lock(World({"deleteAfterExpiry": "1h"}, expiresAt=IN_AN_HOUR), hold=hold).wait(61)
    world.now += timedelta(hours=2)

    assert deletes_session(world) is not hold
    world.change(lock=None)
    assert deletes_session(world)


def test_of_several_locks_the_one_with_a_hold_counts():
    caches = Caches()
    caches.locks.put(stored_lock("a"))
    caches.locks.put(stored_lock("b", "ALICE@example.com", hold=True))

    assert caches.lock_of("Alice@Example.com").meta.name == "b"
    assert caches.lock_of("bob@example.com") is None


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("Émile", "éMILE", True),
        ("ΟΔΥΣΣΕΥΣ", "οδυσσευς", True),
        ("Weiß", "WEIẞ", True),
        ("Weiß", "Weiss", False),
    ],
)
def test_names_match_without_regard_to_letter_case_and_nothing_else(one, other, same):
    assert (fold_case(one) == fold_case(other)) is same
    assert (lock_name(one) == lock_name(other)) is same
