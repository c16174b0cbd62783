"""`vdi backup` and `vdi restore`, and what `vdi purge` does about backups."""

import pytest

from vdi_testkit.clusters.base import Feature
from vdi_testkit.fakes.job_runner import folder_of_claim
from vdi_testkit.kube import name_of
from vdi_testkit.vdi.backups import POLICY, back_up, record_of
from vdi_testkit.waiting import eventually

pytestmark = [pytest.mark.needs(Feature.STAND_IN_KUBELET), pytest.mark.slow]


def with_notes(session):
    notes = folder_of_claim(session.kube, name_of(session.claim())) / "notes"
    notes.write_text("first")
    return notes


def test_a_person_backs_up_and_restores_their_own_home(alice, desktops, repository):
    session = desktops.running("work", user=alice.user, template=desktops.template(persistence=POLICY))
    desktops.create("plain", user=alice.user)
    assert "makes no backups" in alice.refused("backup", "plain")
    assert "is empty" in alice.vdi("backup", "work").stdout
    notes = with_notes(session)
    assert "(5 bytes)" in alice.vdi("backup", "work").stdout
    notes.write_text("second")

    assert "not a path within the home" in alice.vdi("restore", "work", "--path=", code=2).stderr
    assert 'has "Notes". Check its spelling' in alice.refused("restore", "work", "--path=Notes")
    assert "must be suspended" in alice.refused("restore", "work", "--in-place", "--yes")
    session.suspend()
    assert "Pass --yes" in alice.refused("restore", "work", "--in-place")
    assert notes.read_text() == "second"
    alice.vdi("restore", "work", "--in-place", "--yes")
    assert notes.read_text() == "first"


def test_purge_erases_a_persons_backups_even_if_their_home_is_gone_and_nobody_elses(
    admin, desktops, repository, kube, namespace
):
    template = desktops.template(persistence=POLICY)
    leaver = desktops.running(template=template, persistence={"reclaimPolicy": "Delete"})
    other = desktops.running("bob", template=template)
    for session in (leaver, other):
        with_notes(session)
        back_up(session)
    theirs, others, claim = (
        repository.stock_restic(leaver),
        repository.stock_restic(other),
        name_of(record_of(leaver)),
    )
    leaver.delete()
    assert "backups of its home are kept" in admin.refused("restore", "-n", namespace, "alice")
    purge = ("purge", "-n", namespace, "--yes")
    assert admin.json(*purge, "--unused-for=1d")["items"] == []
    eventually(
        lambda: [item["kind"] for item in admin.json(*purge, "--unused-for=1s", "--dry-run")["items"]],
        lambda kinds: kinds == ["Backup"],
    )

    repository.write_secret(AWS_SECRET_ACCESS_KEY="not-the-secret-key")
    assert "refuses the credentials" in admin.refused(*purge, "--user=alice@example.com")
    repository.write_secret()
    admin.vdi(*purge, "--user=alice@example.com")

    assert not kube.find("VDIHomeBackup", claim)
    assert theirs.snapshots() == []
    assert repository.server.stored_bytes(repository.bucket, f"{namespace}/{claim}/data") == 0
    assert len(others.snapshots()) == 1
