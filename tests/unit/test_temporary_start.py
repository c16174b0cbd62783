"""When a desktop that was started for a copy is stopped again, and how."""

from dataclasses import replace
from datetime import timedelta

import pytest
from samples import NOW, session

from vdi_operator.actions.suspension import suspended_by
from vdi_operator.actions.temporary_start import TemporaryStart
from vdi_operator.api.names import (
    RESTART_ANNOTATION,
    STOP_ANNOTATION,
    SUSPENDED_BY_ANNOTATION,
    WAKE_ANNOTATION,
)
from vdi_operator.policy.stop_request import stop_author, stop_value

AT_NINE = {"start": "0 9 * * *", "keepFor": "2h"}
MINUTE = timedelta(minutes=1)
CHECKPOINT = {
    "podUid": "old",
    "claimUid": "home",
    "time": NOW.isoformat(),
    "size": 1,
    "store": "s",
    "key": "k",
    "template": "xfce",
    "image": "desktop:1",
}


def annotations_after(found, live):
    return TemporaryStart.of(found).ending(live, NOW)["metadata"]["annotations"]


@pytest.mark.parametrize(
    ("changed", "state", "in_force"),
    [
        ({}, "Running", True),
        ({WAKE_ANNOTATION: "the owner's"}, "Running", False),
        ({STOP_ANNOTATION: "the owner's"}, "Running", False),
        ({}, "Hibernated", False),
    ],
)
def test_any_later_request_takes_the_desktop_over(changed, state, in_force):
    start = TemporaryStart.of(session(state="Suspended"))
    live = session(state=state, annotations={WAKE_ANNOTATION: start.wake} | changed)

    assert start.is_in_force(live) is in_force


@pytest.mark.parametrize(
    ("state", "last_start", "now", "has_started"),
    [
        ("Running", None, NOW - MINUTE, False),
        ("Running", None, NOW, True),
        ("Running", NOW - timedelta(days=1), NOW + MINUTE, True),
        ("Running", NOW, NOW + MINUTE, False),
        ("Suspended", None, NOW + MINUTE, False),
    ],
)
def test_only_a_scheduled_start_that_came_during_the_copy_keeps_the_desktop_running(
    state, last_start, now, has_started
):
    status = {"lastScheduleTime": last_start.isoformat()} if last_start else {}
    start = TemporaryStart.of(session(state=state, schedule=AT_NINE, status=status))

    assert start.schedule_has_started_it(session(schedule=AT_NINE, status=status), now) is has_started


def test_the_portal_still_names_whoever_had_stopped_the_desktop():
    suspended = session(
        state="Suspended", annotations={SUSPENDED_BY_ANNOTATION: "uid-of-alice Suspended 1 ada"}
    )
    stopped, idle = (
        session(annotations={STOP_ANNOTATION: stop_value(NOW - MINUTE, "ada")}, status={"stoppedBy": reason})
        for reason in ("Stopped", "Idle")
    )

    def after(found):
        written = {name: value for name, value in annotations_after(found, session()).items() if value}
        return session(state=found.spec.state, annotations=written)

    assert suspended_by(after(suspended)) == stop_author(after(stopped)) == "ada"
    assert stop_author(after(idle)) is None


@pytest.mark.parametrize(
    ("found", "start", "takes_checkpoint"),
    [
        ({"checkpoint": CHECKPOINT}, "Restore", True),
        ({"checkpoint": CHECKPOINT}, "Cold", False),
        ({}, None, False),
    ],
)
def test_only_programs_that_came_back_are_hibernated_again(found, start, takes_checkpoint):
    last_start = (
        {"lastStart": {"type": start, "reason": "Any", "message": "", "podUid": "new"}} if start else {}
    )
    live = session(status={"phase": "Running", "podUid": "new"} | last_start)

    written = annotations_after(session(state="Hibernated", status=found), live)

    assert (RESTART_ANNOTATION not in written) is takes_checkpoint


def started(found, *, edits=0, status=None, wake=None):
    live = session(annotations={WAKE_ANNOTATION: wake or TemporaryStart.of(found).wake}, status=status)
    return replace(live, meta=replace(live.meta, generation=2 + edits))


def test_a_later_run_puts_back_what_a_killed_one_found():
    found = session(state="Suspended", annotations={SUSPENDED_BY_ANNOTATION: "uid-of-alice Suspended 1 ada"})
    running, idle = started(found), started(found, status={"stoppedBy": "Idle"})

    for patch in (
        TemporaryStart.joining(running).ending(running, NOW),
        TemporaryStart.of(idle).ending(idle, NOW),
    ):
        assert patch["spec"] == {"state": "Suspended"}
        assert patch["metadata"]["annotations"][SUSPENDED_BY_ANNOTATION].endswith(" ada")


@pytest.mark.parametrize("since", [{"edits": 2}, {"wake": "opened"}, {"wake": "temporary:{"}])
def test_a_later_run_stops_no_desktop_that_may_be_wanted(since):
    assert TemporaryStart.joining(started(session(state="Suspended"), **since)) is None


def test_a_cold_start_is_a_loss_only_if_there_was_a_checkpoint():
    cold = {"type": "Cold", "reason": "Any", "message": "It failed.", "podUid": "new"}
    live = session(status={"phase": "Running", "lastStart": cold})

    assert (
        TemporaryStart.of(session(status={"checkpoint": CHECKPOINT})).why_programs_were_lost(live)
        == "It failed."
    )
    assert TemporaryStart.of(session()).why_programs_were_lost(live) is None
