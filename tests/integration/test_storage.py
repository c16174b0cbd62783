"""Binding and growing a home."""

import pytest

from vdi_testkit.clusters import PROVISIONER, Feature
from vdi_testkit.kube import condition, name_of, uid
from vdi_testkit.vdi.sessions import CLAIM
from vdi_testkit.waiting import eventually


def requested(claim):
    return claim["spec"]["resources"]["requests"]["storage"]


def grows_to(session, size):
    eventually(session.claim, lambda claim: claim["status"]["capacity"]["storage"] == size, what=size)


@pytest.mark.needs(Feature.OWN_STORAGE)
def test_a_home_grows_under_a_running_desktop(desktops):
    session = desktops.running(persistence={"size": "1Gi"})
    pod, claim = session.pod(), session.claim()
    assert requested(claim) == "1Gi"

    session.edit(persistence={"size": "2Gi"})

    grows_to(session, "2Gi")
    session.loses("Reconciling")
    assert not condition(session.reaches("Running", "DesktopReady"), "RestartRequired")
    assert (uid(session.pod()), uid(session.claim())) == (uid(pod), uid(claim))


@pytest.mark.api_only
def test_a_home_grows_while_suspended(desktops):
    session = desktops.running(persistence={"size": "1Gi"})
    session.suspend()

    session.edit(persistence={"size": "2Gi"})

    grows_to(session, "2Gi")


@pytest.fixture
def session(desktops, kube, namespace):
    """A session with a home of 1Gi, for which the test plays the CSI driver."""
    kube.create("StorageClass", namespace, provisioner="example.com/by-hand", allowVolumeExpansion=True)
    volume = {"storageClassName": namespace, "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}}
    kube.create(
        "PersistentVolume", namespace, spec=volume | {"csi": {"driver": "by-hand", "volumeHandle": "1"}}
    )
    eventually(lambda: kube.get("PersistentVolume", namespace)["status"]["phase"] == "Available")
    template = desktops.template(persistence={"storageClassName": namespace, "defaultSize": "1Gi"})
    return desktops.running(template=template)


@pytest.mark.api_only
@pytest.mark.parametrize("told_in", ["a condition", "an Event"])
def test_a_growth_that_the_driver_refuses_is_quoted_and_can_be_taken_back(session, cluster, kube, told_in):
    session.edit(persistence={"size": "900Gi"})
    claim = eventually(session.claim, lambda claim: requested(claim) == "900Gi")
    words = "rpc error: code = OutOfRange desc = the pool has 3Gi left"
    reported = {"type": "ControllerResizeError", "status": "True", "message": words}
    if told_in == "an Event":
        about = {"kind": CLAIM, "namespace": kube.namespace, "name": name_of(claim), "uid": uid(claim)}
        kube.create(
            "Event",
            "failed",
            involvedObject=about,
            type="Warning",
            reason="VolumeResizeFailed",
            message=words,
        )
        reported = {"type": "Resizing", "status": "True"}

    kube.patch(CLAIM, name_of(claim), {"status": {"conditions": [reported]}}, "status")

    assert words in session.reaches("Running", "HomeCannotGrow")["message"]
    session.edit(persistence={"size": "1Gi"})
    assert [one["type"] for one in session.reaches("Running", "DesktopReady")["conditions"]] == ["Ready"]
    # Kubernetes lets a PVC's request be lowered only since 1.32, and only to above its capacity.
    can_be_lowered = int(cluster.kubernetes_version.split(".")[1]) >= 32
    assert requested(session.claim()) == (str(2**30 + 1) if can_be_lowered else "900Gi")


@pytest.mark.api_only
def test_growth_shows_until_the_storage_has_finished_it(session, kube):
    session.edit(persistence={"size": "2Gi"})

    assert session.gains("Reconciling")["reason"] == "HomeResizing"
    assert session.status()["phase"] == "Running"
    kube.patch(CLAIM, name_of(session.claim()), {"status": {"capacity": {"storage": "2Gi"}}}, "status")
    session.loses("Reconciling")


@pytest.mark.api_only
def test_a_home_that_cannot_grow_is_reported_blocks_nothing_and_grows_when_it_can(desktops, kube, namespace):
    kube.create("StorageClass", namespace, provisioner=PROVISIONER)
    template = desktops.template(persistence={"storageClassName": namespace, "defaultSize": "1Gi"})
    session = desktops.running(template=template)

    session.edit(persistence={"size": "2Gi"})

    assert "resize" in session.reaches("Running", "HomeCannotGrow")["message"]
    session.edit(state="Suspended")
    assert condition(session.reaches("Suspended", "HomeCannotGrow"), "Stalled")
    session.resume()

    kube.patch("StorageClass", namespace, {"allowVolumeExpansion": True})

    grows_to(session, "2Gi")
    session.reaches("Running", "DesktopReady")


@pytest.mark.api_only
def test_a_size_below_the_homes_is_reported_and_blocks_nothing(desktops):
    session = desktops.running()

    session.edit(persistence={"size": "1Gi"})

    assert "10Gi" in session.reaches("Running", "HomeCannotShrink")["message"]
    session.edit(state="Suspended")
    session.reaches("Suspended", "HomeCannotShrink")
    session.resume()
    assert requested(session.claim()) == "10Gi"

    session.edit(persistence={"size": "10Gi"})
    assert not condition(session.reaches("Running", "DesktopReady"), "Stalled")


@pytest.mark.api_only
def test_a_missing_storage_class_is_reported_until_it_exists(desktops, kube, namespace):
    session = desktops.create(template=desktops.template(persistence={"storageClassName": namespace}))

    session.reaches("Pending", "HomeNotBound")
    eventually(session.status, lambda status: f'"{namespace}" not found' in status["message"])

    kube.create("StorageClass", namespace, provisioner=PROVISIONER)

    session.reaches("Running")
