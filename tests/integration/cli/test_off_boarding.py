"""Off-boarding: `vdi homes` and `vdi purge`."""

import os
import pty
import subprocess

import pytest

from vdi_testkit.kube import name_of, uid
from vdi_testkit.vdi import install
from vdi_testkit.vdi.locks import await_admission, locked
from vdi_testkit.vdi.sessions import CLAIM, Desktops
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.api_only

RBAC = {"apiGroup": "rbac.authorization.k8s.io"}


@pytest.fixture
def leaver(namespace):
    return f"Zoë-{namespace}@example.com"


@pytest.fixture
def purge(namespace, leaver):
    return "purge", "-n", namespace, "--user", leaver


def names(kube, kind):
    return {name_of(one) for one in kube.list(kind) if "deletionTimestamp" not in one["metadata"]}


def test_homes_shows_a_deleted_sessions_home_and_whether_a_pod_still_uses_it(
    admin, desktops, namespace, kube, kubelet
):
    def row():
        return admin.vdi("homes", "-n", namespace).stdout.splitlines()[1].split()[:-1]

    session = desktops.running("old", persistence={"size": "3Gi"})
    home = [name_of(session.claim()), "old", "old@example.com", "3Gi"]
    assert row() == [*home, "InUse", "yes"]

    kubelet.lose_node()  # The Pod then cannot finish terminating.
    kube.delete("VDISession", "old", propagationPolicy="Orphan")
    eventually(lambda: not kube.find("VDISession", "old"), timeout=90)
    assert row() == [*home, "Retained", "yes"]

    kubelet.restore_node()
    eventually(lambda: not kube.list("Pod"))
    assert row() == [*home, "Retained", "no"]


def test_purge_removes_all_that_is_theirs_and_nothing_else(admin, desktops, kube, namespaces, leaver, purge):
    old = desktops.running("old", user=leaver)
    retained = old.claim()
    old.delete()
    work = desktops.running("work", user=leaver, sharedWith=[{"user": "bob"}])
    kept_shares = [{"group": leaver, "access": "View"}, {"user": "carol", "access": "View"}]
    bob = desktops.running("bob", sharedWith=[{"user": leaver, "access": "Control"}, *kept_shares])
    namesake = desktops.running("old", user=leaver.lower())
    metadata, spec = retained["metadata"], {k: retained["spec"][k] for k in ("accessModes", "resources")}
    kube.create(CLAIM, "copy", metadata={k: metadata[k] for k in ("labels", "annotations")}, spec=spec)
    kube.create(CLAIM, "unlabelled", metadata={"annotations": metadata["annotations"]}, spec=spec)
    elsewhere = Desktops(kube.within(namespaces.create()), desktops.image)
    elsewhere.running("far", user=leaver, template=desktops.default_template)
    homes, before, pod = {name_of(retained), name_of(work.claim())}, names(kube, CLAIM), bob.pod()

    listed = admin.json(*purge, "--dry-run")["items"]
    assert {(item["kind"], item["name"]) for item in listed} == {
        ("Session", "work"),
        ("Share", "bob"),
        *(("Home", home) for home in homes),
    }
    assert "1 session, 2 homes and 1 share" in (error := admin.refused(*purge, stdin="y\n"))
    assert "Pass --yes" in error
    assert (names(kube, CLAIM), len(bob.read()["spec"]["sharedWith"])) == (before, 3)
    assert "work" in names(kube, "VDISession")

    done = admin.vdi(*purge, "--yes")

    assert f'Searched namespace "{kube.namespace}" only' in done.stderr
    assert "/copy is marked as their home" in done.stderr
    assert {name_of(claim) for claim in kube.list(CLAIM)} == before - homes
    assert (work.children(), names(kube, "VDISession")) == ([], {"bob", namesake.name})
    assert bob.read()["spec"]["sharedWith"] == kept_shares
    assert uid(bob.pod()) == uid(pod)
    assert f'There are also resources of "{leaver.lower()}"' in done.stderr
    assert f'but there are resources of "{leaver.lower()}"' in admin.refused(*purge, "--yes")
    assert admin.json(*purge, "--dry-run", code=1)["nearMatches"] == [leaver.lower()]

    everywhere = admin.json("purge", "-A", "--user", leaver, "--yes")
    assert everywhere["allNamespaces"]
    assert [(item["kind"], item["state"]) for item in everywhere["items"]] == [
        ("Session", "Removed"),
        ("Home", "Removed"),
    ]
    assert elsewhere.kube.list(CLAIM) == []


