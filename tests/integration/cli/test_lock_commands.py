"""`vdi lock` and `vdi unlock`."""

from datetime import UTC, datetime, timedelta

import pytest

from vdi_testkit.vdi.locks import LOCK, locked, locker
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.api_only

LENA = "lena@example.com"


@pytest.fixture
def sam(installed, person, kube):
    terminal = person("sam")
    with locker(kube, terminal.user):
        yield terminal


def test_lock_stops_a_persons_desktops_and_unlock_removes_every_lock_on_them(sam, alice, desktops, kube):
    session = desktops.running("lena")
    assert 'the role "vdi-operator-locker"' in alice.refused("lock", LENA)
    assert f'Did you mean "{LENA}"?' in sam.refused("lock", "le'na@example.com")
    assert "cannot lock yourself" in sam.refused("lock", sam.user.upper())
    assert "is not locked" in sam.refused("unlock", LENA)
    assert "No session belongs to" in sam.vdi("lock", "lean@example.com").stderr

    done = sam.vdi("lock", LENA.title(), "--message", "Call us.")

    assert f"Stopped: {kube.namespace}/lena." in done.stdout
    assert (session.status()["reason"], session.children("Pod")) == ("Locked", [])
    sam.vdi("lock", LENA, "--hold")
    again = sam.vdi("lock", LENA, "--no-hold")
    assert again.stdout == f'"{LENA}" is still locked. The hold on their data is lifted.\n'
    assert "Waiting" not in again.stderr
    with locked(kube, LENA.upper()):
        assert len(sam.json("unlock", LENA)["locks"]) == 2
    assert session.status()["reason"] != "Locked"
    assert [lock["spec"]["user"] for lock in kube.list(LOCK)] == ["lean@example.com"]


def test_a_locked_person_without_a_session_is_told_so_in_the_policys_own_words(alice, desktops, kube):
    template = desktops.default_template
    with locked(kube, alice.user):
        # The API server learns of a lock a moment after it is made.
        assert "You are locked out" in eventually(lambda: alice.vdi("doctor", code=1).stdout)

        assert "Error: You are locked out of your desktops." in alice.refused("start", template.name)


def test_a_hold_is_never_lifted_or_broken_without_a_word(sam, admin, desktops, kube):
    template = desktops.template(lifecycle={"deleteAfterExpiry": "1s"})
    session = desktops.running("lena", template=template, persistence={"enabled": False})
    assert "even with a hold" in sam.refused("lock", LENA, "--hold")
    assert kube.list(LOCK) == []
    sam.vdi("lock", LENA, "--hold", "--yes")

    assert sam.json("lock", LENA, "--message=Call us.")["spec"] == {
        "user": LENA,
        "hold": True,
        "message": "Call us.",
    }
    assert 'Session "lena" cannot be deleted' in admin.refused(
        "delete", "lena", "--yes", "-n", kube.namespace
    )
    session.edit(expiresAt="2020-01-01T00:00:00Z")
    session.reaches("Suspended", "Locked")
    # The operator dates an expiry from when it learned of it, and the delay runs from there.
    expired = datetime.fromisoformat(session.status()["expiresAt"])
    eventually(lambda: datetime.now(UTC) > expired + timedelta(seconds=1))
    for command in (["unlock", LENA], ["lock", LENA, "--no-hold"]):
        assert "deleted at once" in sam.refused(*command)

    assert "The hold on their data is lifted." in sam.vdi("unlock", LENA, "--yes").stdout
    eventually(lambda: not kube.list("VDISession"))
