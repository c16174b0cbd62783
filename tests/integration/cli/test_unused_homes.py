"""`vdi homes --unused-for` and `vdi purge --unused-for`, and what a hold does to a purge."""

import contextlib
import os
import pty
import subprocess

import pytest

from vdi_testkit.kube import ApiError, name_of
from vdi_testkit.vdi import install
from vdi_testkit.vdi.sessions import CLAIM
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.api_only


@pytest.fixture
def hold(desktops, kube):
    """Puts a hold on a user, by another spelling of their name. It is lifted before their sessions are cleared."""
    locks = []

    def place(user):
        locks.append(
            kube.create("VDIUserLock", user.partition("@")[0], spec={"user": user.upper(), "hold": True})
        )

    def may_delete_sessions():
        with contextlib.suppress(ApiError):
            kube.delete_all("VDISession")
            return True

    yield place
    for lock in locks:
        kube.delete("VDIUserLock", name_of(lock))
    eventually(may_delete_sessions, what="the admission policy to see that the holds are lifted")


def test_purge_takes_unused_homes_but_none_that_is_held_in_use_or_used_after_the_list(
    admin, desktops, hold, kube, namespace
):
    def user(name):
        return f"{name}-{namespace}@example.com"

    def unused(duration):
        items = admin.json("homes", "-n", namespace, "--unused-for", duration)["items"]
        return {home["session"] for home in items}

    stopped = ("never", "left", "held", "held-later", "woken", "returns", "visited")
    sessions = {name: desktops.create(name, user=user(name), state="Suspended") for name in stopped}
    desktops.running("busy", sharedWith=[{"user": user("never")}])
    for session in sessions.values():
        session.reaches("Suspended", "Requested")
    gone = {name_of(sessions[name].claim()) for name in ("never", "left")}
    for name in ("left", "returns"):
        sessions[name].delete()
    hold(user("held"))
    homes = {name_of(claim) for claim in kube.list(CLAIM)}

    eventually(lambda: unused("1s"), lambda listed: listed == set(stopped))
    assert unused("365d") == set()
    assert "is under a hold" in admin.refused("purge", "-n", namespace, "--user", user("held"), "--yes")

    keyboard, terminal = pty.openpty()
    command = [install.VDI, "purge", "-n", namespace, "--unused-for", "1s"]
    streams = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=admin.environment(), **streams) as purging:
        os.close(terminal)
        with os.fdopen(keyboard, "w") as keys:
            assert "UNUSED-SINCE" in purging.stdout.readline()
            sessions["woken"].resume()
            sessions["visited"].resume()
            sessions["visited"].suspend()
            desktops.create("returns", user=user("returns"), state="Suspended")
            hold(user("held-later"))
            print("y", file=keys, flush=True)
            said = purging.communicate(timeout=90)[1]

    assert "This removes 4 sessions and 6 homes unused for 1s" in said
    assert f'"{user("held")}" is under a hold' in said
    assert f"Kept session {namespace}/visited, which has come into use" in said
    assert f"Session {namespace}/held-later is left." in said
    assert purging.returncode == 1
    assert {name_of(claim) for claim in kube.list(CLAIM)} == homes - gone
    left = {name_of(session): session for session in kube.list("VDISession")}
    assert left.keys() == {"busy", *stopped} - {"never", "left"}
    assert left["busy"]["spec"]["sharedWith"]
