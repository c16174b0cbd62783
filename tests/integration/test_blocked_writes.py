"""Writes that hang or are refused, and mistakes that must not be dead ends."""

import subprocess

import pytest

from vdi_testkit.clusters import Feature
from vdi_testkit.fakes.webhook import Webhook, mute_webhook
from vdi_testkit.kube import ApiError, condition, name_of, uid
from vdi_testkit.operators import environment_for
from vdi_testkit.vdi import install
from vdi_testkit.vdi.sessions import CLAIM
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.api_only
needs_webhooks = pytest.mark.needs(Feature.HOST_NETWORK)


@needs_webhooks
@pytest.mark.slow
def test_a_webhook_that_hangs_is_reported(desktops, kube):
    with mute_webhook(kube, seconds=30):
        session = desktops.create(state="Suspended")
        session.reaches("Suspended")  # By now the API server has long heard of the webhook.
        session.edit(state="Running")

        assert "webhook" in session.reaches("Pending", "APIError")["message"]

    session.reaches("Running")


@needs_webhooks
def test_a_pod_whose_annotations_a_webhook_wipes_is_kept(desktops, kube):
    with Webhook(kube) as webhook:
        webhook.mutate([{"op": "replace", "path": "/metadata/annotations", "value": {"wiped": "yes"}}])
        session = desktops.running()

    assert [request["operation"] for request in webhook.requests] == ["CREATE"]
    session.keeps(session.pod())


@needs_webhooks
def test_a_suspension_that_admission_denies_says_so(desktops, kube):
    session = desktops.running()

    with Webhook(kube) as webhook:
        webhook.answer = {"allowed": False, "status": {"message": "under legal hold"}}
        session.edit(state="Suspended")
        message = session.reaches("Suspended", "AdmissionDenied")["message"]

    assert "cannot be deleted" in message
    assert "under legal hold" in message
    session.reaches("Suspended", "Requested")


def test_a_finalizer_on_the_pod_is_named_and_the_node_is_not_blamed(desktops, held):
    session = desktops.running()

    with held(session.pod()):
        session.edit(state="Suspended")
        assert "held-by-a-test" in session.reaches("Suspended", "HeldByFinalizer")["message"]

    session.reaches("Suspended", "Requested")


def test_a_pod_that_its_node_gives_up_fails_with_the_nodes_words(desktops, kubelet):
    kubelet.stall("too-big")
    template = desktops.template(image="too-big")
    session = desktops.create(template=template)
    eventually(session.pod, lambda pod: pod["status"].get("containerStatuses"))

    kubelet.evict(session.pod(), "Pod was rejected: no healthy GPU")

    assert "no healthy GPU" in session.reaches("Failed", "PodRejected")["message"]
    template.edit(image=desktops.image)
    session.reaches("Running")


def test_a_mistyped_storage_class_can_be_corrected(desktops, kube):
    template = desktops.template(persistence={"storageClassName": "standrad"})
    session = desktops.create(template=template)
    claim = eventually(session.claim)

    template.edit(persistence={"storageClassName": "standard"})
    assert "delete that claim" in session.reaches("Failed", "HomeNotBound")["message"]

    kube.delete(CLAIM, name_of(claim))
    session.reaches("Running")


def test_a_size_that_was_refused_can_be_taken_back_but_one_that_was_granted_cannot(desktops):
    template = desktops.template(persistence={"maxSize": "20Gi"})
    session = desktops.running(template=template, persistence={"size": "5Gi"})
    session.edit(persistence={"size": "500Gi"})
    assert session.reaches("Running", "ResourcesExceedTemplate")["refusedSize"] == "500Gi"

    session.edit(persistence={"size": "5Gi"})

    assert not condition(session.reaches("Running", "DesktopReady"), "Stalled")
    with pytest.raises(ApiError, match="never shrink"):
        session.edit(persistence={"size": "4Gi"})


def test_suspending_and_resuming_wakes_a_desktop_even_if_the_operator_saw_only_the_result(
    desktops, operator, kubelet
):
    session = desktops.running()
    kubelet.exit(session.pod(), 0)
    session.reaches("Suspended", "LoggedOut")

    with operator.stopped():
        session.edit(state="Suspended")
        session.edit(state="Running")

    session.reaches("Running")


@pytest.mark.parametrize("second", [[{"user": "bob"}, {"user": "carol"}], None], ids=["share", "revoke"])
def test_other_edits_that_the_operator_missed_wake_nothing(desktops, operator, kubelet, second):
    session = desktops.running()
    kubelet.exit(session.pod(), 0)
    session.reaches("Suspended", "LoggedOut")

    with operator.stopped():
        session.edit(sharedWith=[{"user": "bob"}])
        session.edit(sharedWith=second)

    session.reaches("Suspended", "LoggedOut")
    assert session.children("Pod") == []


def test_a_policy_that_is_opened_while_its_template_is_gone_is_closed_again(desktops, kube):
    template = desktops.template()
    session = desktops.running(template=template)
    policy = session.child("NetworkPolicy")
    template.delete()
    session.reaches("Running", "TemplateNotFound")

    kube.patch("NetworkPolicy", name_of(policy), {"spec": {"ingress": [{}]}})

    repaired = eventually(
        lambda: session.child("NetworkPolicy"),
        lambda now: now["spec"]["ingress"] == policy["spec"]["ingress"],
    )
    assert uid(repaired) == uid(policy)


def test_an_operator_whose_namespace_does_not_exist_says_so(installed, cluster):
    ended = subprocess.run(
        [install.VDI, "operator", "-n", "nowhere", "--log-level=warning"],
        env=environment_for(cluster.kubeconfig),
        capture_output=True,
        text=True,
        timeout=60,
    )

    assert ended.returncode == 1
    (line,) = ended.stderr.splitlines()
    assert 'Namespace "nowhere" does not exist' in line
