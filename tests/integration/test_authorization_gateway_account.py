"""What the gateway's own credentials are good for."""

import pytest

from vdi_testkit.kube import ApiError, Kube
from vdi_testkit.operators import write_kubeconfig
from vdi_testkit.vdi import gateway, install

pytestmark = pytest.mark.api_only

READ = ("get", "list", "watch")


@pytest.fixture
def account(installed, cluster, tmp_path):
    return Kube(write_kubeconfig(cluster, install.NAMESPACE, gateway.NAME, tmp_path / "kubeconfig"))


def test_the_gateway_can_read_no_tenant_s_secret_and_create_no_pod(account, kube):
    for name in ("password", "vdi-password-key"):
        kube.create("Secret", name, stringData={"password": "hunter2"})
    tenant, system = account.within(kube.namespace), account.within(install.NAMESPACE)
    pod = {"containers": [{"name": "main", "image": "desktop"}]}

    assert tenant.list("Pod") == []
    for attempt in (
        lambda: tenant.get("Secret", "password"),
        lambda: tenant.get("Secret", "vdi-password-key"),
        lambda: tenant.list("Secret"),
        lambda: system.list("Secret"),
        lambda: tenant.create("Pod", "new", spec=pod),
        lambda: system.create("Pod", "new", spec=pod),
    ):
        with pytest.raises(ApiError, match=r"403: .* cannot (get|list|create) resource"):
            attempt()


def test_the_gateway_holds_only_the_permissions_that_it_uses(account, cluster, kube, tmp_path):
    def permissions(client, namespace):
        review = client.create("SelfSubjectRulesReview", "", dry_run=True, spec={"namespace": namespace})
        return {
            (verb, resource, *rule.get("resourceNames", ()))
            for rule in review["status"]["resourceRules"]
            for verb in rule["verbs"]
            for resource in rule["resources"]
        }

    anyone = permissions(
        Kube(write_kubeconfig(cluster, kube.namespace, "default", tmp_path / "other")), "default"
    )

    at_a_tenant = permissions(account, kube.namespace)
    assert at_a_tenant - anyone == {
        *(
            (verb, resource)
            for verb in READ
            for resource in ("pods", "persistentvolumeclaims", "vdisessions")
        ),
        *((verb, "vdisessions") for verb in ("create", "patch", "delete", "manage")),
        *((verb, "vdiuserlocks") for verb in (*READ, "create", "patch", "delete", "manage")),
        *((verb, "vdirestores") for verb in ("list", "watch", "create", "delete")),
        *(
            (verb, resource)
            for verb in ("list", "watch")
            for resource in ("roles", "rolebindings", "clusterroles", "clusterrolebindings")
        ),
        ("use", "vditemplates"),
        ("create", "subjectaccessreviews"),
    }
    assert permissions(account, install.NAMESPACE) - at_a_tenant == {
        ("get", "secrets", "vdi-password-key", "vdi-checkpoint-keys"),
        ("get", "secrets", "home-backups"),
        *((verb, "configmaps", "vdi-announcement") for verb in READ),
        *((verb, "leases") for verb in (*READ, "create", "patch", "delete")),
    }


def test_the_gateway_writes_no_lease_but_its_own(account, cluster_kube, request):
    system, others = account.within(install.NAMESPACE), cluster_kube.within(install.NAMESPACE)
    others.create("Lease", "someone-elses")
    request.addfinalizer(lambda: others.delete("Lease", "someone-elses"))

    system.create("Lease", "vdi-gateway-sign-out-0", dry_run=True)
    for attempt in (
        lambda: system.create("Lease", "another"),
        lambda: system.patch("Lease", "someone-elses", {"spec": {"holderIdentity": "gateway"}}),
        lambda: system.delete("Lease", "someone-elses"),
    ):
        with pytest.raises(ApiError, match="only Leases whose names begin with vdi-gateway"):
            attempt()