@pytest.mark.parametrize(("answer", "code", "left"), [("n", 1, {"work"}), ("y", 0, set())])
def test_at_a_terminal_purge_asks(admin, desktops, kube, leaver, purge, answer, code, left):
    desktops.running("work", user=leaver)
    keyboard, terminal = pty.openpty()

    with os.fdopen(keyboard, "w") as keys, os.fdopen(terminal) as stdin:
        print(answer, file=keys, flush=True)
        done = subprocess.run(
            [install.VDI, *purge],
            env=admin.environment(),
            stdin=stdin,
            capture_output=True,
            text=True,
            timeout=90,
        )

    assert "lost for good. Go ahead?" in done.stderr
    assert (done.returncode, names(kube, "VDISession"), len(names(kube, CLAIM))) == (code, left, len(left))


def test_a_session_that_replaces_a_listed_one_keeps_its_home(admin, desktops, kube, leaver, purge):
    first = desktops.running("work", user=leaver)
    home = first.claim()
    keyboard, terminal = pty.openpty()
    streams = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}

    with subprocess.Popen([install.VDI, *purge], env=admin.environment(), **streams) as purging:
        os.close(terminal)
        with os.fdopen(keyboard, "w") as keys:
            assert "KIND" in purging.stdout.readline()
            first.delete()
            second = desktops.running("work", user=leaver)
            print("y", file=keys, flush=True)
            assert purging.wait(30) == 1
        assert "/work appeared meanwhile" in purging.stderr.read()

    assert names(kube, "VDISession") == {"work"}
    assert names(kube, CLAIM) == {name_of(home)}
    assert uid(second.claim()) == uid(home)


@pytest.mark.slow
def test_a_missing_right_is_found_before_anything_is_removed(
    alice, allow, desktops, kube, namespace, leaver, purge
):
    def may(verb, resource="persistentvolumeclaims"):
        name, role = f"{namespace}-{verb}", "Role"
        kube.create(role, name, rules=[{"apiGroups": [""], "resources": [resource], "verbs": [verb]}])
        subjects = [RBAC | {"kind": "User", "name": alice.user}]
        kube.create(f"{role}Binding", name, roleRef=RBAC | {"kind": role, "name": name}, subjects=subjects)
        eventually(lambda: alice.run("kubectl", "auth", "can-i", verb, resource))

    desktops.running("work", user=leaver)
    bob = desktops.running("bob", sharedWith=[{"user": leaver}])

    assert f"list persistentvolumeclaims in {namespace}" in alice.refused(*purge, "--yes")
    may("list")
    assert 'needs the verb "manage"' in alice.refused(*purge, "--dry-run")
    allow(alice.user, "admin", namespace)
    assert 'cannot delete resource "persistentvolumeclaims"' in alice.refused(*purge, "--yes")
    assert (names(kube, "VDISession"), len(bob.read()["spec"]["sharedWith"])) == ({"work", "bob"}, 1)

    may("delete")
    with locked(kube, leaver, hold=True):
        await_admission(kube, leaver)
        assert "holds the data" in alice.refused(*purge, "--yes")
    eventually(lambda: alice.vdi(*purge, "--dry-run"), what="the hold to end")
    assert "Removed 1 session, 1 home and 1 share" in alice.vdi(*purge, "--yes").stdout


def test_purge_says_what_holds_it_up_and_a_second_run_finishes(admin, desktops, kube, held, leaver, purge):
    session = desktops.running("work", user=leaver)
    pod, home = session.pod(), session.claim()

    with held(home):
        with held(pod):
            stuck, waiting = admin.json(*purge, "--yes", "--timeout=1s", code=1)["items"]
            assert f"held by Pod {name_of(pod)}" in stuck["cause"]
            assert "waits for session work" in waiting["cause"]
            assert names(kube, CLAIM) == {name_of(home)}
        eventually(lambda: not kube.list("VDISession"), timeout=90)
        assert "held by the finalizer example.com/" in admin.refused(*purge, "--yes", "--timeout=1s")

    admin.vdi(*purge, "--yes")
    assert session.children() == []


def test_purge_names_a_desktop_that_has_outlived_its_session(admin, desktops, kube, operator, leaver, purge):
    pod = desktops.running(user=leaver, persistence={"enabled": False}).pod()

    with operator.stopped():
        kube.delete("VDISession", "alice", propagationPolicy="Orphan")
        eventually(lambda: not kube.list("VDISession"), timeout=90)
        assert f"{name_of(pod)} has outlived its session" in admin.refused(*purge, "--yes")

    eventually(lambda: not kube.list("Pod"))
    assert "belongs to" in admin.vdi(*purge, "--yes").stdout


def test_delete_says_that_the_orphan_finalizer_keeps_the_home(admin, desktops, kube, namespace):
    desktops.running(persistence={"reclaimPolicy": "Delete"}, metadata={"finalizers": ["orphan"]})

    assert admin.json("delete", "-n", namespace, "alice")["home"] == "Kept"
