"""The planners of backups and restores, and the Job that they ask for."""

from dataclasses import replace
from datetime import timedelta

import pytest
from samples import NOW, metadata, session, stored, template
from snapshots import RUNNING, with_children, with_pod

from vdi_operator.api.home_backup import HomeBackup
from vdi_operator.api.meta import Key
from vdi_operator.api.restore import Restore
from vdi_operator.home.backup_plan import plan_backups
from vdi_operator.home.restore_plan import plan_restore
from vdi_operator.home.slots import Slots
from vdi_operator.home.snapshot import HomeSnapshot
from vdi_operator.kube.writes import Delete
from vdi_operator.restic.job.task import JobResult
from vdi_operator.restic.repository import HomeIdentity
from vdi_operator.workload.restic_job import JobSettings, build_job
from vdi_operator.workload.restic_job_state import Job, JobPod

CHILDREN = with_children()
DESKTOP = with_pod(CHILDREN, RUNNING, ready=True).pod
BACKUP = {"backup": {"schedule": "0 3 * * *", "repositorySecret": "homes"}}
NEXT_NIGHT, NEXT_WEEK = NOW + timedelta(hours=18), NOW + timedelta(days=7)
SUSPENDED = {"phase": "Suspended"}
HOME = HomeSnapshot(
    identity=HomeIdentity("desktops", "alice", "alice@example.com"),
    session=session(status=SUSPENDED),
    template=template(persistence=BACKUP),
    pvc=replace(CHILDREN.pvc, phase="Bound"),
)
ERASE = {"eraseRequestedAt": NOW.isoformat()}


def record(spec=None, **status):
    status = {"claimUid": HOME.pvc.meta.uid, "repositorySecrets": ["homes"], "observedGeneration": 1} | status
    spec = {"session": "alice", "user": "alice@example.com"} | (spec or {})
    return HomeBackup.read({"metadata": metadata(), "spec": spec, "status": status})


def used(**status):
    return record(changedSince=NOW.isoformat(), **status)


def manifest_of(request):
    owner = {"uid": "uid-of-alice", "kind": "VDIHomeBackup"}
    return build_job(request, JobSettings("operator:1", {}, 4), owner, "secret")


def with_job(home, request, *, result=None, pending=False, **annotations):
    body = stored(manifest_of(request))
    body["spec"]["suspend"] = False
    body["metadata"]["annotations"] |= annotations
    job = Job.read(body)
    return replace(home, job=job, job_pod=JobPod(job.meta, "node", pending, None, result))


def test_a_home_that_nobody_has_used_gets_no_backup_and_no_timer():
    planned = plan_backups(record(), HOME, NEXT_WEEK)
    assert (planned.start, planned.write, planned.deadline) == (None, None, None)


def test_a_used_home_waits_for_the_next_scheduled_time_and_runs_on_its_desktops_node():
    in_use = replace(HOME, desktop=DESKTOP)
    first = plan_backups(record(), in_use, NOW)
    assert (first.start, first.deadline) == (None, NEXT_NIGHT)

    assert plan_backups(replace(record(), status=first.status), in_use, NEXT_NIGHT).start.node == "node"


def test_a_home_that_outlives_its_session_gets_its_last_backup():
    assert plan_backups(used(), replace(HOME, session=None), NEXT_NIGHT).start


def test_a_template_that_is_not_offered_brings_no_credentials_to_the_namespace():
    elsewhere = replace(HOME, template=template(persistence=BACKUP, namespaces=["physics"]))
    assert plan_backups(used(), elsewhere, NEXT_NIGHT).start is None
    assert plan_restore(restore(), elsewhere, NEXT_NIGHT).status.reason == "NoBackup"


def test_a_schedule_that_never_comes_is_a_failure():
    never = template(persistence={"backup": BACKUP["backup"] | {"schedule": "0 3 31 2 *"}})
    [failed] = plan_backups(used(), replace(HOME, template=never), NOW).status.conditions
    assert (failed.type, failed.reason) == ("BackupFailed", "InvalidSchedule")


