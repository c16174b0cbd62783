"""Idle stops, limits in time and schedules, as the API shows them."""

import secrets
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from vdi_testkit.kube import ApiError, condition, name_of, uid
from vdi_testkit.waiting import consistently, eventually

pytestmark = pytest.mark.api_only


def in_seconds(seconds):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat(timespec="seconds")


def time_of(text):
    return datetime.fromisoformat(text)


def report_activity(session, value=None):
    annotations = {"vdi-operator.dev/activity": value or secrets.token_hex(4)}
    session.kube.patch("VDISession", session.name, {"metadata": {"annotations": annotations}})


def test_an_idle_desktop_warns_stops_and_gets_a_whole_period_when_woken(desktops):
    session = desktops.running(template=desktops.template(lifecycle={"idleTimeout": "4s"}))
    claim = session.claim()

    assert session.gains("StoppingSoon")["reason"] == "Idle"
    status = session.reaches("Suspended", "Idle")

    assert not condition(status, "StoppingSoon")
    assert not session.children("Pod")
    assert session.read()["metadata"]["generation"] == 1
    report_activity(session)
    consistently(session.status, lambda status: status["reason"] == "Idle")

    woken = datetime.now(UTC)
    session.wake()
    status = eventually(session.status, lambda status: "stopsAt" in status)
    assert time_of(status["stopsAt"]) >= woken + timedelta(seconds=4)
    assert uid(session.claim()) == uid(claim)


def test_activity_ends_a_warning_and_keep_awake_puts_it_off(desktops):
    template = desktops.template(lifecycle={"idleTimeout": "8s"})
    session = desktops.running(template=template)
    pod = session.pod()
    session.gains("StoppingSoon")

    report_activity(session, "\x1b[2J 9999-99-99 " * 1000)
    session.loses("StoppingSoon")
    assert abs(time_of(session.status()["lastActivityTime"]) - datetime.now(UTC)) < timedelta(seconds=30)

    session.edit(keepAwakeUntil=in_seconds(3600))
    template.edit(lifecycle={"idleTimeout": "1s"})
    session.keeps(pod, duration=3)
    session.edit(keepAwakeUntil=None)
    session.reaches("Suspended", "Idle")


@pytest.mark.slow
def test_after_an_outage_of_the_operator_a_whole_warning_comes_first(desktops, operator):
    session = desktops.running(template=desktops.template(lifecycle={"idleTimeout": "8s"}))
    due = time_of(eventually(session.status, lambda status: "stopsAt" in status)["stopsAt"])

    with operator.stopped():
        eventually(lambda: datetime.now(UTC) > due)
        returned = datetime.now(UTC)

    status = eventually(session.status, lambda status: time_of(status["stopsAt"]) > due)
    assert time_of(status["stopsAt"]) >= returned + timedelta(seconds=4)


def test_a_run_times_out_across_a_restart_and_a_wake_starts_a_new_one(desktops, operator):
    session = desktops.running(timeout="5s")
    status, pod = session.status(), session.pod()
    end = time_of(status["startTime"]) + timedelta(seconds=5)
    assert time_of(status["timesOutAt"]) == end

    operator.restart()
    session.reaches("Suspended", "TimedOut")
    assert datetime.now(UTC) >= end

    session.wake()
    session.runs_anew(pod)
    assert time_of(session.status()["timesOutAt"]) > end


def test_an_expired_session_cannot_start_until_it_is_moved(desktops):
    session = desktops.running(expiresAt=in_seconds(6))
    assert session.gains("StoppingSoon")["reason"] == "Expired"
    session.reaches("Expired", "Expired")

    session.wake()
    consistently(lambda: session.children("Pod"), lambda pods: not pods)
    session.edit(expiresAt=in_seconds(3600))
    session.reaches("Running", "DesktopReady")


