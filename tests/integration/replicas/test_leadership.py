"""Only one replica ever writes. benchmarks/hand_over.py times the change from one to the next."""

import pytest

from vdi_testkit.waiting import consistently, eventually

SHORT_LEASE = "--lease-seconds=6"
"""For a leader that is to lose its Lease. The standby has the default, and must go by what the leader wrote."""


@pytest.mark.slow
def test_a_leader_that_cannot_renew_stops_writing_before_a_standby_takes_over(
    start_replica, desktops, system, namespace
):
    leader = start_replica(SHORT_LEASE)
    running = desktops.running()
    pod, standby = running.pod(), start_replica()
    assert standby.get("/readyz")[0] == 200
    holder = system.get("Lease", "vdi-operator")["spec"]["holderIdentity"]
    leases = {"apiGroups": ["coordination.k8s.io"], "apiVersions": ["v1"], "resources": ["leases"]}
    policy = {
        "matchConstraints": {"resourceRules": [leases | {"operations": ["UPDATE"]}]},
        "validations": [{"expression": f"object.spec.?holderIdentity.orValue('') != '{holder}'"}],
    }
    system.create("ValidatingAdmissionPolicy", namespace, spec=policy)
    binding = {"policyName": namespace, "validationActions": ["Deny"]}
    system.create("ValidatingAdmissionPolicyBinding", namespace, spec=binding)

    eventually(leader.leads, lambda leads: not leads, what="the leader to stand down")

    lease = system.get("Lease", "vdi-operator")["spec"]
    assert (lease["holderIdentity"], lease["leaseDurationSeconds"]) == (holder, 6)
    writes = leader.metric("vdi_api_requests_total", method="POST")
    desktops.running("bob")
    assert (leader.leads(), standby.leads()) == (False, True)
    assert leader.metric("vdi_api_requests_total", method="POST") == writes
    running.keeps(pod)


def test_a_leader_that_is_told_to_stop_gives_up_the_lease(start_replica, system):
    leader = start_replica(forked=False)
    eventually(leader.leads)
    consistently(leader.leads)
    assert system.get("Lease", "vdi-operator")["spec"]["leaseDurationSeconds"] == 15

    leader.stop()

    assert system.get("Lease", "vdi-operator")["spec"]["holderIdentity"] == ""
    assert "Traceback" not in leader.logs()


def test_deleting_the_lease_does_not_make_a_second_leader(start_replica, system):
    leader = start_replica()
    eventually(leader.leads)
    standby = start_replica()

    def reads():
        return standby.metric("vdi_api_requests_total", method="GET", code="200")

    at_start = reads()
    eventually(lambda: reads() >= at_start + 3, what="the standby to have seen the Lease")
    holder = system.get("Lease", "vdi-operator")["spec"]["holderIdentity"]

    system.delete("Lease", "vdi-operator")

    assert eventually(lambda: system.get("Lease", "vdi-operator"))["spec"]["holderIdentity"] == holder
    assert not standby.leads()


@pytest.mark.slow
def test_a_leader_that_thaws_after_its_lease_has_passed_writes_nothing(proxy, start_replica, desktops):
    leader = start_replica(SHORT_LEASE, kubeconfig=proxy.kubeconfig)
    session = desktops.running()

    def writes():
        return [call for call in proxy.writes if call.namespace == session.kube.namespace]

    eventually(lambda: any(call.resource == "events" and b"DesktopReady" in call.body for call in writes()))
    standby = start_replica()

    with leader.frozen():
        written = writes()
        # When the leader thaws, its watch will tell it of a suspend that has long been undone.
        session.suspend()
        session.resume()
        pod = session.pod()

    session.keeps(pod, duration=3)
    assert (leader.leads(), standby.leads(), writes()) == (False, True, written)


def test_the_leader_creates_the_gateways_lease_so_that_helm_can_take_it_over(start_replica, system):
    system.delete("Lease", "vdi-gateway")

    start_replica("--helm-release=vdi-operator")

    metadata = eventually(lambda: system.get("Lease", "vdi-gateway"))["metadata"]
    assert metadata["labels"] == {"app.kubernetes.io/managed-by": "Helm"}
    assert metadata["annotations"] == {
        "meta.helm.sh/release-name": "vdi-operator",
        "meta.helm.sh/release-namespace": "vdi-system",
    }
