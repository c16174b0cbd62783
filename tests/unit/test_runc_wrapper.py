"""The installed runc wrapper, called as containerd calls it.

A fake runc records its arguments. tests/hibernation runs the wrapper with the real runc and CRIU.
"""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path
from uuid import UUID

import pytest

from vdi_operator.hibernation.install import install
from vdi_operator.hibernation.node.bundle import Bundle
from vdi_operator.hibernation.node.checkpoint import CheckpointJob, cancel_checkpoint, take_checkpoint
from vdi_operator.hibernation.node.folder import RuntimeFolder
from vdi_operator.hibernation.node.store import Store

SESSION, OLD_POD, NEW_POD, OTHER_POD = (str(UUID(int=number)) for number in range(1, 5))
NAME = f"desktops_alice_{SESSION}_{OLD_POD}"
TOKEN = "the-token"
GLOBAL_FLAGS = ["--root", "create", "--log", "a log.json", "--log-format", "json", "--systemd-cgroup"]
RUNC = """#!/bin/sh
printf '%s\\0' "$@" >>"$NODE/calls"; echo >>"$NODE/calls"
for word; do
  [ "$word" != "${FAILING:-nothing}" ] || exit 3
  case $word in
    state) echo "{\\"bundle\\": \\"$NODE/old\\"}" ;;
    checkpoint) dumps=1; [ -z "$HANGING" ] || sleep 600 ;;
    --image-path=*) [ -z "$dumps" ] || echo memory >"${word#*=}/pages-1.img" ;;
    --work-path=*) if rm "$NODE/playing" 2>/dev/null; then
      echo "Error (criu/sk-queue.c:144): skqueue: Control messages in queue" >"${word#*=}/dump.log"; exit 1
    fi ;;
  esac
done
"""


