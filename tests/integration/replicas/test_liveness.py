"""A replica that no longer hears from the cluster says so, and recovers when it can."""

import pytest

from vdi_testkit.fakes.link import Link
from vdi_testkit.kube import name_of
from vdi_testkit.operators import write_kubeconfig
from vdi_testkit.vdi import install
from vdi_testkit.waiting import eventually


def grant(client, kind, namespace):
    """Gives this test's own service account what the chart gives the operator's."""
    for shipped in client.list(kind):
        if any(subject["name"] == install.SERVICE_ACCOUNT for subject in shipped.get("subjects", [])):
            account = {"kind": "ServiceAccount", "name": "default", "namespace": namespace}
            name = f"{namespace}-{name_of(shipped)}"
            yield client.create(kind, name, roleRef=shipped["roleRef"], subjects=[account])


def liveness_becomes(replica, code):
    return eventually(lambda: replica.get("/healthz"), lambda answer: answer[0] == code, timeout=60)[1]


@pytest.mark.slow
def test_watches_that_stall_fail_liveness_and_are_then_replaced(
    start_replica, desktops, kubeconfig, tmp_path
):
    with Link(kubeconfig, tmp_path / "linked") as link:
        replica = start_replica("--watch-timeout=1", kubeconfig=link.kubeconfig)
        eventually(replica.leads)
        assert replica.get("/healthz")[0] == 200

        link.stall()
        session = desktops.create()
        assert "watch" in liveness_becomes(replica, 503)
        link.mend()

        liveness_becomes(replica, 200)
        session.reaches("Running", timeout=90)
        replica.stop()


@pytest.mark.slow
def test_watches_that_are_denied_fail_liveness_until_the_rights_return(
    start_replica, desktops, cluster, kube, system, namespace, tmp_path
):
    assert list(grant(system, "RoleBinding", namespace))
    cluster_wide = list(grant(kube, "ClusterRoleBinding", namespace))
    kubeconfig = write_kubeconfig(cluster, namespace, "default", tmp_path / "own")
    replica = start_replica("--watch-timeout=1", "-n", install.NAMESPACE, kubeconfig=kubeconfig)

    for binding in cluster_wide:
        kube.delete("ClusterRoleBinding", name_of(binding))
    liveness_becomes(replica, 503)
    session = desktops.create()
    assert list(grant(kube, "ClusterRoleBinding", namespace))

    liveness_becomes(replica, 200)
    session.reaches("Running")
    replica.stop()


def test_a_listed_namespace_that_is_gone_is_skipped_and_the_others_are_served(
    start_replica, desktops, cluster, kube, system, namespace, tmp_path
):
    account = [{"kind": "ServiceAccount", "name": "default", "namespace": namespace}]
    everything = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "vdi-operator"}
    assert list(grant(system, "RoleBinding", namespace))
    kube.create("RoleBinding", "operator", roleRef=everything, subjects=account)
    locks = {
        "apiGroups": ["vdi-operator.dev"],
        "resources": ["vdiuserlocks"],
        "verbs": ["get", "list", "watch", "patch"],
    }
    kube.create("ClusterRole", namespace, rules=[locks])
    kube.create("ClusterRoleBinding", namespace, roleRef=everything | {"name": namespace}, subjects=account)
    kubeconfig = write_kubeconfig(cluster, namespace, "default", tmp_path / "own")

    flags = ["-n", install.NAMESPACE, "--watch-namespace=gone", f"--watch-namespace={namespace}"]
    replica = start_replica(*flags, kubeconfig=kubeconfig)

    desktops.running()
    assert "Skipping namespace gone" in replica.logs()
    replica.stop()
