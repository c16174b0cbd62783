"""The program of a backup Job, with the real restic and a repository in a folder."""

import json
import os
import shutil
import stat
import subprocess
import sys

import pytest

from vdi_operator.restic.errors import BackupError
from vdi_operator.restic.job.merge import merge_into, remove_tree
from vdi_operator.restic.repository import HomeIdentity, repository_of
from vdi_testkit.s3 import put_restic_on_path
from vdi_testkit.vdi.install import VDI

ALICE = HomeIdentity("physics", "alice", "alice@example.com")
SECRET = {"RESTIC_REPOSITORY": b"s3:https://s3.example.com/homes", "RESTIC_PASSWORD": b"0123456789abcdef"}
ODD_NAME = "Documents/a [1]*? \\ $(HOME) --é.txt"
BACKUP = {"kind": "backup", "volume": "uid", "keep": None}


def test_a_homes_repository_and_password_never_change():
    assert repository_of(ALICE, "homes", SECRET).variables == {
        "RESTIC_REPOSITORY": "s3:https://s3.example.com/homes/physics/vdi-alice-429f0415beca",
        "RESTIC_PASSWORD": "747f9be080352af9328e0cb429ce1a2c1e3772a1bb52c2d9e352218317c25005",
    }


def test_a_secret_as_an_editor_saves_it_gives_the_same_repository():
    saved = {name: b"\xef\xbb\xbf" + value + b"\r\n" for name, value in SECRET.items()}
    saved["RESTIC_REPOSITORY"] = saved["RESTIC_REPOSITORY"].replace(b"homes", b"homes/")
    assert repository_of(ALICE, "homes", saved) == repository_of(ALICE, "homes", SECRET)


@pytest.mark.parametrize("field", HomeIdentity._fields)
def test_each_part_of_a_homes_identity_gives_another_repository_and_password(field):
    own, other = (
        repository_of(home, "homes", SECRET).variables for home in (ALICE, ALICE._replace(**{field: "x"}))
    )
    assert all(own[name] != other[name] for name in SECRET)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("RESTIC_REPOSITORY", value)
        for value in (b"", b"/backups", b"s3:https://host", b"b2:bucket", b"sftp:a:/b")
    ]
    + [("RESTIC_PASSWORD", b"short"), ("RESTIC_PASSWORD", "0123456789abcdef".encode("utf-16"))],
)
def test_an_unusable_secret_is_refused_by_the_name_of_its_entry(name, value):
    with pytest.raises(BackupError, match=f'Secret "homes" .* {name}'):
        repository_of(ALICE, "homes", SECRET | {name: value})


def test_a_message_holds_no_credential():
    repository = repository_of(ALICE, "homes", SECRET | {"AWS_SECRET_ACCESS_KEY": b"hunter2"})
    assert repository.redact("hunter2 at https://ann:pw@host/a") == "*** at https://host/a"


class Job:
    def __init__(self, folder, repository):
        self.folder, self.home, self.repository = folder, folder / "home", repository
        self.home.mkdir()

    def start(self, task, *prefix):
        variables = {"RESTIC_REPOSITORY": str(self.repository), "RESTIC_PASSWORD": "password"}
        (self.folder / "input").write_text(json.dumps({"task": task, "variables": variables, "files": {}}))
        paths = [f"--{name}={self.folder / name}" for name in ("input", "home", "result")]
        return subprocess.Popen([*prefix, VDI, "restic-job", *paths])

    def run(self, task, *prefix):
        code = self.start(task, *prefix).wait()
        result = json.loads((self.folder / "result").read_text())
        assert bool(code) == ("fault" in result)
        return result

    def restore(self, *prefix, **fields):
        return self.run({"kind": "restore", "at": None, "path": None, "inPlace": False} | fields, *prefix)