class Node:
    def __init__(self, root):
        self.root, self.folder, self.store = root, RuntimeFolder(root / "runtime"), Store(root / "store")
        install(self.folder, self.store.path)
        self.job = CheckpointJob("first", OLD_POD, "old", NAME, hashlib.sha256(TOKEN.encode()).hexdigest())
        (self.bundle("old", OLD_POD) / "tmp" / "draft").write_text("unsaved")

    def bundle(self, container, pod, *, restores=None, pod_name="vdi-alice", **process):
        """Write a container's OCI bundle, and return the folder of its Pod's emptyDirs."""
        empty_dirs = self.root / pod / "volumes/kubernetes.io~empty-dir"
        (empty_dirs / "tmp").mkdir(parents=True, exist_ok=True)
        sandbox = {"uid": pod, "namespace": "desktops", "name": pod_name}
        config = {
            "root": {"path": "rootfs"},
            "process": {"user": {"uid": 1000}, "env": [f"VDI_RESTORE={restores}"] if restores else []}
            | process,
            "mounts": [{"destination": "/tmp", "type": "bind", "source": str(empty_dirs / "tmp")}],
            "linux": {"cgroupsPath": f"kubepods-burstable-pod1.slice:cri-containerd:{container}"},
            "annotations": {f"io.kubernetes.cri.sandbox-{name}": value for name, value in sandbox.items()},
        }
        (self.root / container).mkdir()
        (self.root / container / "config.json").write_text(json.dumps(config))
        return empty_dirs

    def runc(self, *arguments):
        command = [self.folder.path / "runc", *GLOBAL_FLAGS, *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    def calls(self):
        """The arguments of each call of runc since this method was last called."""
        notes = self.root / "calls"
        lines = notes.read_text().splitlines() if notes.exists() else []
        notes.unlink(missing_ok=True)
        return [line.split("\0")[:-1] for line in lines]

    def commands(self):
        known = {"create", "start", "restore", "delete", "state", "pause", "checkpoint", "resume"}
        calls = (call[len(GLOBAL_FLAGS) :] if call[0] == "--root" else call for call in self.calls())
        return [word for call in calls for word in [word for word in call if word in known][:1]]

    def hibernate(self):
        assert take_checkpoint(self.folder, self.job)["store"] == self.store.store_id()
        self.calls()

    def start(self, container="new", pod=NEW_POD, restores=f"{NAME}:{TOKEN}", **changes):
        """Create and start a container, and return the outcome that the wrapper recorded for the agent."""
        self.bundle(container, pod, restores=restores, **changes)
        for arguments in (["create", "--bundle", self.root / container, "--pid-file", "start"], ["start"]):
            done = self.runc(*arguments, container)
            assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
        return json.loads(self.folder.pod(pod).start.read_text())


@pytest.fixture
def node(tmp_path, monkeypatch):
    programs = tmp_path / "bin"
    programs.mkdir()
    for name, script in {"runc": RUNC, "ctr": '#!/bin/sh\necho "{\\"Parent\\": \\"$IMAGE\\"}"'}.items():
        (programs / name).write_text(script)
        (programs / name).chmod(0o755)
    (programs / "python3").symlink_to(sys.executable)
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("NODE", str(tmp_path))
    monkeypatch.setenv("IMAGE", "sha256:1")
    return Node(tmp_path)


@pytest.mark.parametrize(
    "arguments",
    [["start", "old"], ["kill", "--all", "old", "15"], ["exec", "old", "kill", "", "* $x"], ["features"], []],
)
def test_an_ordinary_command_reaches_runc_unchanged(node, arguments):
    assert node.runc(*arguments).returncode == 0
    assert node.calls() == [GLOBAL_FLAGS + arguments]


def test_an_ordinary_create_starts_no_python_and_keeps_runc_s_exit_code(node, monkeypatch):
    node.hibernate()
    node.bundle("other", OTHER_POD)
    (node.folder.path / "node.pyz").unlink()
    monkeypatch.setenv("FAILING", "other")

    assert node.runc("create", "--bundle", node.root / "other", "other").returncode == 3
    assert node.commands() == ["create"]


def test_a_checkpoint_is_private_leaves_the_desktop_frozen_and_is_not_taken_twice(node):
    outcome = take_checkpoint(node.folder, node.job)

    assert node.commands() == ["state", "pause", "checkpoint"]
    assert {path.name: path.stat().st_mode & 0o777 for path in node.store.path.glob("*_*")} == {NAME: 0o700}
    assert (take_checkpoint(node.folder, node.job), node.calls()) == (outcome, [])


def test_a_job_is_recorded_under_its_released_keys_and_can_be_read_back(node):
    node.hibernate()

    attempt = json.loads(node.folder.pod(OLD_POD).attempt.read_text())

    assert attempt.keys() == {"request", "pod", "container", "name", "seal", "outcome"}
    assert CheckpointJob.from_json(attempt) == node.job


def test_a_hibernated_pod_is_killed_without_running_and_gets_no_new_container(node):
    node.hibernate()
    node.bundle("again", OLD_POD)

    refused = node.runc("create", "--bundle", node.root / "again", "again")
    node.runc("kill", "old", "15")

    assert (refused.returncode, "has hibernated" in refused.stderr) == (1, True)
    assert node.calls() == [[*GLOBAL_FLAGS, "kill", "--all", "old", "KILL"]]


def test_a_checkpoint_that_fails_or_is_cancelled_thaws_the_desktop_and_leaves_nothing(node, monkeypatch):
    monkeypatch.setenv("FAILING", "checkpoint")
    assert take_checkpoint(node.folder, node.job) == {"fault": "runc failed: exit code 3"}
    assert (node.commands()[-1], node.store.names(), node.folder.frozen_markers(OLD_POD)) == (
        "resume",
        set(),
        [],
    )

    monkeypatch.delenv("FAILING")
    cancel_checkpoint(node.folder, OLD_POD)
    node.hibernate()
    cancel_checkpoint(node.folder, OLD_POD)
    assert (node.commands(), node.store.names(), node.folder.frozen_markers(OLD_POD)) == (
        ["resume"],
        set(),
        [],
    )


def test_create_restores_with_its_files_and_start_is_skipped(node):
    node.hibernate()

    assert node.start() == {"reason": "Restored"}

    assert node.commands() == ["restore"]
    assert (node.root / NEW_POD / "volumes/kubernetes.io~empty-dir/tmp/draft").read_text() == "unsaved"
    assert node.store.names() == set()


def test_a_checkpoint_of_format_1_is_restored(node, tmp_path):
    """Checkpoints of format 1 exist on users' nodes, so the values in this test must never change."""
    folder = node.store.path / NAME
    folder.mkdir(mode=0o700, parents=True)
    archive = folder / "volume-7900b5d52d4e3bf7918e652c0e4aa1d4.tar"
    (tmp_path / "draft").write_text("from format 1")
    subprocess.run(["tar", "-cf", archive, "-C", tmp_path, "./draft"], check=True)
    manifest = {
        "format": 1,
        "files": {archive.name: hashlib.sha256(archive.read_bytes()).hexdigest()},
        "pod": "desktops/vdi-alice",
        "seal": "c2a73fcf61dfbdcadc79a10ba330b2ef5eb66fc0a6735ed69b796bb3c97b97ae",
        "traits": {
            "image": "sha256:1",
            "command": "7ed5958c5c4e53cf25f55d33f1988c74",
            "environment": "4f53cda18c2baa0c0354bb5f9a3ecbe5",
            "user": "00427fcb254959664cc8554eeac77864",
            "capabilities": "7ed5958c5c4e53cf25f55d33f1988c74",
            "security profile": "e6847f67f628b76dc6d3cd6632fcf732",
            "mounts": "9211e2270f4e0b8dd9eef1cf4c1bae13",
            "namespaces": "4f53cda18c2baa0c0354bb5f9a3ecbe5",
        },
    }
    (folder / "manifest.json").write_text(json.dumps(manifest))

    assert node.start() == {"reason": "Restored"}
    assert next((tmp_path / NEW_POD).rglob("draft")).read_text() == "from format 1"


def test_a_checkpoint_is_used_once(node):
    node.hibernate()
    node.start()
    node.calls()

    assert node.start("restarted") == {"reason": "Restored"}
    assert node.start("copy", OTHER_POD)["reason"] == "CheckpointMissing"
    assert node.commands() == ["create", "start"] * 2


@pytest.mark.parametrize(
    "forgery",
    [
        {"restores": f"{NAME}:a-guess"},
        {"restores": f"{NAME}:{hashlib.sha256(TOKEN.encode()).hexdigest()}"},
        {"restores": NAME},
        {"restores": f"../store/{NAME}:{TOKEN}"},
        {"pod_name": "vdi-mallory"},
    ],
)
def test_another_pod_neither_gets_a_checkpoint_nor_spoils_it(node, forgery):
    node.hibernate()

    assert node.start("other", OTHER_POD, **forgery)["reason"] == "CheckpointMissing"

    assert node.commands() == ["create", "start"]
    assert node.start() == {"reason": "Restored"}


def rewrite(name, text):
    return lambda checkpoint, _: (checkpoint / name).write_text(text)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (rewrite("pages-1.img", "memorz\n"), "CheckpointDamaged"),
        (rewrite("manifest.json", '{"format'), "CheckpointDamaged"),
        (rewrite("manifest.json", "[]"), "CheckpointDamaged"),
        (rewrite("manifest.json", '{"format": 2}'), "CheckpointMismatch"),
        (lambda checkpoint, _: (checkpoint / "pages-1.img").unlink(), "CheckpointDamaged"),
        (lambda checkpoint, _: checkpoint.chmod(0o777), "CheckpointDamaged"),
        (lambda checkpoint, _: checkpoint.rename(f"{checkpoint}+partial"), "CheckpointMissing"),
        (lambda _, patch: patch.setenv("IMAGE", "sha256:2"), "CheckpointMismatch"),
        (lambda _, patch: patch.setenv("FAILING", "restore"), "RestoreFailed"),
    ],
)
def test_a_checkpoint_that_cannot_be_used_gives_a_cold_start(node, monkeypatch, spoil, reason):
    node.hibernate()
    spoil(node.store.path / NAME, monkeypatch)

    assert node.start()["reason"] == reason
    assert node.commands()[-2:] == ["create", "start"]


