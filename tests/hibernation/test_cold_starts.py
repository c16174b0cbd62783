"""If a checkpoint cannot be used, the desktop starts cold with its home intact, and a Warning Event says why."""

from pathlib import Path

import pytest

from vdi_testkit.kube import condition
from vdi_testkit.vdi.hibernation import GUEST_TIMEOUT, STORE
from vdi_testkit.waiting import eventually


@pytest.fixture
def starts_cold(guests, checkpoints):
    def starts_cold(person, reason, because):
        start = person.resume()
        assert (start["type"], start["reason"]) == ("Cold", reason), start["message"]
        assert because in start["message"]
        assert person.inside("head -n 1 ~/thesis") == "chapter one\n"
        assert person.session.pod()["status"]["containerStatuses"][0]["restartCount"] == 0
        assert ("Warning", reason) in [(one["type"], one["reason"]) for one in person.session.events()]
        person.remember("ff8000")
        eventually(lambda: not checkpoints(guests[0]), what="the checkpoint to go", timeout=GUEST_TIMEOUT)

    return starts_cold


def test_a_missing_or_damaged_checkpoint(at_work, guests, namespace, starts_cold):
    person = at_work()

    person.hibernate()
    guests[0].run(f"rm -r {STORE}/{namespace}_*")
    starts_cold(person, "CheckpointMissing", because="no checkpoint")

    person.hibernate()
    guests[0].run(f"cd {STORE}/{namespace}_*; echo flipped | dd of=pages-2.img bs=1 seek=999 conv=notrunc")
    starts_cold(person, "CheckpointDamaged", because="pages-2.img")


def test_an_image_whose_tag_has_moved(at_work, guests, image_source):
    def tag(image):
        guests[0].run(f"ctr -n k8s.io images tag --force {image_source.tag(image)} localhost/desktop:moving")

    tag("minimal")
    person = at_work({"containers": [{"name": "desktop", "image": "localhost/desktop:moving"}]})
    person.hibernate()
    tag("full")

    start = person.resume()
    assert (start["reason"], "image changed" in start["message"]) == ("CheckpointMismatch", True)
    assert person.inside("cat ~/thesis; command -v xfwm4") == "chapter one\n/usr/bin/xfwm4\n"


def test_a_template_that_has_become_stricter(at_work, kube, starts_cold):
    person = at_work()
    stricter = [{"name": "desktop", "securityContext": {"readOnlyRootFilesystem": True}}]
    template = person.session.read()["spec"]["template"]
    kube.patch("VDITemplate", template, {"spec": {"podTemplate": {"spec": {"containers": stricter}}}})
    eventually(lambda: condition(person.session.status(), "RestartRequired"), what="the edit to be seen")
    person.hibernate()

    starts_cold(person, "CheckpointMismatch", because="mounts changed")


def test_a_restore_that_fails_because_an_open_file_has_changed(at_work, kube, starts_cold):
    person = at_work()
    person.type("exec 9<~/thesis\n")
    person.recalls("ff8000")
    person.hibernate()
    volume = kube.get("PersistentVolume", person.session.claim()["spec"]["volumeName"])
    with Path(volume["spec"]["local"]["path"], "thesis").open("a") as thesis:
        thesis.write("chapter two\n")

    starts_cold(person, "RestoreFailed", because="thesis")
