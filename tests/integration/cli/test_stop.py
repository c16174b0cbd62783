"""`vdi stop` and the stop annotation, with a real operator."""

import pytest
import yaml

from vdi_testkit.kube import uid
from vdi_testkit.vdi.sessions import Session


def test_stop_keeps_the_schedule_and_applying_the_manifest_again_stops_nothing(
    alice, desktops, kube, kubectl
):
    spec = {"user": alice.user, "template": desktops.template().name, "schedule": {"start": "0 0 29 2 *"}}
    metadata = {"name": "lab", "annotations": {"vdi-operator.dev/stop": "manifest"}}
    kind = {"apiVersion": "vdi-operator.dev/v1alpha1", "kind": "VDISession"}
    manifest = yaml.safe_dump(kind | {"metadata": metadata, "spec": spec})
    kubectl("apply", "--filename=-", stdin=manifest)
    session = Session(kube, "lab")
    assert "its schedule starts it" in session.reaches("Suspended", "Stopped")["message"]
    assert session.children("Pod") == []

    alice.vdi("resume", "lab")
    said = alice.vdi("stop", "lab").stdout
    assert said.startswith('Session "lab" is stopped. Its home is kept. Its schedule starts it again at ')
    assert (session.read()["spec"]["state"], session.children("Pod")) == ("Running", [])

    alice.vdi("resume", "lab")
    pod = session.pod()
    kubectl("apply", "--filename=-", stdin=manifest)
    session.edit(timeout="8h")
    session.reaches("Running")  # So the operator has seen the manifest's value, which came before the edit.
    assert session.read()["metadata"]["annotations"]["vdi-operator.dev/stop"] == "manifest"
    assert uid(session.pod()) == uid(pod)

    alice.vdi("suspend", "lab")
    assert "Its schedule stays off" in alice.vdi("stop", "lab").stdout
    session.reaches("Suspended", "Requested")


@pytest.mark.api_only
@pytest.mark.slow
def test_stopping_many_asks_before_it_empties_a_home(admin, desktops, namespace):
    session = desktops.running("lab", metadata={"labels": {"a": "b"}}, persistence={"enabled": False})

    for verb in ("stop", "suspend"):
        assert "It empties 1 of their homes" in admin.refused(verb, "-n", namespace, "-l", "a=b")
    assert session.reaches("Running")

    assert "is stopped" in admin.vdi("stop", "-n", namespace, "-l", "a=b", "--yes").stdout