@pytest.mark.parametrize(
    ("change", "part"),
    [
        ({"user": {"uid": 0}}, "user"),
        ({"noNewPrivileges": True}, "capabilities"),
        ({"apparmorProfile": "strict"}, "security profile"),
    ],
)
def test_a_container_that_is_confined_differently_starts_cold(node, change, part):
    node.hibernate()
    assert node.start(**change) == {"reason": "CheckpointMismatch", "fault": f"the desktop's {part} changed"}


def test_systemd_s_name_for_a_cgroup_becomes_its_path(node):
    assert Path(Bundle("old", node.root / "old").cgroup).parts[1:] == (
        "kubepods.slice",
        "kubepods-burstable.slice",
        "kubepods-burstable-pod1.slice",
        "cri-containerd-old.scope",
    )


def test_a_dump_that_meets_sound_on_its_way_is_taken_again_a_moment_later(node, monkeypatch):
    monkeypatch.setattr("vdi_operator.hibernation.node.checkpoint._SECONDS_BETWEEN_DUMPS", 0)
    (node.root / "playing").touch()

    assert take_checkpoint(node.folder, node.job)["size"]

    assert node.commands() == ["state", "pause", "checkpoint", "resume", "pause", "checkpoint"]
    assert node.store.names() == {NAME}


def test_a_dump_that_hangs_is_killed_and_the_desktop_thaws(node, monkeypatch):
    monkeypatch.setattr("vdi_operator.hibernation.node.checkpoint.CHECKPOINT_SECONDS", 3)
    monkeypatch.setenv("HANGING", "1")

    assert "did not finish within 3 s" in take_checkpoint(node.folder, node.job)["fault"]

    assert node.commands() == ["state", "pause", "checkpoint", "resume"]
    assert list(node.store.path.glob("*_*")) == []
    # The dump inherits the Pod's lock, so this returns only because the dump is dead.
    cancel_checkpoint(node.folder, OLD_POD)
