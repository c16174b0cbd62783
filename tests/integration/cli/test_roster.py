"""`vdi roster apply` through a term, with a real operator."""

import os
import pty
import subprocess

import pytest

from vdi_testkit.kube import ApiError, Kube, name_of, uid
from vdi_testkit.vdi import install
from vdi_testkit.vdi.locks import locked
from vdi_testkit.vdi.sessions import Session
from vdi_testkit.waiting import eventually

ADA, BOB, CY, TUTOR = (f"{name}@uni.example" for name in ("ada", "bob", "cy", "tutor"))


@pytest.fixture
def command(desktops, namespace, tmp_path):
    """Saves a class list, and returns the arguments that apply it."""
    template = desktops.default_template.name

    def arguments(users, *flags, heading="Email"):
        (tmp_path / "class.csv").write_text("\n".join([heading, *users]))
        words = ["roster", "apply", str(tmp_path / "class.csv"), "--name=lab", f"--template={template}"]
        return ["-n", namespace, *words, *flags]

    return arguments


def listed(kube):
    return {each["spec"]["user"]: each for each in kube.list("VDISession", "vdi-operator.dev/roster=lab")}


def test_a_second_run_changes_only_what_differs_and_prune_keeps_homes(admin, command, kube):
    flags = ["--schedule=0 0 29 2 *", f"--tutor={TUTOR}"]
    assert "2 to create. This was a dry run." in admin.vdi(*command([ADA, BOB], *flags, "--dry-run")).stdout
    assert listed(kube) == {}
    assert "2 created." in admin.vdi(*command([ADA, BOB], *flags)).stdout
    ada, bob = (Session(kube, name_of(listed(kube)[user])) for user in (ADA, BOB))
    for session in (ada, bob):
        session.reaches("Suspended", "Stopped")
    assert kube.list("Pod") == []

    for session in (ada, bob):
        session.wake()
    ada.edit(timeZone="Asia/Tokyo", sharedWith=[*ada.read()["spec"]["sharedWith"], {"user": BOB}])
    for session in (ada, bob):
        session.reaches("Running")
    pod, home, before = ada.pod(), bob.claim(), ada.read()["metadata"]["generation"]
    assert admin.vdi(*command([BOB, ADA], *flags, "--prune")).stdout.endswith(": 2 unchanged.\n")
    assert "The file has a header, and nobody" in admin.refused(*command([], *flags, "--prune", "--yes"))

    later = command([CY, ADA], "--schedule=0 1 29 2 *", "--prune")
    asked = admin.vdi(*later, code=1)
    assert "schedule.start: 0 0 29 2 * -> 0 1 29 2 *" in asked.stdout
    assert "1 to create, 1 to change, 1 to remove. Pass --yes" in asked.stderr
    assert (listed(kube).keys(), ada.read()["metadata"]["generation"]) == ({ADA, BOB}, before)

    assert "1 created, 1 changed, 1 removed." in admin.vdi(*later, "--yes").stdout
    ada.reaches("Running")
    spec = ada.read()["spec"]
    assert (spec["timeZone"], spec["sharedWith"]) == ("Asia/Tokyo", [{"user": BOB, "access": "View"}])
    assert (listed(kube).keys(), uid(ada.pod())) == ({ADA, CY}, uid(pod))

    assert "1 created, 2 not on the list." in admin.vdi(*command([BOB], "--schedule=0 1 29 2 *")).stdout
    assert listed(kube).keys() == {ADA, BOB, CY}
    bob.wake()
    bob.reaches("Running")
    assert uid(bob.claim()) == uid(home)


@pytest.mark.slow
def test_what_the_cluster_would_refuse_is_said_once_and_changes_nothing(
    admin, alice, command, kube, desktops
):
    small = desktops.template(sharing="None", lifecycle={"maxRunTime": "1h"}).name
    for flags, cause in [
        (["--template=missing"], 'Template "missing" does not exist'),
        ([f"--template={small}", "--run-time=2h"], "its maxRunTime is 1h"),
        ([f"--template={small}", f"--tutor={TUTOR}"], "allows no sharing"),
        (["--schedule=0 9 L * *"], "must be minute, hour"),
    ]:
        assert admin.refused(*command([ADA, BOB], *flags)).count(cause) == 1
    assert alice.refused(*command([ADA, BOB])).count('the verb "manage"') == 1
    assert listed(kube) == {}


@pytest.mark.slow
def test_prune_leaves_someone_under_a_hold_and_removes_the_others(admin, command, kube, namespace):
    held = f"held-{namespace}@uni.example"
    admin.vdi(*command([ADA, BOB, held]))

    with locked(kube, held.upper(), hold=True) as lock:
        done = admin.vdi(*command([ADA], "--prune", "--yes"), code=1)

    assert f'VDIUserLock "{lock}" holds' in done.stdout
    assert "1 removed, 1 skipped, 1 unchanged." in done.stdout
    assert listed(kube).keys() == {ADA, held}


@pytest.mark.slow
def test_at_a_terminal_it_offers_to_lower_the_case(admin, command, kube):
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, b"\n")
        done = subprocess.run(
            [install.VDI, *command(["Ada@Uni.Example"])],
            env=admin.environment(),
            stdin=terminal,
            capture_output=True,
            text=True,
            timeout=90,
        )
    finally:
        os.close(keyboard)
        os.close(terminal)

    assert "Lower the case of these names? [Y/n]" in done.stderr
    assert list(listed(kube)) == [ADA]


@pytest.mark.api_only
@pytest.mark.slow
def test_a_student_can_neither_join_nor_leave_a_roster_and_one_who_starts_anew_is_named(
    admin, alice, command, kube
):
    admin.vdi(*command([alice.user], heading="Username"))
    name, student = name_of(listed(kube)[alice.user]), Kube(alice.kubeconfig).within(kube.namespace)

    def label(value):
        student.patch("VDISession", name, {"metadata": {"labels": {"vdi-operator.dev/roster": value}}})

    student.patch("VDISession", name, {"metadata": {"labels": {"colour": "red"}}})
    for value in (None, "other"):
        with pytest.raises(ApiError, match="removing the label"):
            label(value)
    spec = kube.get("VDISession", name)["spec"] | {"state": "Suspended"}
    student.delete("VDISession", name)
    eventually(lambda: not kube.list("VDISession"), what="the session to go")
    student.create("VDISession", name, spec=spec)
    with pytest.raises(ApiError, match="removing the label"):
        label("lab")

    assert "joins the roster" in admin.vdi(*command([alice.user], "--yes", heading="Username")).stdout
    assert list(listed(kube)) == [alice.user]