def describe(root):
    return {
        str(path.relative_to(root)): (
            stat.filemode(path.lstat().st_mode),
            path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes(),
        )
        for path in root.rglob("*")
    }


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A home, and a repository with its backup."""
    put_restic_on_path()
    folder = tmp_path_factory.mktemp("original")
    home = folder / "home"
    (home / "Documents/read-only").mkdir(parents=True)
    for name in (ODD_NAME, "Documents/a 1.txt", "Documents/read-only/file"):
        (home / name).write_text(name)
    (home / "large").write_bytes(os.urandom(2_000_000))
    (home / "link").symlink_to("/etc")
    (home / "Documents/read-only").chmod(0o555)
    for command in (["init"], ["backup", "."]):
        restic = ["restic", "--no-cache", f"--repo={folder / 'repository'}", *command]
        subprocess.run(restic, cwd=home, env=os.environ | {"RESTIC_PASSWORD": "password"}, check=True)
    return folder


@pytest.fixture
def unshare():
    if (
        not shutil.which("unshare")
        or subprocess.run(["unshare", "--map-root-user", "--mount", "true"]).returncode
    ):
        pytest.skip("needs user namespaces")
    return "unshare"


@pytest.fixture
def job(original, tmp_path):
    return Job(tmp_path, original / "repository")


def test_a_path_is_a_name_and_not_a_pattern_and_no_restore_overwrites_an_earlier_one(job):
    folders = [job.restore(path=path)["folder"] for path in (ODD_NAME, f"~/{ODD_NAME}/")]

    assert folders[1] == f"{folders[0]}-2"
    for folder in folders:
        assert sorted(describe(job.home / folder)) == ["Documents", ODD_NAME]


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"path": "link/passwd"}, "PathNotFound"),
        ({"path": "../a"}, "PathNotFound"),
        ({"at": "2020-01-01T00:00:00Z"}, "NoBackup"),
    ],
)
def test_a_restore_of_what_is_not_in_the_backup_changes_nothing(job, fields, fault):
    assert job.restore(**fields)["fault"] == fault
    assert describe(job.home) == {}


def test_a_restore_does_not_follow_a_link_out_of_the_home(job, tmp_path):
    (tmp_path / "outside").mkdir()
    for name in ("Restored", "Documents", ".vdi-restore"):
        (job.home / name).symlink_to(tmp_path / "outside")

    assert job.restore()["fault"] == "HomeNotWritable"
    assert "fault" not in job.restore(inPlace=True)
    assert describe(tmp_path / "outside") == {}


@pytest.mark.parametrize("in_place", [False, True])
def test_a_restore_into_a_full_home_damages_no_file(job, in_place, unshare):
    script = (
        'mount -t tmpfs -o size=1m none "$0"; echo mine > "$0/large"; trap "cp -a $0 $0.after" EXIT; "$@"'
    )
    in_small_home = (unshare, "--map-root-user", "--mount", "sh", "-c", script, job.home)

    assert job.restore(*in_small_home, inPlace=in_place)["fault"] == "HomeFull"
    assert [(path.name, path.read_text()) for path in job.home.with_suffix(".after").iterdir()] == [
        ("large", "mine\n")
    ]


def test_merging_replaces_files_and_keeps_everything_else(original, tmp_path):
    staging, home = tmp_path / "staging", tmp_path / "home"
    shutil.copytree(original / "home", staging, symlinks=True)
    for name in ("Documents/read-only/file", "Documents/newer", "large/inner"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("mine")

    merge_into(staging, home, 0)
    remove_tree(staging)

    merged, backed_up = describe(home), describe(original / "home")
    assert {name: merged[name] for name in backed_up} == backed_up
    assert sorted(merged.keys() - backed_up) == [
        "Documents/newer",
        "large.before-restore-1",
        "large.before-restore-1/inner",
    ]
    assert not staging.exists()


def test_an_empty_home_gets_no_backup(tmp_path):
    job = Job(tmp_path, "rest:http://127.0.0.1:1/")
    (job.home / "lost+found").mkdir()
    assert job.run(BACKUP).keys() & {"fault", "time"} == set()


def test_a_backup_can_read_the_home_and_not_its_own_credentials(tmp_path):
    (tmp_path / "home").mkdir()
    for name in ("home/file", "input"):
        (tmp_path / name).write_text(name)
    program = (
        "import os, sys, pathlib; from vdi_operator.restic.job.confinement import allow_reading_only;"
        " allow_reading_only(pathlib.Path('home')); os.execvp('cat', ['cat', *sys.argv[1:]])"
    )
    command = [sys.executable, "-P", "-c", program, "home/file", "home/../input", "/proc/self/environ"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    if "has no Landlock" in done.stderr:
        pytest.skip("needs Landlock")

    assert (done.stdout, done.stderr.count("Permission denied")) == ("home/file", 2)


def test_an_erase_that_the_storage_refuses_is_not_reported_as_done(original, tmp_path, unshare):
    job = Job(tmp_path, shutil.copytree(original / "repository", tmp_path / "repository"))
    (job.repository / "snapshots").chmod(0o555)

    # In a user namespace of its own, not even root may ignore that mode.
    assert "refuses to delete" in job.run({"kind": "erase"}, unshare, "--user")["message"]


def test_a_file_that_cannot_be_read_is_counted_and_not_named(original, tmp_path, unshare):
    # A backup may read only the home, so the repository lies in the part of it that is left out.
    job = Job(tmp_path, tmp_path / "home/.cache/repository")
    shutil.copytree(original / "repository", job.repository)
    for name in ("readable", "diagnosis"):
        (job.home / name).write_text(name)
    (job.home / "diagnosis").chmod(0)

    result = job.run(BACKUP, unshare, "--user")

    assert (result["unreadable"], result["size"]) == (1, len("readable"))
    assert "diagnosis" not in result["message"]


def test_a_restore_finds_a_deleted_file_and_points_to_the_backups_of_a_lost_volume(original, tmp_path):
    job = Job(tmp_path, shutil.copytree(original / "repository", tmp_path / "repository"))
    (job.home / "new").write_text("new")
    for volume, year in (("lost", 2098), ("new", 2099)):
        restic = ["restic", "--no-cache", f"--repo={job.repository}", "backup", f"--tag=volume={volume}"]
        environment = os.environ | {"RESTIC_PASSWORD": "password", "TZ": "UTC"}
        subprocess.run(
            [*restic, f"--time={year}-01-01 00:00:00", "."], cwd=job.home, env=environment, check=True
        )

    assert (job.home / job.restore(path="large")["folder"] / "large").stat().st_size == 2_000_000
    assert "whose last backup is of 2098-01-01T00:00:00Z" in job.restore()["message"]
