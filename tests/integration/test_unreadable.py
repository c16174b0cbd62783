"""Objects stored under another version's schema, which the models cannot read."""

import pytest

from vdi_testkit.kube import ApiError, condition
from vdi_testkit.vdi.install import CRDS, apply_manifests
from vdi_testkit.vdi.locks import locked
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.api_only


@pytest.fixture
def lax_schemas(cluster, kube, operator):
    def accepted():
        answers = []
        for kind in ("VDISession", "VDITemplate"):
            try:
                answers.append(bool(kube.create(kind, "probe", dry_run=True, spec={"template": "any"})))
            except ApiError:
                answers.append(False)
        return answers

    for crd in CRDS:
        versions = kube.get("CustomResourceDefinition", crd)["spec"]["versions"]
        anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        schema = versions[0]["schema"]["openAPIV3Schema"]
        schema["properties"]["spec"] = anything
        schema.pop("x-kubernetes-validations", None)
        versions[0].pop("selectableFields", None)
        kube.patch("CustomResourceDefinition", crd, {"spec": {"versions": versions}})
    try:
        eventually(accepted, all, what="the lax schemas to apply")
        yield
    finally:
        apply_manifests(cluster)
        eventually(accepted, lambda answers: not any(answers), what="the real schemas to apply")


def test_unreadable_objects_fail_alone_stop_no_desktop_and_recover(lax_schemas, desktops, operator):
    garbled_template = desktops.template(display={"port": "many"})
    of_garbled_template = desktops.create("of-garbled-template", template=garbled_template)
    garbled = desktops.create("garbled", resources={"cpu": ["two"]})
    nameless = desktops.create("nameless", user=None)
    running = desktops.running("running")
    pod = running.pod()
    running.edit(state="Dozing")

    assert "display.port" in of_garbled_template.reaches("Failed", "InvalidTemplate")["message"]
    assert "resources.cpu" in garbled.reaches("Failed", "InvalidSession")["message"]
    assert "user" in nameless.reaches("Failed", "InvalidSession")["message"]
    assert condition(running.reaches("Running", "InvalidSession"), "Stalled")

    operator.restart()
    desktops.running("bystander")
    running.keeps(pod)

    with locked(desktops.kube, "running@example.com"):
        eventually(lambda: not running.children("Pod"), what="a lock to stop even this desktop")

    garbled_template.edit(display=None)
    garbled.edit(resources=None)
    running.edit(state="Running")
    for session in (of_garbled_template, garbled, running):
        session.reaches("Running", "DesktopReady")
