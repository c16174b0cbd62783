"""Every mutable field: an edit and a restart equal a fresh create, and undoing a bad edit undoes all of it."""

import pytest
import yaml

from vdi_testkit.install import CHECKOUT
from vdi_testkit.kube import uid
from vdi_testkit.outcome import outcome
from vdi_testkit.sessions import Desktops
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.api_only

LATER = "2099-01-01T00:00:00Z"
OTHER = "other"
GOOD = {
    "template": OTHER,
    "state": "Suspended",
    "resources": {"cpu": "500m", "memory": "300Mi"},
    "persistence": {"size": "20Gi"},
    "timeout": "8h",
    "expiresAt": LATER,
    "keepAwakeUntil": LATER,
    "schedule": {"start": "0 0 29 2 *"},
    "timeZone": "Asia/Tokyo",
    "sharedWith": [{"user": "bob"}],
}
BAD = {
    "template": "missing",
    "resources": {"memory": "2Ti"},
    "persistence": {"size": "2Ti"},
    "timeout": "9999d",
    "expiresAt": "2999-01-01T00:00:00Z",
    "schedule": {"start": "0 0 31 2 *"},
    "timeZone": "Mars/Olympus",
    "sharedWith": [{"user": "bob", "access": "Control"}],
}


def test_the_table_has_every_mutable_field():
    [version] = yaml.safe_load((CHECKOUT / "crds/vdisessions.yaml").read_text())["spec"]["versions"]
    assert version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"].keys() - GOOD.keys() == {
        "user"
    }


@pytest.mark.parametrize("field", GOOD)
def test_an_edit_and_a_restart_equal_a_fresh_create(desktops, kube, namespaces, field):
    fresh = Desktops(kube.within(namespaces.create()), desktops.image)
    template = desktops.default_template
    value = desktops.template(image="other.invalid/desktop:2").name if GOOD[field] == OTHER else GOOD[field]
    fresh.create(**{"template": template, field: value})
    session = desktops.running()
    pod = session.pod()

    session.edit(**{field: value})
    kube.patch(
        "VDISession", session.name, {"metadata": {"annotations": {"vdi-operator.dev/restart": uid(pod)}}}
    )

    session.reaches("Suspended", "Requested") if field == "state" else session.runs_anew(pod)
    eventually(lambda: (outcome(kube), outcome(fresh.kube)), lambda both: both[0] == both[1])


@pytest.mark.parametrize("field", BAD)
def test_a_bad_edit_shows_and_can_be_taken_back(desktops, kube, field):
    limits = {
        "resources": {"default": {"memory": "256Mi"}, "max": {"memory": "1Gi"}, "cpuRequestRatio": 0.05},
        "persistence": {"maxSize": "1Ti"},
        "lifecycle": {"maxRunTime": "1d", "maxLifetime": "1d"},
        "sharing": "View",
    }
    session = desktops.running(template=desktops.template(**limits), persistence={"size": "10Gi"})
    eventually(lambda: session.claim()["status"]["phase"] == "Bound")
    pod, spec, before = session.pod(), session.read()["spec"], outcome(kube)

    session.edit(**{field: BAD[field]})
    session.gains("Stalled")
    session.edit(**{field: spec.get(field)})

    eventually(lambda: outcome(kube), lambda after: after == before)
    assert uid(session.pod()) == uid(pod)
