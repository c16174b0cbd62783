"""When the operator starts and cancels backup Jobs, and who may ask for a restore. The Jobs run nothing."""

from datetime import UTC, datetime, timedelta

import pytest

from vdi_testkit.clusters.base import Feature
from vdi_testkit.fakes.job_runner import TASK_LABEL, succeed
from vdi_testkit.kube import ApiError, Kube, condition, name_of, uid
from vdi_testkit.operators import write_kubeconfig
from vdi_testkit.vdi.backups import (
    POLICY,
    create_restore,
    end_of_restore,
    record_of,
    request_backup,
    unused_repository,
)
from vdi_testkit.vdi.locks import await_admission, locked
from vdi_testkit.waiting import consistently, eventually

pytestmark = pytest.mark.needs(Feature.STAND_IN_KUBELET)

YEARLY = {"backup": POLICY["backup"] | {"schedule": "0 3 1 1 *"}}


@pytest.fixture
def template(desktops, kube):
    with unused_repository(kube):
        yield desktops.template(persistence=YEARLY)


def running_jobs(kube):
    pods = kube.list("Pod", TASK_LABEL, "status.phase=Running")
    return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]


def next_job(kube, other_than=None):
    return eventually(
        lambda: [pod for pod in running_jobs(kube) if not other_than or uid(pod) != uid(other_than)],
        what="a running Job",
    )[0]


def let_a_scheduled_time_pass(session):
    long_ago = f"{datetime.now(UTC) - timedelta(days=400):%Y-%m-%dT%H:%M:%SZ}"
    patch = {"status": {"changedSince": long_ago}}
    session.kube.patch("VDIHomeBackup", name_of(record_of(session)), patch, "status")


def shows(session, reason):
    return eventually(
        lambda: record_of(session)["status"], lambda status: status["reason"] == reason, what=reason
    )


@pytest.mark.slow
def test_due_homes_take_turns_show_that_they_are_overdue_and_then_rest(desktops, template, kube, kubelet):
    sessions = [
        desktops.create(f"user-{number}", template=template, state="Suspended") for number in range(6)
    ]
    for session in sessions:
        shows(session, "Scheduled")
    for session in sessions:
        let_a_scheduled_time_pass(session)

    first = eventually(lambda: running_jobs(kube), lambda pods: len(pods) == 4, what="four Jobs")
    consistently(lambda: len(kube.list("Job")), lambda count: count == 4, what="no more than four Jobs")
    for session in sessions:
        session.gains("BackupOverdue")
    restore = create_restore(kube, sessions[-1].name)
    succeed(kubelet, eventually(lambda: kube.list("Pod", f"{TASK_LABEL}=restore", "status.phase=Running"))[0])
    assert condition(end_of_restore(kube, restore), "Complete")

    for pod in first:
        succeed(kubelet, pod)
    for pod in eventually(lambda: running_jobs(kube), lambda pods: len(pods) == 2, what="the other two Jobs"):
        succeed(kubelet, pod)
    for session in sessions:
        shows(session, "UpToDate")
        session.loses("BackupOverdue")
    sessions[0].resume()
    shows(sessions[0], "Scheduled")


@pytest.mark.slow
def test_a_job_gives_way_to_a_desktop_on_another_node_and_then_runs_there(desktops, template, kube, kubelet):
    session = desktops.create(template=template, state="Suspended")
    shows(session, "Scheduled")
    request_backup(session)
    first = next_job(kube)

    kubelet.add_node(kube.namespace, labels={"elsewhere": kube.namespace})
    template.edit(podTemplate={"spec": {"nodeSelector": {"elsewhere": kube.namespace}}})
    session.resume()

    second = next_job(kube, other_than=first)
    assert second["spec"]["nodeName"] == session.pod()["spec"]["nodeName"] != first["spec"]["nodeName"]
    assert "lastFailure" not in record_of(session)["status"]