@pytest.mark.parametrize(
    ("annotations", "reason"), [({}, "UpToDate"), ({"vdi-operator.dev/home-in-use": "true"}, "Scheduled")]
)
def test_a_home_that_was_used_during_its_backup_gets_another(annotations, reason):
    request = plan_backups(used(), HOME, NEXT_NIGHT).start
    home = with_job(HOME, request, result=JobResult(time=NOW), **annotations)
    assert plan_backups(used(jobUid=home.job.meta.uid), home, NOW).status.reason == reason


@pytest.mark.parametrize(("count", "minutes"), [(1, 1), (3, 4), (5000, 60)])
def test_failures_are_retried_at_growing_intervals(count, minutes):
    failure = {"reason": "Interrupted", "message": "", "time": NOW.isoformat(), "count": count}
    assert plan_backups(used(lastFailure=failure), HOME, NOW).deadline == NOW + timedelta(minutes=minutes)


def test_a_job_that_never_starts_gives_up_its_slot():
    home = with_job(HOME, plan_backups(used(), HOME, NEXT_NIGHT).start, pending=True)
    planned = plan_backups(used(jobUid=home.job.meta.uid), home, NOW + timedelta(minutes=10))
    assert planned.status.last_failure.reason == "JobCannotStart"
    assert isinstance(planned.write, Delete)


@pytest.mark.parametrize("spec", [{}, ERASE])
def test_a_hold_cancels_a_job_that_deletes_backups_and_starts_no_other(spec):
    due = record(spec, changedSince=NOW.isoformat())
    home = replace(with_job(HOME, plan_backups(due, HOME, NEXT_NIGHT).start), held=True)
    assert isinstance(plan_backups(record(spec, jobUid=home.job.meta.uid), home, NOW).write, Delete)

    start = plan_backups(due, replace(HOME, held=True), NEXT_NIGHT).start
    assert start is None if spec else start.task.keep is None


def test_an_erase_goes_through_every_repository_that_the_home_has_used():
    both = {"repositorySecrets": ["old", "homes"]}
    home = with_job(HOME, plan_backups(record(ERASE, **both), HOME, NOW).start, result=JobResult())
    status = plan_backups(record(ERASE, jobUid=home.job.meta.uid, **both), home, NOW).status
    assert status.repository_secrets == ("homes",)


def restore(**spec):
    return Restore.read({"metadata": metadata(), "spec": {"session": "alice"} | spec})


CHECKPOINT = {"podUid": "a", "claimUid": "b", "time": NOW.isoformat(), "size": 1, "store": "s", "key": "k"}


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"desktop": DESKTOP}, "DesktopNotStopped"),
        ({"session": session(status={"phase": "Pending"})}, "DesktopNotStopped"),
        ({"session": session(status=SUSPENDED | {"checkpoint": CHECKPOINT})}, "DesktopNotStopped"),
        ({"held": True}, "DataHeld"),
    ],
)
def test_a_restore_in_place_fails_rather_than_waits_where_one_beside_the_files_runs(changes, reason):
    home, later = replace(HOME, **changes), NOW + timedelta(seconds=10)
    assert plan_restore(restore(inPlace=True), home, NOW).start is None
    status = plan_restore(restore(inPlace=True), home, later).status
    assert (status.outcome, status.reason) == ("Failed", reason)
    assert plan_restore(restore(), home, later).start


