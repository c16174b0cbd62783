"""`-l` in place of a session's name."""

import pytest

from vdi_testkit.kube import name_of, uid

pytestmark = pytest.mark.api_only

CLASS = ("-l", "course=cs101")
LABELLED = {"labels": {"course": "cs101"}}


def test_a_selector_reaches_each_of_its_sessions_and_no_other(admin, desktops, kube, namespace):
    def vdi(*arguments, **options):
        return admin.vdi("-n", namespace, *arguments, **options)

    ada = desktops.create("ada", metadata=LABELLED, timeout="1h")
    bob = desktops.create("bob", metadata=LABELLED, persistence={"reclaimPolicy": "Delete"})
    other = desktops.running("other", metadata={"labels": {"course": "cs102"}})
    before, pod = other.read()["spec"], other.pod()
    for session in ada, bob:
        session.reaches("Running")

    assert [line.split()[0] for line in vdi("list", *CLASS).stdout.splitlines()] == ["NAME", "ada", "bob"]

    partly = vdi("extend", *CLASS, "2h", "--run", code=1)
    assert ada.read()["spec"]["timeout"] == "3h"
    assert "bob: Failed: " in partly.stderr
    assert "has no timeout" in partly.stderr
    assert partly.stderr.endswith("1 of 2 sessions failed: bob.\n")

    vdi("share", *CLASS, "tutor@example.com", "--control")
    assert [line.split() for line in vdi("share", *CLASS).stdout.splitlines()[1:]] == [
        [name, "User", "tutor@example.com", "Control", "never"] for name in ("ada", "bob")
    ]
    assert "No session that matches is shared" in vdi("share", *CLASS, "tutr", "--remove", code=1).stderr
    vdi("share", "ada", "tutor@example.com", "--remove")
    assert '"ada" was not shared' in vdi("share", "--remove", "tutor@example.com", *CLASS).stdout
    assert "sharedWith" not in bob.read()["spec"]

    for verb, phase in (("suspend", "Suspended"), ("resume", "Running"), ("stop", "Suspended")):
        items = admin.json(verb, "-n", namespace, *CLASS)["items"]
        assert [(name_of(one), one["status"]["phase"]) for one in items] == [("ada", phase), ("bob", phase)]

    asked = vdi("delete", *CLASS, code=1).stderr
    assert "bob@example.com" in asked
    assert "deletes 2 sessions" in asked
    assert "Files in 1 of their homes are lost for good. Pass --yes" in asked
    assert len(kube.list("VDISession")) == 3
    deleted = admin.json("delete", "-n", namespace, *CLASS, "--yes")["items"]
    assert [(one["name"], one["home"]) for one in deleted] == [("ada", "Kept"), ("bob", "Deleted")]
    assert [one["spec"] for one in kube.list("VDISession")] == [before]
    assert uid(other.pod()) == uid(pod)


def test_a_selector_never_means_everything_or_a_silent_success(admin, desktops, namespace):
    session = desktops.create("ada", metadata=LABELLED, state="Suspended")

    for arguments, code, message in (
        (["-l", ""], 2, "it is empty"),
        (["-l", " \t"], 2, "it is empty"),
        (["-l="], 2, "it is empty"),
        (["-l", ","], 2, "is not a label selector"),
        (["-l", "course=a b"], 2, "is not a label selector"),
        (["-l", "a" * 5000], 2, "more than 4096 characters"),
        ([], 2, "either SESSION or -l"),
        (["ada", *CLASS], 2, "either SESSION or -l"),
        (["-l", "course="], 1, "No session in"),
        (["-l", "year=2", *CLASS], 1, 'matches "year=2,course=cs101"'),
    ):
        assert message in admin.vdi("delete", "-n", namespace, "--yes", *arguments, code=code).stderr

    assert "deletionTimestamp" not in session.read()["metadata"]
