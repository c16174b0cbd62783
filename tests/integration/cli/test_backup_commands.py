"""`vdi backups` lists through the gateway what `vdi backup` made, in the form that `vdi restore` takes."""

import pytest

from vdi_testkit.clusters.base import Feature
from vdi_testkit.fakes.job_runner import folder_of_claim
from vdi_testkit.kube import name_of
from vdi_testkit.s3 import put_restic_on_path
from vdi_testkit.vdi.backups import POLICY
from vdi_testkit.waiting import eventually

pytestmark = [pytest.mark.needs(Feature.STAND_IN_KUBELET), pytest.mark.slow]


@pytest.fixture(scope="module", autouse=True)
def _restic_for_the_gateway():
    put_restic_on_path()


def test_a_listed_time_restores_that_backup_and_delete_says_that_backups_stay(
    gateway, alice, desktops, repository, kube
):
    template = desktops.template(persistence=POLICY)
    session = desktops.running(user=alice.user, template=template, persistence={"reclaimPolicy": "Delete"})
    home = folder_of_claim(kube, name_of(session.claim()))
    (home / "notes").write_bytes(bytes(1536))
    session.suspend()
    assert "has no backups yet" in alice.vdi("backups", "alice").stderr
    # `alice.vdi` changes this process's PATH while it runs, and the Job would not find restic.
    alice.run("vdi", "backup", "alice")
    made = eventually(lambda: session.status()["lastBackup"], what="status.lastBackup")

    items = eventually(lambda: alice.json("backups", "alice")["items"], what="the gateway to see the backup")
    headings, row = map(str.split, alice.vdi("backups", "alice").stdout.splitlines())

    assert (items, headings) == ([made | {"earlierVolume": False}], ["TIME", "AGE", "SIZE", "VOLUME"])
    assert (row[0], row[2:]) == (made["time"], ["1.5", "KiB", "current"])
    assert session.status()["phase"] == "Suspended"
    alice.run("vdi", "restore", "alice", "--at", row[0])
    [restored] = (home / "Restored").iterdir()
    assert (restored / "notes").read_bytes() == bytes(1536)
    assert f"Its backups, the last of {row[0]}, stay until" in alice.refused("delete", "alice")