@pytest.mark.parametrize(
    ("spec", "user"),
    [
        ({}, 1000),
        ({"runAsRoot": True}, 0),
        ({"platformAssignsIds": True}, None),
        (
            {
                "podTemplate": {
                    "spec": {"containers": [{"name": "desktop", "securityContext": {"runAsUser": 7}}]}
                }
            },
            7,
        ),
    ],
)
def test_a_job_runs_as_the_desktops_user_and_a_backup_cannot_write_to_the_home(spec, user):
    home = replace(HOME, template=template(persistence=BACKUP, **spec))
    pod = manifest_of(plan_backups(used(), home, NEXT_NIGHT).start)["spec"]["template"]["spec"]
    assert pod["securityContext"].get("runAsUser") == user
    assert {"name": "home", "mountPath": "/home", "readOnly": True} in pod["containers"][0]["volumeMounts"]


def test_awaited_and_scheduled_jobs_take_turns():
    running, woken = [1], []
    slots = Slots(1, lambda: running[0], woken.append)
    wants = {"night-1": False, "night-2": False, "night-3": False, "person-1": True, "person-2": True}
    for name, awaited in [*wants.items(), ("night-3", True)]:
        wants[name] = awaited
        assert not slots.reserve(Key("", name), awaited=awaited)

    running[0], order = 0, []
    slots.wake()
    while woken:
        order.append((key := woken.pop()).name)
        assert slots.reserve(key, awaited=wants[key.name])
        slots.release(key)

    assert order == ["person-1", "night-1", "person-2", "night-2", "night-3"]


def test_a_home_is_due_in_a_new_repository_and_after_a_use_that_the_operator_missed():
    assert plan_backups(record(repositorySecrets=["homes", "other"]), HOME, NOW).status.reason == "Scheduled"
    meta = replace(HOME.pvc.meta, annotations={"vdi-operator.dev/last-used": NEXT_NIGHT.isoformat()})
    backed_up, home = (
        record(lastBackup={"time": NOW.isoformat(), "size": 1}),
        replace(HOME, pvc=replace(HOME.pvc, meta=meta)),
    )
    assert plan_backups(backed_up, home, NEXT_WEEK).status.reason == "Scheduled"


def test_changes_that_no_template_will_back_up_are_a_failure():
    [failed] = plan_backups(used(), replace(HOME, template=None), NOW).status.conditions
    assert (failed.type, failed.reason) == ("BackupFailed", "TemplateNotFound")


def test_a_record_that_has_lost_its_status_is_not_taken_for_erased():
    blank = record(ERASE, repositorySecrets=[], observedGeneration=-1)
    assert plan_backups(blank, HOME, NOW).start.repository_secret == "homes"
    planned = plan_backups(blank, HomeSnapshot(identity=HOME.identity), NOW)
    assert (planned.write, planned.status.conditions[0].type) == (None, "BackupFailed")


def test_a_job_that_finds_its_desktops_node_full_gives_up_its_slot_soon():
    home = with_job(replace(HOME, desktop=DESKTOP), plan_backups(used(), HOME, NEXT_NIGHT).start)
    home = replace(home, job_pod=JobPod(home.job.meta, None, True, "Insufficient memory", None))
    planned = plan_backups(used(jobUid=home.job.meta.uid), home, NOW + timedelta(seconds=30))
    assert "Insufficient memory" in planned.status.last_failure.message


def test_a_restore_that_comes_back_with_a_restored_cluster_does_not_run_again():
    old = restore(inPlace=True)
    old = replace(old, meta=replace(old.meta, labels={"vdi-operator.dev/session-uid": "earlier"}))
    assert plan_restore(old, HOME, NEXT_WEEK).status.reason == "SessionNotFound"


def test_a_job_stays_in_the_desktops_sandbox():
    sandbox = {"hostUsers": False, "runtimeClassName": "gvisor"}
    home = replace(HOME, template=template(persistence=BACKUP, runAsRoot=True, podTemplate={"spec": sandbox}))
    pod = manifest_of(plan_backups(used(), home, NEXT_NIGHT).start)["spec"]["template"]["spec"]
    assert sandbox.items() <= pod.items()
    assert pod["containers"][0]["securityContext"]["capabilities"]["drop"] == ["ALL"]
