"""What the templates in config/templates do about their images' habits."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml
from samples import session, template

from vdi_operator.policy.start import pod_template_is_forbidden
from vdi_operator.workload.pod import build_pod

ROOT = Path(__file__).parents[2]
DESKTOP_UID = 1000


def kasm_pod():
    spec = template(**yaml.safe_load((ROOT / "config/templates/kasm.yaml").read_text())["spec"]).spec
    assert pod_template_is_forbidden(session().spec, spec) is None
    return build_pod(session(), spec)["spec"]


@pytest.mark.parametrize(("name", "port"), [("webtop", "8082"), ("kasm", "4901")])
def test_a_port_without_a_password_is_named_in_the_template_and_the_docs(name, port):
    text = (ROOT / f"config/templates/{name}.yaml").read_text()
    assert port in text
    assert "enforces NetworkPolicy" in text
    assert f"| `{name}.yaml` | {port}" in (ROOT / "docs/http-desktops.md").read_text()


def test_kasms_home_is_seeded_from_the_desktops_own_image_into_the_desktops_own_mount():
    pod = kasm_pod()
    (seed,), (desktop,) = pod["initContainers"], pod["containers"]

    assert seed["image"] == desktop["image"]
    (mount,) = seed["volumeMounts"]
    assert mount in desktop["volumeMounts"]
    assert seed["args"] == ["/home/kasm-default-profile", mount["mountPath"]]
    # A ResourceQuota refuses a Pod if any of its containers has no limits.
    assert seed["resources"]["limits"].keys() == {"cpu", "memory"}


class Volume:
    """A profile, and a home as `fsGroup` leaves it. If the tests run as root, then root owns the home."""

    def __init__(self, directory):
        self.profile, self.home = directory / "profile", directory / "home"
        (self.profile / "Desktop").mkdir(parents=True)
        (self.profile / ".ssh").mkdir(mode=0o700)
        for name in (".bashrc", "Desktop/Firefox.desktop", "read me"):
            (self.profile / name).write_text("default")
        (self.profile / "link").symlink_to("nowhere")
        self.home.mkdir()
        self._user = {}
        if os.geteuid() == 0:
            self._user = {"user": DESKTOP_UID, "group": DESKTOP_UID, "extra_groups": []}
            shutil.chown(self.home, 0, DESKTOP_UID)
            for path in (directory, self.profile, *self.profile.rglob("*")):
                os.lchown(path, DESKTOP_UID, 0)
        self.home.chmod(0o2775)

    def run(self, *command):
        return subprocess.run(command, cwd=self.home, capture_output=True, text=True, **self._user)

    def seed(self):
        done = self.run(*kasm_pod()["initContainers"][0]["command"], self.profile, self.home)
        assert done.returncode == 0, done.stderr

    def names(self):
        return {path.name for path in self.home.iterdir()}


@pytest.fixture
def volume():
    # Another user cannot enter pytest's own temporary folders.
    with tempfile.TemporaryDirectory() as directory:
        yield Volume(Path(directory))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make a home that belongs to another user")
def test_kasms_own_copy_fails_on_a_home_that_root_owns(volume):
    assert volume.run("cp", "-rp", f"{volume.profile}/.", f"{volume.home}/").returncode != 0


def test_an_empty_home_gets_kasms_profile_so_that_kasm_skips_its_own_copy(volume):
    mode = volume.home.stat().st_mode

    volume.seed()

    assert volume.names() == {".bashrc", ".ssh", "Desktop", "link", "read me"}
    assert (volume.home / "Desktop/Firefox.desktop").read_text() == "default"
    assert (volume.home / ".ssh").stat().st_mode & 0o777 == 0o700
    assert (volume.home / "link").is_symlink()
    assert volume.home.stat().st_mode == mode


def test_seeding_replaces_no_file_and_recovers_from_an_interrupted_copy(volume):
    volume.run("sh", "-c", "printf mine >'read me'; ln -s gone link; mkdir -p .vdi-kasm-seed/Desktop")

    volume.seed()

    assert volume.names() == {".bashrc", ".ssh", "Desktop", "link", "read me"}
    assert (volume.home / "read me").read_text() == "mine"
    assert (volume.home / "link").readlink() == Path("gone")
    assert (volume.home / "Desktop/Firefox.desktop").exists()


def test_a_home_that_is_in_use_is_left_alone(volume):
    (volume.home / ".bashrc").write_text("mine")

    volume.seed()

    assert volume.names() == {".bashrc"}
    assert (volume.home / ".bashrc").read_text() == "mine"
