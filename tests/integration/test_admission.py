"""Quotas, Pod Security, LimitRanges, policies and webhooks."""

import pytest

from vdi_testkit.clusters import Feature
from vdi_testkit.fakes.webhook import CONFINED, Webhook, refusal_of_a_pod
from vdi_testkit.kube import condition, name_of
from vdi_testkit.vdi.sessions import desktop_container
from vdi_testkit.waiting import eventually


def set_quota(kube, hard):
    kube.create("ResourceQuota", "budget", spec={"hard": hard})
    eventually(lambda: kube.get("ResourceQuota", "budget")["status"]["used"], what="the quota to be counted")


@pytest.mark.api_only
def test_a_quota_that_demands_limits_admits_a_desktop_and_a_full_one_makes_the_next_wait(desktops, kube):
    set_quota(
        kube, {"limits.cpu": "1", "limits.memory": "8Gi", "requests.cpu": "8", "requests.memory": "8Gi"}
    )
    first = desktops.running("first")

    second = desktops.create("second")

    message = second.reaches("Pending", "QuotaExceeded")["message"]
    assert "requested: limits.cpu=" in message
    assert "used:" not in message
    first.suspend()
    second.reaches("Running")


@pytest.mark.api_only
def test_a_full_storage_quota_is_reported_until_it_is_raised(desktops, kube):
    set_quota(kube, {"requests.storage": "1Gi"})
    session = desktops.create()

    assert "requests.storage" in session.reaches("Pending", "QuotaExceeded")["message"]

    kube.patch("ResourceQuota", "budget", {"spec": {"hard": {"requests.storage": "10Gi"}}})
    session.reaches("Running")


@pytest.mark.api_only
def test_a_root_image_is_denied_under_restricted_and_runs_under_baseline(desktops, kube, namespace):
    session = desktops.create(template=desktops.template(runAsRoot=True))

    assert "PodSecurity" in session.reaches("Failed", "AdmissionDenied")["message"]

    kube.patch(
        "Namespace", namespace, {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}}
    )
    session.reaches("Running")


@pytest.mark.api_only
def test_a_limit_range_that_refuses_the_desktop_is_reported_until_it_is_raised(desktops, kube):
    kube.create("LimitRange", "cap", spec={"limits": [{"type": "Container", "max": {"cpu": "500m"}}]})
    session = desktops.create()

    assert "maximum cpu" in session.reaches("Failed", "AdmissionDenied")["message"]

    kube.patch("LimitRange", "cap", {"spec": {"limits": [{"type": "Container", "max": {"cpu": "2"}}]}})
    session.reaches("Running")


@pytest.mark.api_only
def test_an_admission_policys_refusal_is_quoted_until_the_policy_goes(desktops, kube, namespace):
    pods = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    here = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
    kube.create(
        "ValidatingAdmissionPolicy",
        namespace,
        spec={
            "matchConstraints": {"resourceRules": [pods], "namespaceSelector": here},
            "validations": [{"expression": "false", "message": "closed for stocktaking"}],
        },
    )
    binding = {"policyName": namespace, "validationActions": ["Deny"]}
    kube.create("ValidatingAdmissionPolicyBinding", namespace, spec=binding)
    eventually(lambda: refusal_of_a_pod(kube), what="the policy to apply")
    session = desktops.create()

    assert "closed for stocktaking" in session.reaches("Failed", "AdmissionDenied")["message"]

    kube.delete("ValidatingAdmissionPolicyBinding", namespace)
    session.reaches("Running")


@pytest.mark.needs(Feature.HOST_NETWORK)
def test_a_failing_webhook_is_waited_out_and_a_denying_one_is_quoted(desktops, kube):
    with Webhook(kube) as webhook:
        webhook.answer = None
        session = desktops.create()
        assert "webhook" in session.reaches("Pending", "APIError")["message"]

        webhook.answer = {"allowed": False, "status": {"message": "unsigned image"}}
        assert "unsigned image" in session.reaches("Failed", "AdmissionDenied")["message"]

        webhook.answer = {"allowed": True}
        session.reaches("Running")


@pytest.mark.needs(Feature.HOST_NETWORK)
def test_a_limit_range_and_an_injected_sidecar_never_restart_the_desktop(desktops, kube, operator):
    defaults = {"type": "Container", "default": {"ephemeral-storage": "1Gi"}}
    kube.create("LimitRange", "defaults", spec={"limits": [defaults]})
    sidecar = {"name": "a-mesh-proxy", "image": "proxy", "securityContext": CONFINED}

    with Webhook(kube) as webhook:
        webhook.mutate([{"op": "add", "path": "/spec/containers/0", "value": sidecar}])
        session = desktops.running()
        pod = session.pod()
        assert len(pod["spec"]["containers"]) == 2
        assert desktop_container(pod)["resources"]["limits"]["ephemeral-storage"] == "1Gi"

        operator.restart()

        session.keeps(pod)
        assert not condition(session.reaches("Running", "DesktopReady"), "RestartRequired")


@pytest.mark.needs(Feature.HOST_NETWORK)
def test_the_operator_deletes_a_pod_only_by_uid_and_never_by_force(desktops, kube):
    session = desktops.running()
    pod = session.pod()

    with Webhook(kube) as webhook:
        session.suspend()

    (request,) = [seen for seen in webhook.requests if seen["userInfo"]["username"].endswith(":vdi-operator")]
    assert (request["operation"], request["name"]) == ("DELETE", name_of(pod))
    assert request["options"]["preconditions"]["uid"] == pod["metadata"]["uid"]
    assert request["options"].get("gracePeriodSeconds") != 0
