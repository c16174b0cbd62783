"""Backups and restores with the real restic and a real S3 server. On envtest, each Job runs as a process."""

import pytest

from vdi_testkit.clusters.base import Feature
from vdi_testkit.clusters.local import free_ports
from vdi_testkit.fakes.job_runner import folder_of_claim
from vdi_testkit.kube import condition, name_of, uid
from vdi_testkit.vdi.backups import POLICY, back_up, request_backup, restore
from vdi_testkit.vdi.locks import locked
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.needs(Feature.STAND_IN_KUBELET)


@pytest.fixture
def session(desktops, repository):
    return desktops.running(template=desktops.template(persistence=POLICY))


@pytest.fixture
def home(session, kube):
    folder = folder_of_claim(kube, session.status()["claimName"])
    (folder / "Documents").mkdir()
    (folder / "Documents/thesis.odt").write_text("chapter one")
    return folder


@pytest.mark.slow
def test_a_deleted_file_comes_back_beside_the_others_and_nothing_of_the_job_stays(session, home, kube):
    made = back_up(session)["lastBackup"]
    assert made["size"] == len("chapter one")
    eventually(lambda: session.status()["lastBackup"], lambda shown: shown == made, what="status.lastBackup")
    (home / "Documents/thesis.odt").write_text("spoilt")

    status = restore(session, path="Documents/thesis.odt", at=made["time"])

    assert condition(status, "Complete")
    assert (home / status["folder"] / "Documents/thesis.odt").read_text() == "chapter one"
    assert (home / "Documents/thesis.odt").read_text() == "spoilt"
    eventually(
        lambda: [
            one
            for kind in ("Job", "Pod", "Secret")
            for one in kube.list(kind, "vdi-operator.dev/backup-task")
        ],
        lambda left: not left,
        what="the Jobs to be removed with their Pods and Secrets",
    )


@pytest.mark.slow
def test_each_fault_of_the_repository_shows_in_status_until_it_is_corrected(session, home, repository):
    made, pod = back_up(session)["lastBackup"], session.pod()
    faults = {
        "RepositoryUnreachable": {"RESTIC_REPOSITORY": f"s3:http://127.0.0.1:{free_ports(1)[0]}/bucket"},
        "AccessDenied": {"AWS_SECRET_ACCESS_KEY": "not-the-secret-key"},
        "WrongPassword": {"RESTIC_PASSWORD": "not-the-first-password"},
        "InvalidRepositorySecret": {"RESTIC_REPOSITORY": "/tmp/backups"},
    }
    for reason, entries in faults.items():
        repository.write_secret(**entries)
        status = back_up(session)
        assert (status["lastFailure"]["reason"], status["lastBackup"]) == (reason, made)
        assert restore(session)["reason"] == reason
        assert session.gains("BackupFailed")["reason"] == reason

    session.restart()
    session.runs_anew(pod)
    repository.write_secret()
    assert "lastFailure" not in back_up(session)
    session.loses("BackupFailed")
    repository.stock_restic(session)("check", "--read-data")
    assert sorted(path.name for path in home.iterdir()) == ["Documents"]


@pytest.mark.slow
def test_a_job_that_is_killed_half_way_damages_nothing_and_its_lock_stops_no_later_one(
    session, home, repository, kube
):
    back_up(session)
    restic = repository.stock_restic(session)
    with (home / "endless").open("wb") as file:
        file.truncate(10**12)
    request_backup(session)
    eventually(lambda: restic("list", "locks", "--no-lock"), what="the Job's lock", timeout=120)

    repository.jobs.kill()

    assert session.gains("BackupFailed")["reason"] == "Interrupted"
    (home / "endless").unlink()
    assert "lastFailure" not in back_up(session)
    restic("check", "--read-data")
    assert len(restic.snapshots()) == 2


@pytest.mark.slow
def test_a_full_repository_shows_in_status_and_still_gives_files_back(session, home, repository):
    made = back_up(session)["lastBackup"]

    with repository.server.full(repository.bucket):
        status = back_up(session)
        assert (status["lastFailure"]["reason"], status["lastBackup"]) == ("RepositoryNotWritable", made)
        assert condition(restore(session), "Complete")


@pytest.mark.slow
def test_retention_spares_the_newest_those_of_a_lost_volume_and_a_held_persons(
    desktops, repository, kube, tmp_path
):
    policy = {"backup": POLICY["backup"] | {"keep": {"daily": 0, "weekly": 0}}}
    session = desktops.running("held-for-backups", template=desktops.template(persistence=policy))
    (folder_of_claim(kube, name_of(session.claim())) / "notes").write_text("notes")
    back_up(session)
    restic, own = repository.stock_restic(session), f"volume={uid(session.claim())}"
    (tmp_path / "notes").write_text("old notes")
    for tag in (own, "volume=lost"):
        restic("backup", "--host=vdi", f"--tag={tag}", "--time=2020-01-01 03:00:00", "notes", cwd=tmp_path)

    def old_backups():
        return sorted(one["tags"][0] for one in restic.snapshots() if one["time"].startswith("2020"))

    with locked(kube, "held-for-backups@example.com", hold=True):
        session.reaches("Suspended", "Locked")
        assert "lastFailure" not in back_up(session)
        assert old_backups() == sorted([own, "volume=lost"])
    session.reaches("Running")
    back_up(session)

    assert old_backups() == ["volume=lost"]
    assert len(restic.snapshots()) == 4
