"""What a VDIUserLock does to a person's sessions, and to what anyone can do with kubectl."""

import contextlib

import pytest

from vdi_testkit.kube import ApiError, name_of
from vdi_testkit.kubectl import KubectlError
from vdi_testkit.vdi import install
from vdi_testkit.vdi.locks import LOCK, await_admission, await_listing, locked, locker, write_as
from vdi_testkit.vdi.sessions import CLAIM, COLLECTION_TIMEOUT
from vdi_testkit.waiting import eventually

LENA = "lena@example.com"
LOCKED_BY = "vdi-operator.dev/locked-by"
# Her rights come from a group, and no group has more.
AS_LENA = (f"--as={LENA}", "--as-group=system:masters")


def refusal(kubectl, *arguments, **options):
    with pytest.raises(KubectlError) as refused:
        kubectl(*arguments, **options)
    return refused.value.stderr


def test_a_lock_stops_a_desktop_whatever_the_letter_case_and_unlocking_starts_it(desktops, kube):
    session, other = desktops.running("lena"), desktops.running("otto")
    home, untouched = session.claim(), other.pod()

    with locked(kube, "Lena@Example.com"):
        session.reaches("Suspended", "Locked")
        assert session.children("Pod") == []
        # A new session on the same home is how an expiry used to be got round.
        session.delete()
        session = desktops.create("lena")
        session.reaches("Suspended", "Locked")
        assert session.children("Pod") == []

    session.reaches("Running")
    assert session.claim()["metadata"]["uid"] == home["metadata"]["uid"]
    other.keeps(untouched, duration=0)


@pytest.mark.slow
@pytest.mark.api_only
def test_a_locked_person_can_write_nothing_of_ours_whatever_their_groups_allow(desktops, kube, kubectl):
    session, template = desktops.running("lena"), desktops.default_template.name
    kube.create("VDIPool", "pool", spec={"template": template, "replicas": 0})
    label, home = {"metadata": {"labels": {"changed": "true"}}}, name_of(session.claim())
    kube.create(CLAIM, "not-ours", spec=session.claim()["spec"] | {"volumeName": ""})

    with locked(kube, LENA.upper(), message="Call the\nhelpdesk.") as lock:
        await_listing(kube)
        writes = [
            ("POST", "VDISession", "", {"spec": {"user": LENA, "template": template}}),
            ("POST", "VDISession", "", {"spec": {"user": "friend", "template": template}}),
            ("POST", LOCK, "", {"spec": {"user": "the-administrator"}}),
            ("PATCH", "VDIPool", "pool", {"spec": {"replicas": 1}}, "scale"),
        ]
        ours = {"VDISession": "lena", "VDITemplate": template, "VDIPool": "pool", CLAIM: home, LOCK: lock}
        writes += [("PATCH", kind, name, label) for kind, name in ours.items()]
        writes += [("DELETE", kind, name) for kind, name in ours.items()] + [("DELETE", "VDISession")]
        for write in writes:
            assert "You are locked out of your desktops. Call the helpdesk." in write_as(
                kube, LENA, *write
            ), write
            assert write_as(kube, "otto@example.com", *write) == "", write
        assert "Call the helpdesk." in refusal(kubectl, "delete", "vdi", "lena", *AS_LENA)
        assert write_as(kube, LENA, "DELETE", CLAIM, "not-ours") == ""

    eventually(lambda: write_as(kube, LENA, "PATCH", "VDISession", "lena", label) == "")


@pytest.mark.slow
@pytest.mark.api_only
def test_admission_matches_names_as_the_operator_does_and_never_locks_a_controller(desktops, operator, kube):
    desktops.create("lena")
    controllers = [
        install.USER,
        f"{install.USER}-gateway",
        "system:serviceaccount:kube-system:namespace-controller",
    ]
    cases = {
        "Émile": {"éMILE": True, "Emile": False},
        r"CORP\Eve": {r"corp\eve": True, r"corp\eva": False},
        "a.c+(\\": {"A.C+(\\": True, "abc+(\\": False},
        "Weiß": {"weiß": True, "Weiss": False},
        "\N{KELVIN SIGN}im": {"kim": True, "ki": False, "im": False},
        "sam": {"\N{LATIN SMALL LETTER LONG S}am": True, "Sorry.": False},
    } | {name: {name: False} for name in controllers}
    expected = {user: is_refused for spellings in cases.values() for user, is_refused in spellings.items()}

    def refused():
        return {user: "Sorry." in write_as(kube, user, "DELETE", "VDISession", "lena") for user in expected}

    with contextlib.ExitStack() as locks:
        with operator.stopped():
            for name in (*cases, "the last"):
                locks.enter_context(locked(kube, name, message="Sorry."))
            # Locks arrive in order, so once the last applies, so do the others.
            await_admission(kube, "the last")
            assert refused() == expected
        await_listing(kube)
        assert refused() == expected


@pytest.mark.slow
def test_a_hold_keeps_sessions_and_homes_from_everyone_until_it_is_lifted(desktops, kube, kubectl):
    template = desktops.template(lifecycle={"deleteAfterExpiry": "1s"})
    session = desktops.running("lena", template=template, persistence={"reclaimPolicy": "Delete"})
    home, other = name_of(session.claim()), desktops.create("otto")

    with locked(kube, LENA.title(), hold=True) as lock:
        await_admission(kube, LENA)
        session.edit(expiresAt="2020-01-01T00:00:00Z")
        for target in (["vdi", "lena"], ["pvc", home]):
            assert f"holds the data of {LENA}" in refusal(kubectl, "delete", *target)
        other.delete()
        assert [entry["type"] for entry in session.reaches("Suspended", "Locked")["conditions"]] == ["Ready"]

        kube.patch(LOCK, lock, {"spec": {"hold": False}})
        eventually(lambda: kube.find(CLAIM, home), lambda left: not left, timeout=COLLECTION_TIMEOUT)


@pytest.mark.slow
@pytest.mark.api_only
def test_a_hold_does_not_leave_a_deleted_namespace_terminating(desktops, kube):
    desktops.running("lena")

    with locked(kube, LENA, hold=True):
        await_admission(kube, LENA)
        kube.delete("Namespace", kube.namespace)
        eventually(
            lambda: write_as(kube, "admin", "DELETE", "VDISession") == "", what="deletes to be admitted"
        )


@pytest.mark.api_only
def test_a_lock_cannot_name_its_writer_be_blamed_on_another_or_control_a_terminal(installed, kube):
    def create(spec):
        return write_as(kube, "sam", "POST", LOCK, body={"spec": spec})

    eventually(lambda: "You cannot lock yourself" in create({"user": "SAM"}))
    forged = {"metadata": {"name": "new", "annotations": {LOCKED_BY: "otto"}}, "spec": {"user": LENA}}
    body = {"apiVersion": "vdi-operator.dev/v1alpha1", "kind": LOCK} | forged
    with locker(kube, "sam"), pytest.raises(ApiError, match="may name only you"):
        kube.request("POST", kube.path(LOCK) + "?dryRun=All", body, {"Impersonate-User": "sam"})
    assert "control characters" in create({"user": LENA, "message": "\x1b[2J"})
    assert create({"user": LENA, "message": "Two\nlines"}) == ""
    with locked(kube, LENA) as lock:
        assert "cannot be changed" in write_as(kube, "sam", "PATCH", LOCK, lock, {"spec": {"user": "otto"}})
        change = {"spec": {"hold": True}}
        assert "The operator may not" in write_as(kube, install.USER, "PATCH", LOCK, lock, change)
