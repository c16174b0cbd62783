"""What the command line offers and says follows the template."""

import pytest

pytestmark = pytest.mark.api_only


def test_only_the_namespaces_templates_are_started_completed_and_listed(alice, desktops, kube, namespace):
    here = desktops.template(f"{namespace}-here", namespaces=[namespace]).name
    there = desktops.template(f"{namespace}-there", namespaces=["physics"]).name

    fault, choice = alice.refused("start", there).split("Pick one of:")

    assert f'Template "{there}" is not offered in namespace "{namespace}"' in fault
    assert here in choice
    assert there not in choice
    assert kube.list("VDISession") == []
    assert alice.run("kubectl", "__complete", "vdi", "start", namespace).stdout.split() == [here, ":4"]
    words = ["start", "-n", "physics", namespace]
    assert alice.run("kubectl", "__complete", "vdi", *words).stdout.split() == [there, ":4"]
    assert alice.json("start", here)["status"]["phase"] == "Running"


def test_shares_are_listed_with_the_access_that_the_template_gives(alice, desktops):
    desktops.create("work", user=alice.user, sharedWith=[{"user": "bob", "access": "Control"}])

    def row():
        return " ".join(alice.vdi("share", "work").stdout.splitlines()[1].split())

    assert row() == "User bob Control never"
    desktops.default_template.edit(sharing="View")
    assert row() == "User bob View (template forbids Control) never"
    desktops.default_template.edit(sharing="None")
    assert row() == "User bob None (template forbids Control) never"


def test_a_scratch_home_is_not_called_kept(alice, desktops):
    mounts = [{"name": "scratch", "mountPath": "/scratch"}]
    spec = {
        "containers": [{"name": "desktop", "volumeMounts": mounts}],
        "volumes": [{"name": "scratch", "emptyDir": {}}],
    }
    template = desktops.template(env=[{"name": "HOME", "value": "/scratch"}], podTemplate={"spec": spec})
    session = desktops.running("work", user=alice.user, template=template)

    assert "files outside /home/user are lost" in alice.refused("delete", "work", stdin="n\n")
    assert "deletionTimestamp" not in session.read()["metadata"]
    said = alice.vdi("suspend", "work").stdout
    assert "files outside /home/user are lost" in said
    assert "is kept" not in said
