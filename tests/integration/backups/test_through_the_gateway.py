"""A person lists and restores their own backups through the gateway's API, with the real restic."""

import os
from urllib.parse import urlencode

import pytest

from vdi_testkit.clients.visitor import api_path
from vdi_testkit.clusters.base import Feature
from vdi_testkit.clusters.local import free_ports
from vdi_testkit.fakes.job_runner import folder_of_claim
from vdi_testkit.kube import name_of, uid
from vdi_testkit.s3 import put_restic_on_path
from vdi_testkit.vdi.backups import POLICY, back_up, end_of_restore
from vdi_testkit.vdi.locks import locked
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.needs(Feature.STAND_IN_KUBELET)

ALICE = "alice@example.com"
ODD_FOLDER = "--no-lock [a-z]* & ?"
ROUTES = ("backups", "backups/files", "restores")


@pytest.fixture(scope="module", autouse=True)
def _restic_for_the_gateway():
    put_restic_on_path()


@pytest.fixture
def alice(gateway, allow):
    allow(ALICE)
    return gateway.sign_in(ALICE)


def folder(visitor, session, **query):
    return visitor.get(api_path(session, f"backups/files?{urlencode(query)}"))


def summary(visitor, session):
    return visitor.get(api_path(session)).json()["backups"]


def statuses(visitor, session):
    answers = [visitor.get(api_path(session, route)) for route in ROUTES]
    return [answer.status for answer in (*answers, visitor.post(api_path(session, "restores"), {}))]


@pytest.mark.slow
def test_an_owner_finds_a_deleted_file_in_a_backup_of_a_stopped_desktop_and_gets_it_back(
    gateway, alice, desktops, repository, kube
):
    template = desktops.template(persistence=POLICY)
    session = desktops.running(template=template)
    home = folder_of_claim(kube, name_of(session.claim()))
    (home / ODD_FOLDER / "many").mkdir(parents=True)
    (thesis := home / ODD_FOLDER / "thesis.odt").write_text("chapter one")
    (home / ODD_FOLDER / os.fsdecode(b"caf\xe9")).symlink_to("/etc")
    for number in range(2001):
        (home / ODD_FOLDER / "many" / str(number)).touch()
    made = back_up(session)["lastBackup"]
    thesis.unlink()
    session.suspend()

    assert alice.get(api_path(session, "backups")).json()["items"] == [made | {"earlierVolume": False}]
    assert summary(alice, session)["lastTime"] == made["time"]
    listed = folder(alice, session, at=made["time"], path=ODD_FOLDER).json()
    assert [(one["name"], one["type"], one["size"]) for one in listed["items"]] == [
        ("caf\ufffd", "link", None),
        ("many", "folder", None),
        ("thesis.odt", "file", 11),
    ]
    many = folder(alice, session, path=f"{ODD_FOLDER}/many").json()
    assert (len(many["items"]), many["truncated"], listed["truncated"]) == (2000, True, False)
    assert folder(alice, session, path="*").status == 404
    assert folder(alice, session, at="2020-01-01T00:00:00Z").status == 404

    wanted = {"at": made["time"], "path": f"{ODD_FOLDER}/thesis.odt"}
    end_of_restore(kube, alice.post(api_path(session, "restores"), wanted).json()["name"])
    [restore] = alice.get(api_path(session, "restores")).json()["items"]
    assert (restore["phase"], restore["backupTime"]) == ("Complete", made["time"])
    assert (home / restore["folder"] / wanted["path"]).read_text() == "chapter one"
    assert not thesis.exists()
    [line] = [line for line in gateway.audit() if line["audit"] == "restore"]
    assert (line["user"], line["path"]) == (ALICE, wanted["path"])

    # What the gateway has cached is refused too, once the template lets no file out.
    template.edit(clipboard="ToDesktop")
    eventually(lambda: not summary(alice, session)["canBrowse"], what="the gateway to see the template")
    assert folder(alice, session, at=made["time"], path=ODD_FOLDER).status == 403
    assert alice.get(api_path(session, "backups")).status == 200