def test_deletion_after_expiry_follows_the_reclaim_policy(desktops, kube):
    template = desktops.template(lifecycle={"maxLifetime": "5s", "deleteAfterExpiry": "2s"})
    kept = desktops.running("kept", template=template).claim()
    doomed = desktops.running("doomed", template=template, persistence={"reclaimPolicy": "Delete"}).claim()

    eventually(lambda: kube.list("VDISession"), lambda left: not left)

    eventually(lambda: kube.find("PersistentVolumeClaim", name_of(doomed)), lambda claim: claim is None)
    assert "deletionTimestamp" not in kube.get("PersistentVolumeClaim", name_of(kept))["metadata"]


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        ({"timeout": "2h"}, "LimitExceedsTemplate"),
        ({"expiresAt": "2999-01-01T00:00:00Z"}, "LimitExceedsTemplate"),
        ({"schedule": {"start": "0 9 31 2 *"}}, "InvalidSchedule"),
        ({"schedule": {"start": "0 9 * * *"}, "timeZone": "Mars/Olympus"}, "UnknownTimeZone"),
    ],
)
def test_what_only_the_operator_can_judge_shows_and_stops_nothing(desktops, edit, reason):
    session = desktops.running(
        template=desktops.template(lifecycle={"maxRunTime": "1h", "maxLifetime": "1d"})
    )
    pod, before = session.pod(), session.status()

    session.edit(**edit)

    status = session.reaches("Running", reason)
    assert (status["timesOutAt"], status["expiresAt"]) == (before["timesOutAt"], before["expiresAt"])
    session.keeps(pod, duration=0.3)


def test_naming_another_template_lifts_no_limit_of_a_running_desktop(desktops):
    session = desktops.running(template=desktops.template(lifecycle={"maxRunTime": "4s"}))
    session.edit(template=desktops.default_template.name)
    session.reaches("Suspended", "TimedOut")


def test_a_schedule_starts_a_stopped_desktop_with_its_home_once(desktops, kubelet):
    session = desktops.running(
        template=desktops.template(lifecycle={"idleTimeout": "2s"}), timeZone="Asia/Kathmandu"
    )
    claim = session.claim()
    session.reaches("Suspended", "Idle")
    start = datetime.now(ZoneInfo("Asia/Kathmandu")).replace(second=0, microsecond=0)

    session.edit(schedule={"start": f"{start.minute} {start.hour} * * *", "keepFor": "10m"})

    assert time_of(session.reaches("Running")["lastScheduleTime"]) == start
    assert uid(session.claim()) == uid(claim)
    session.keeps(session.pod(), duration=3)
    kubelet.exit(session.pod(), 0)
    session.reaches("Suspended", "LoggedOut")
    consistently(session.status, lambda status: status["reason"] == "LoggedOut")


def test_bad_durations_and_schedules_are_refused_with_an_example(installed, kube):
    def validation_error(kind, **spec):
        base = {"image": "x"} if kind == "VDITemplate" else {"user": "a", "template": "t"}
        with pytest.raises(ApiError) as refused:
            kube.create(kind, "x", spec=base | spec, dry_run=True)
        return refused.value.message

    for bad in ("8 hours", "8", 8, "0s", "-1h", ""):
        assert "such as 90s" in validation_error("VDISession", timeout=bad)
        assert "such as 90s" in validation_error(
            "VDISession", schedule={"start": "0 9 * * *", "keepFor": bad}
        )
        for field in ("idleTimeout", "warningPeriod", "maxRunTime", "maxLifetime", "deleteAfterExpiry"):
            assert "such as 90s" in validation_error("VDITemplate", lifecycle={field: bad})
    for bad in (
        "",
        "at nine",
        "0 9 * *",
        "0 0 9 * * *",
        "60 9 * * *",
        "0 24 * * *",
        "*/0 * * * *",
        "0 9 * * 8",
    ):
        assert '"45 8 * * 1-5"' in validation_error("VDISession", schedule={"start": bad})
    for good in ("45 8 * * 1-5", "*/15 0,12 1-7/2 JAN-jun Mon"):
        spec = {"user": "a", "template": "t", "schedule": {"start": good}}
        assert kube.create("VDISession", "x", spec=spec, dry_run=True)["spec"]["schedule"]["keepFor"] == "1h"
