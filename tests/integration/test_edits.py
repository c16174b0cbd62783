"""Every mutable field: an edit and a restart equal a fresh create, and undoing a bad edit undoes all of it."""

import pytest
import yaml

from vdi_testkit.fakes.stand_in_agent import add_runtime_class
from vdi_testkit.kube import uid
from vdi_testkit.vdi.install import CHECKOUT
from vdi_testkit.vdi.outcome import outcome
from vdi_testkit.vdi.pools import Pool
from vdi_testkit.vdi.sessions import Desktops
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.api_only

LATER = "2099-01-01T00:00:00Z"
OTHER = "other"
BOTH = "the two namespaces of the test"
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
TEMPLATE_EDITS = {
    "image": "other.invalid/desktop:2",
    "displayName": "Another",
    "description": "For something else.",
    "namespaces": BOTH,
    "display": {"port": 5902, "auth": {"secretEnv": "PASSWORD"}},
    "resources": {"default": {"memory": "300Mi"}, "shmSize": "64Mi"},
    "persistence": {"mountPath": "/home/other"},
    "env": [{"name": "LANG", "value": "de_DE.UTF-8"}],
    "runAsRoot": True,
    "platformAssignsIds": True,
    "lifecycle": {"maxRunTime": "1d"},
    "agent": {"enabled": True},
    "clipboard": "None",
    "files": "ToDesktop",
    "tunnels": False,
    "audio": {"microphone": True},
    "sharing": "View",
    "network": {"egress": []},
    "hibernation": {"enabled": True},
    "podTemplate": {"metadata": {"labels": {"team": "blue"}}},
}
BAD_TEMPLATE_EDITS = {
    "namespaces": [],
    "resources": {"max": {"memory": "64Mi"}},
    "lifecycle": {"maxRunTime": "1h"},
    "sharing": "None",
    "podTemplate": {"spec": {"restartPolicy": "Never"}},
}
POOL_EDITS = {"template": OTHER, "replicas": 2, "prePull": True}


def fields_of(plural):
    [version] = yaml.safe_load((CHECKOUT / f"crds/{plural}.yaml").read_text())["spec"]["versions"]
    return version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"].keys()


def come_to_the_same(kube, other):
    eventually(lambda: (outcome(kube), outcome(other)), lambda both: both[0] == both[1])


def test_the_tables_have_every_mutable_field():
    assert fields_of("vdisessions") - {"user"} == GOOD.keys()
    assert fields_of("vditemplates") == TEMPLATE_EDITS.keys()
    assert fields_of("vdipools") == POOL_EDITS.keys()


@pytest.mark.parametrize("field", GOOD)
def test_an_edit_and_a_restart_equal_a_fresh_create(desktops, kube, namespaces, field):
    fresh = Desktops(kube.within(namespaces.create()), desktops.image)
    template = desktops.default_template
    value = desktops.template(image="other.invalid/desktop:2").name if GOOD[field] == OTHER else GOOD[field]
    fresh.create(**{"template": template, field: value})
    session = desktops.running()
    pod = session.pod()

    session.edit(**{field: value})
    session.restart()

    session.reaches("Suspended", "Requested") if field == "state" else session.runs_anew(pod)
    come_to_the_same(kube, fresh.kube)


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


@pytest.mark.parametrize("field", TEMPLATE_EDITS)
def test_a_templates_edit_and_a_restart_equal_a_fresh_create(desktops, kube, namespaces, field):
    fresh = Desktops(kube.within(namespaces.create()), desktops.image)
    for place in (kube, fresh.kube):  # For runAsRoot.
        labels = {"pod-security.kubernetes.io/enforce": "baseline"}
        kube.patch("Namespace", place.namespace, {"metadata": {"labels": labels}})
    add_runtime_class(kube)
    template = desktops.default_template
    session = desktops.running()
    pod = session.pod()

    value = [kube.namespace, fresh.kube.namespace] if TEMPLATE_EDITS[field] == BOTH else TEMPLATE_EDITS[field]
    template.edit(**{field: value})
    session.restart()

    session.runs_anew(pod)
    fresh.running(template=template)
    come_to_the_same(kube, fresh.kube)


@pytest.mark.parametrize("field", BAD_TEMPLATE_EDITS)
def test_a_bad_edit_of_a_template_shows_and_can_be_taken_back(desktops, kube, field):
    template = desktops.default_template
    session = desktops.running(timeout="8h", sharedWith=[{"user": "bob"}])
    eventually(lambda: session.claim()["status"]["phase"] == "Bound")
    pod, before = session.pod(), outcome(kube)
    spec = kube.get("VDITemplate", template.name)["spec"]

    template.edit(**{field: BAD_TEMPLATE_EDITS[field]})
    session.gains("Stalled")
    template.edit(**{field: {"max": None} if field == "resources" else None})

    assert kube.get("VDITemplate", template.name)["spec"] == spec
    eventually(lambda: outcome(kube), lambda after: after == before)
    assert uid(session.pod()) == uid(pod)


@pytest.mark.parametrize("field", POOL_EDITS)
def test_a_pools_edit_equals_a_fresh_create(desktops, kube, namespaces, field):
    fresh = kube.within(namespaces.create())
    value = (
        desktops.template(image="other.invalid/desktop:2").name if field == "template" else POOL_EDITS[field]
    )
    Pool.create(fresh, **{"template": desktops.default_template, field: value})
    pool = Pool.create(kube, desktops.default_template)
    pool.reaches("PoolReady")

    pool.edit(**{field: value})

    come_to_the_same(kube, fresh)
    assert len(kube.list("DaemonSet")) == len(fresh.list("DaemonSet"))


def test_a_bad_edit_of_a_pool_shows_and_can_be_taken_back(desktops, kube):
    pool = Pool.create(kube, desktops.default_template)
    pool.reaches("PoolReady")
    before = outcome(kube)

    pool.edit(template="missing")
    pool.reaches("TemplateNotFound")
    pool.edit(template=desktops.default_template.name)

    eventually(lambda: outcome(kube), lambda after: after == before)