@pytest.mark.slow
def test_a_fault_of_the_storage_comes_in_plain_words_with_its_cause_apart(alice, desktops, repository):
    session = desktops.running(template=desktops.template(persistence=POLICY))
    address = f"127.0.0.1:{free_ports(1)[0]}"
    repository.write_secret(RESTIC_REPOSITORY=f"s3:http://{address}/bucket")

    answer = alice.get(api_path(session, "backups"))

    error = answer.json()["error"]
    assert (answer.status, error["message"].partition(".")[0]) == (
        503,
        "The backup storage cannot be reached",
    )
    assert address in error["detail"]
    repository.write_secret()
    assert alice.get(api_path(session, "backups")).json() == {"items": []}


def test_only_the_owner_and_managers_reach_the_backups_of_a_template_that_is_offered(
    gateway, alice, allow, desktops, kube
):
    """There is no repository here, so a listing that is allowed fails with 503."""
    template = desktops.template(persistence=POLICY, sharing="Control")
    session = desktops.running(
        template=template, sharedWith=[{"user": "bob@example.com", "access": "Control"}]
    )
    for user, role in {"bob": "user", "olive": "observer", "root": "admin", "eve": "user"}.items():
        allow(f"{user}@example.com", role, kube.namespace)
    bob, olive, root, eve = (
        gateway.sign_in(f"{user}@example.com") for user in ("bob", "olive", "root", "eve")
    )

    assert statuses(alice, session) == statuses(root, session) == [503, 503, 200, 201]
    assert statuses(bob, session) == statuses(olive, session) == [403] * 4
    assert statuses(eve, session) == [404] * 4
    assert summary(bob, session) is None
    assert {one["spec"]["user"] for one in kube.list("VDIRestore")} == {ALICE}
    for body in ({"path": "../bob"}, {"path": "/etc"}, {"path": ""}, {"inPlace": True}, {"session": "bob"}):
        assert alice.post(api_path(session, "restores"), body).status == 422, body

    # A running desktop keeps the rule of the template that it runs from.
    template.edit(files="None")
    session.edit(template=(permissive := desktops.template(persistence=POLICY)).name)
    eventually(lambda: alice.get(api_path(session)).json()["template"] == permissive.name, what="the edit")
    eventually(lambda: folder(alice, session).status == 403, what="the listing to be refused")

    permissive.edit(namespaces=["elsewhere"])
    eventually(lambda: summary(alice, session) is None, what="the gateway to see the template")
    assert statuses(alice, session) == [409, 409, 200, 409]


def test_backups_are_closed_to_an_owner_who_has_no_role_has_expired_or_is_locked(
    gateway, allow, desktops, kube
):
    template = desktops.template(persistence=POLICY)
    for name in ("expired", "soon-locked"):
        allow(f"{name}@example.com")
    no_role = desktops.running("no-role", template=template)
    expired = desktops.create("expired", template=template, expiresAt="2020-01-01T00:00:00Z")
    soon_locked = desktops.running("soon-locked", template=template)
    owners = {one.name: gateway.sign_in(f"{one.name}@example.com") for one in (no_role, expired, soon_locked)}
    expired.reaches("Expired")
    assert statuses(owners["soon-locked"], soon_locked) == [503, 503, 200, 201]

    with locked(kube, "soon-locked@example.com"):
        for session in (no_role, expired, soon_locked):
            eventually(lambda one=session: statuses(owners[one.name], one) == [403] * 4, what=session.name)


@pytest.mark.slow
def test_restores_do_not_pile_up(alice, desktops, operator, kube):
    session = desktops.running(template=desktops.template(persistence=POLICY))
    body = session.read()
    owner = {"apiVersion": body["apiVersion"], "kind": "VDISession", "name": "alice", "uid": uid(body)}
    metadata = {"labels": {"vdi-operator.dev/session": "alice"}, "ownerReferences": [owner]}
    kube.create("VDIRestore", "by-kubectl", metadata=metadata, spec={"session": "alice"})
    end_of_restore(kube, "by-kubectl")

    def start():
        return alice.post(api_path(session, "restores"), {})

    for _ in range(7):  # Each fails at once, for want of a repository.
        end_of_restore(kube, start().json()["name"])
    names = [name_of(one) for one in kube.list("VDIRestore")]
    assert (len(names), "by-kubectl" in names) == (6, True)
    newest = alice.get(api_path(session, "restores")).json()["items"][0]
    assert (newest["phase"], newest["reason"]) == ("Failed", "InvalidRepositorySecret")
    assert "home-backups" in newest["technicalDetail"]
    assert "home-backups" not in newest["explanation"]

    with operator.stopped():
        assert [start().status for _ in range(4)] == [201, 201, 201, 429]