@pytest.mark.slow
def test_a_job_gives_up_the_quota_that_a_desktop_needs_and_a_refused_one_says_why(desktops, template, kube):
    session = desktops.create(template=template, state="Suspended")
    other = desktops.create("bob", template=template, state="Suspended")
    shows(other, "Scheduled")
    kube.create("ResourceQuota", "one", spec={"hard": {"pods": "1"}})
    eventually(lambda: kube.get("ResourceQuota", "one")["status"]["used"], what="the quota to count")
    shows(session, "Scheduled")
    request_backup(other)
    next_job(kube)

    session.resume()

    request_backup(other)
    assert "exceeded quota" in shows(other, "JobCannotStart")["message"]


def test_a_killed_job_shows_in_status_and_a_start_ends_a_restore_in_place(desktops, template, kube, kubelet):
    session = desktops.create(template=template, state="Suspended")
    shows(session, "Scheduled")
    request_backup(session)
    killed = next_job(kube)
    kubelet.oom_kill(killed)
    assert "out of memory" in session.gains("BackupFailed")["message"]

    restore = create_restore(kube, session.name, inPlace=True)
    next_job(kube, other_than=killed)
    session.resume()

    assert condition(end_of_restore(kube, restore), "Failed")["reason"] == "DesktopNotStopped"
    eventually(lambda: not kube.list("Job"), what="the restore's Job to be deleted")


@pytest.mark.slow
def test_a_restore_cannot_name_another_persons_home_or_a_path_outside_it(
    desktops, template, cluster, kube, allow, tmp_path
):
    kube.create("ServiceAccount", "mallory")
    user = f"system:serviceaccount:{kube.namespace}:mallory"
    allow(user, namespace=kube.namespace)
    mallory = Kube(write_kubeconfig(cluster, kube.namespace, "mallory", tmp_path / "config")).within(
        kube.namespace
    )
    session = desktops.create(template=template, state="Suspended")
    record = name_of(record_of(session))

    for claim in ({}, {"user": "alice@example.com"}):
        with pytest.raises(ApiError, match='needs the verb "manage"'):
            create_restore(mallory, "alice", **claim)
    for path in ("/etc/passwd", "..", "../bob", "Documents/../../bob"):
        with pytest.raises(ApiError, match="must be relative to the home"):
            create_restore(mallory, "alice", user=user, path=path)
    with pytest.raises(ApiError, match="forbidden"):
        mallory.patch("VDIHomeBackup", record, {"spec": {"eraseRequestedAt": "2026-01-01T00:00:00Z"}})
    as_herself = create_restore(mallory, "alice", user=user, inPlace=True)
    with pytest.raises(ApiError, match="is immutable"):
        kube.patch("VDIRestore", as_herself, {"spec": {"user": None}})

    assert end_of_restore(kube, as_herself)["reason"] == "SessionNotFound"
    assert not kube.list("Event", fields="involvedObject.kind=Job")


@pytest.mark.slow
def test_deleting_a_restore_cancels_it_even_if_a_finalizer_keeps_it(desktops, template, kube):
    session = desktops.create(template=template, state="Suspended")
    kube.create(
        "VDIRestore", "kept", metadata={"finalizers": ["example.com/keep"]}, spec={"session": session.name}
    )
    next_job(kube)

    kube.delete("VDIRestore", "kept")

    eventually(lambda: not kube.list("Job"), what="the Job to be deleted")
    kube.patch("VDIRestore", "kept", {"metadata": {"finalizers": None}})


@pytest.mark.slow
def test_a_hold_refuses_to_erase_or_forget_a_homes_backups(desktops, template, kube):
    session = desktops.create(template=template, state="Suspended", user=kube.namespace)
    record = name_of(record_of(session))

    with locked(kube, kube.namespace, hold=True):
        await_admission(kube, kube.namespace)
        with pytest.raises(ApiError, match="holds the data"):
            kube.delete("VDIHomeBackup", record)
        with pytest.raises(ApiError, match="holds the data"):
            kube.patch("VDIHomeBackup", record, {"spec": {"eraseRequestedAt": "2026-01-01T00:00:00Z"}})


def test_a_template_cannot_name_a_secret_that_the_gateway_may_not_read(desktops, template):
    template.edit(persistence={"backup": {"repositorySecret": "vdi-password-key"}})
    session = desktops.create(template=template, state="Suspended")
    shows(session, "Scheduled")
    request_backup(session)
    assert "backups.repositorySecrets" in session.gains("BackupFailed")["message"]
