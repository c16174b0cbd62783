"""Sessions of any name and user run side by side, and share nothing."""

import pytest

from vdi_testkit.clusters import Feature
from vdi_testkit.kube import name_of, uid
from vdi_testkit.vdi.sessions import Desktops


def selected(pods, labels):
    return [uid(pod) for pod in pods if labels.items() <= pod["metadata"]["labels"].items()]


@pytest.mark.slow
def test_many_users_at_once_each_get_their_own_pod_home_password_and_policy(desktops, kube, cluster):
    count = 5 if Feature.REAL_PODS in cluster.features else 25
    sessions = [desktops.create(f"user-{number}") for number in range(count)]

    for session in sessions:
        session.reaches("Running", timeout=90)

    pods = kube.list("Pod")
    assert len(pods) == count
    assert len({session.claim()["spec"]["volumeName"] for session in sessions}) == count
    assert len({session.child("Secret")["data"]["password"] for session in sessions}) == count
    for session in sessions:
        pod, policy = session.pod(), session.child("NetworkPolicy")["spec"]
        assert {"name": "home", "persistentVolumeClaim": {"claimName": name_of(session.claim())}} in pod[
            "spec"
        ]["volumes"]
        assert selected(pods, session.child("Service")["spec"]["selector"]) == [uid(pod)]
        assert selected(pods, policy["podSelector"]["matchLabels"]) == [uid(pod)]
        assert "Ingress" in policy["policyTypes"]
        for rule in policy.get("ingress", []):
            assert [selected(pods, peer["podSelector"]["matchLabels"]) for peer in rule["from"]] == [[]]

    leaving, resting, *others = sessions
    untouched = [uid(session.pod()) for session in others]
    resting.suspend()
    leaving.delete()
    assert sorted(map(uid, kube.list("Pod"))) == sorted(untouched)


def test_awkward_names_and_users_run(desktops):
    users = {
        "1desk": f"{'a' * 88}@example.com",
        "a.b": "Zoë O'Brien $(HOME) <zoe@例え.jp>",
        "n" * 63: "é" * 254,
    }

    sessions = [desktops.create(name, user=user) for name, user in users.items()]

    for session in sessions:
        session.reaches("Running", timeout=60)
        assert session.claim()["metadata"]["annotations"]["vdi-operator.dev/user"] == users[session.name]


@pytest.mark.api_only
@pytest.mark.parametrize(
    "pairs",
    [
        {"a-b": "c", "a": "b-c"},
        {"a.b": "c", "a-b": "c"},
        {"n" * 62 + "1": "c", "n" * 62 + "2": "c"},
    ],
    ids=["split differently", "dot and dash", "long common prefix"],
)
def test_names_that_look_alike_get_distinct_objects(desktops, pairs):
    sessions = [desktops.running(name, user=user) for name, user in pairs.items()]

    assert len({uid(child) for session in sessions for child in session.children()}) == 10


@pytest.mark.api_only
def test_a_user_name_is_in_no_label_or_object_name(desktops):
    session = desktops.running("desk", user="zebedee")

    assert "zebedee" not in str(
        [(name_of(child), child["metadata"]["labels"]) for child in session.children()]
    )


@pytest.mark.api_only
def test_the_same_session_in_two_namespaces_is_two_desktops(desktops, kube, namespaces):
    here = desktops.running()
    there = Desktops(kube.within(namespaces.create()), desktops.image).running()
    assert here.child("Secret")["data"] != there.child("Secret")["data"]

    there.suspend()

    here.keeps(here.pod())
    assert here.status()["phase"] == "Running"
