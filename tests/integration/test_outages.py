"""The operator or the API server goes away for a while."""

import pytest

from vdi_testkit.clusters import Feature
from vdi_testkit.kube import name_of, uid
from vdi_testkit.operators import OperatorProcess
from vdi_testkit.vdi import install
from vdi_testkit.waiting import consistently, eventually

needs_a_process = pytest.mark.needs(Feature.STAND_IN_KUBELET)


def test_what_happened_while_the_operator_was_down_is_caught_up(desktops, operator, kube):
    sessions = suspended, podless, untouched = [desktops.create(name) for name in ("a", "b", "c")]
    for session in sessions:
        session.reaches("Running")
    lost_pod, kept_pod = podless.pod(), untouched.pod()
    password = untouched.child("Secret")["data"]

    with operator.stopped():
        suspended.edit(state="Suspended")
        kube.delete("Pod", name_of(lost_pod))
        kube.delete("Service", name_of(kept_pod))
        kube.delete("Secret", name_of(kept_pod))
        new = desktops.create("d")

    suspended.reaches("Suspended", "Requested")
    podless.runs_anew(lost_pod)
    new.reaches("Running")
    eventually(untouched.children, lambda children: len(children) == 5, timeout=90)
    assert untouched.child("Secret")["data"] == password
    assert uid(untouched.pod()) == uid(kept_pod)


@needs_a_process
def test_an_operator_killed_in_mid_work_leaves_nothing_half_done_or_doubled(desktops, operator, kube):
    with operator.frozen():
        sessions = [desktops.create(f"user-{number}") for number in range(10)]
    eventually(lambda: kube.list("Service"), what="the work to begin")

    operator.kill()
    begun = {uid(child) for session in sessions for child in session.children()}
    kube.within(install.NAMESPACE).delete("Lease", "vdi-operator")  # Saves waiting for the Lease to expire.
    operator.start()

    for session in sessions:
        session.reaches("Running")
    finished = {uid(child) for session in sessions for child in session.children()}
    assert len(finished) == 50
    assert begun <= finished


@needs_a_process
@pytest.mark.slow
def test_deletions_that_no_watch_reported_are_noticed(desktops, operator, cluster, kube):
    podless, deleted = (
        desktops.running("podless"),
        desktops.running("deleted", persistence={"enabled": False}),
    )
    pod, deleted_pod = podless.pod(), deleted.pod()

    with operator.frozen():
        # A new API server cannot resume a watch from before its time, so the operator can only list anew.
        kube.create("ConfigMap", "a-write-that-the-watches-are-behind")
        cluster.restart_api_server()
        kube.delete("Pod", name_of(pod), gracePeriodSeconds=0)
        kube.delete("Pod", name_of(deleted_pod), gracePeriodSeconds=0)
        kube.delete("VDISession", deleted.name)

    podless.runs_anew(pod)
    consistently(
        lambda: deleted.children("Pod"), lambda pods: not pods, what="no Pod for the deleted session"
    )


@needs_a_process
def test_a_second_operator_waits_its_turn_and_takes_over(desktops, operator, tmp_path):
    session = desktops.running()
    pod = session.pod()

    with OperatorProcess(
        operator.command, operator.kubeconfig, tmp_path / "log", ready_text="Lease"
    ) as second:
        consistently(second.logs, lambda logs: "Reconciling" not in logs, what="the second one waiting")
        operator.stop()
        desktops.running("bob")
    operator.start()

    assert uid(session.pod()) == uid(pod)


@needs_a_process
@pytest.mark.slow
def test_a_restart_of_etcd_and_the_api_server_stops_no_desktop_and_work_goes_on(desktops, cluster):
    session = desktops.running()
    pod = session.pod()

    cluster.restart_etcd()

    desktops.running("bob").suspend()
    session.keeps(pod)
