"""What the CLI says about mistaken names, refusals, schedules and failing backups."""

import pytest
from samples import NOW, metadata, session

from vdi_operator.actions.sessions import session_name
from vdi_operator.actions.summaries import SessionSummary
from vdi_operator.cli.cluster import similar_names
from vdi_operator.cli.commands.list import message_of
from vdi_operator.cli.doctor.backups import backup_trouble
from vdi_operator.cli.locking import mistaken_name_warning
from vdi_operator.cli.refusals import policy_sentence

SEAN = "sean.o'brien@uni.example"
NAME = session_name("lab-sean-obrien", SEAN)
SESSIONS = [SessionSummary.read({"metadata": metadata(NAME), "spec": {"user": SEAN, "template": "lab"}})]


def session_with(condition):
    fields = {"status": "True", "reason": "WrongPassword", "message": "Why.", "observedGeneration": 1}
    return session(
        status={"conditions": [fields | {"type": condition, "lastTransitionTime": NOW.isoformat()}]}
    )


@pytest.mark.parametrize("typed", ["sean.obrien@uni.example", "sean.o'brien", NAME, "lab-sean-obrien"])
def test_lock_says_who_was_meant_by_a_mistaken_name(typed):
    assert f'Did you mean "{SEAN}"?' in mistaken_name_warning(typed, SESSIONS)


@pytest.mark.parametrize("typed", [SEAN.upper(), "stranger@uni.example", "sean.obrien@uni.example"])
def test_lock_does_not_question_a_name_that_owns_something_or_resembles_none(typed):
    assert mistaken_name_warning(typed, SESSIONS, ["sean.obrien@uni.example"]) is None


@pytest.mark.parametrize(("typed", "names"), [("lab-sean-obrien", [NAME]), ("Lab-Sean", [NAME]), ("ada", [])])
def test_a_title_or_a_prefix_suggests_its_session(typed, names):
    assert similar_names(typed, SESSIONS) == names


@pytest.mark.parametrize(
    ("policy", "is_ours"), [("vdi-operator-locks", True), ("b-vdi-operator", True), ("corp", False)]
)
def test_only_our_own_policies_refusals_are_cut_to_their_sentence(policy, is_ours):
    raw = f"""vdisessions.vdi-operator.dev "a" is forbidden: ValidatingAdmissionPolicy '{policy}' with binding"""
    raw += f" '{policy}' denied request: No."

    assert policy_sentence(raw) == ("No." if is_ours else raw)


@pytest.mark.parametrize(("state", "is_off"), [("Running", False), ("Suspended", True), ("Hibernated", True)])
def test_list_says_when_a_schedule_is_off(state, is_off):
    message = message_of(session(state=state, schedule={"start": "0 8 * * 1"}))

    assert ("schedule is off" in message and "vdi resume" in message) == is_off
    assert message_of(session(state=state)) == ""


def test_list_and_doctor_report_failed_and_overdue_backups():
    failed, overdue = session_with("BackupFailed"), session_with("BackupOverdue")
    late = {"a": overdue.status.conditions, "fine": ()}

    assert message_of(failed) == "Its backup failed (WrongPassword)."
    assert message_of(overdue) == "Its backup is overdue."
    assert backup_trouble({"fine": ()}) is None
    assert backup_trouble(late) == ("warning", "a: Why.")
    assert backup_trouble(late | {"b": failed.status.conditions}) == (
        "failed",
        "b: Why. Other homes with a failed or overdue backup: 1.",
    )
