"""A desktop that does not come up says why, and comes up once the cause is gone."""

import pytest

from vdi_testkit.clusters import Feature
from vdi_testkit.kube import uid


def test_a_failed_pull_is_reported_until_the_image_arrives(desktops, kubelet):
    kubelet.fail_pulls(desktops.image)
    session = desktops.create()

    assert desktops.image in session.reaches("Failed", "ImagePullFailed")["message"]
    pod = session.pod()

    kubelet.release(desktops.image)

    session.reaches("Running")
    assert uid(session.pod()) == uid(pod)


def test_a_pod_with_a_mistyped_image_is_replaced_when_the_template_is_corrected(desktops, request, cluster):
    mistyped = "Not-An-Image::"
    if Feature.STAND_IN_KUBELET in cluster.features:
        request.getfixturevalue("kubelet").stall(
            mistyped, "InvalidImageName", f'Failed to parse "{mistyped}"'
        )
    template = desktops.template(image=mistyped)
    session = desktops.create(template=template)
    assert mistyped in session.reaches("Failed", "ImagePullFailed")["message"]
    stuck = session.pod()

    template.edit(image=desktops.image)

    session.runs_anew(stuck)


@pytest.mark.api_only
def test_a_missing_secret_of_the_template_is_reported_until_it_exists(desktops, kube):
    licence = {"name": "LICENCE", "valueFrom": {"secretKeyRef": {"name": "licence", "key": "key"}}}
    session = desktops.create(template=desktops.template(env=[licence]))

    assert 'secret "licence" not found' in session.reaches("Failed", "ContainerError")["message"]

    kube.create("Secret", "licence", stringData={"key": "1234"})
    session.reaches("Running")


def test_a_slow_start_quotes_the_pods_latest_warning(desktops, kubelet):
    kubelet.stall(desktops.image)
    session = desktops.create()
    session.reaches("Creating", "Starting")

    kubelet.warn(session.pod(), "FailedMount", "the volume is attached elsewhere")

    assert "the volume is attached elsewhere" in session.reaches("Creating", "SlowStart")["message"]
    kubelet.release(desktops.image)
    session.reaches("Running", "DesktopReady")


def test_a_start_that_times_out_is_failed_but_goes_on_trying(desktops, kubelet):
    kubelet.stall(desktops.image)
    session = desktops.create(template=desktops.template(lifecycle={"startTimeout": "1s"}))

    session.reaches("Failed", "StartTimeout")
    pod = session.pod()

    kubelet.release(desktops.image)

    session.reaches("Running", "DesktopReady")
    assert uid(session.pod()) == uid(pod)


def test_a_session_that_cannot_start_can_still_be_suspended(desktops, kubelet):
    kubelet.fail_pulls(desktops.image)
    session = desktops.create()
    session.reaches("Failed", "ImagePullFailed")

    session.suspend()

    assert session.children("Pod") == []
