"""Hibernation at the API and in the CLI. The test plays the node: tests/hibernation has real ones."""

import secrets

import pytest

from vdi_testkit.clients import rfb
from vdi_testkit.clusters import Feature
from vdi_testkit.fakes.stand_in_agent import STORE, answer, report
from vdi_testkit.fakes.vnc_server import PIXEL, VncServer
from vdi_testkit.kube import ApiError, name_of, uid
from vdi_testkit.vdi import install
from vdi_testkit.vdi.hibernation import PROVEN_LABEL, STORE_LABEL
from vdi_testkit.vdi.sessions import desktop_container
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.needs(Feature.STAND_IN_KUBELET)

ENABLED = {"enabled": True}
AGENT = "system:serviceaccount:kube-system:vdi-operator-agent"


@pytest.fixture(scope="module", autouse=True)
def _turned_on(cluster, installed):
    install.apply_manifests(cluster, "--set=hibernation.enabled=true,hibernation.nodeSelector.on=no-node")
    yield
    install.apply_manifests(cluster, "--set=hibernation.enabled=false")


@pytest.fixture
def node(kubelet, namespace):
    kubelet.add_node(namespace, {PROVEN_LABEL: "proven", STORE_LABEL: STORE})
    return namespace


@pytest.fixture
def template(desktops, node):
    return desktops.template(hibernation=ENABLED)


@pytest.mark.slow
def test_the_pod_ends_only_after_the_checkpoint_even_if_the_operator_dies_between(
    desktops, template, operator
):
    session = desktops.running(template=template)
    pod = session.pod()
    session.edit(state="Hibernated")
    session.reaches("Running", "Checkpointing")
    answer(session)
    session.keeps(pod)

    operator.kill()
    answer(session, store=STORE, size=2**33)
    operator.start()

    checkpoint = session.reaches("Hibernated", "Requested")["checkpoint"]
    assert (checkpoint["podUid"], checkpoint["size"], session.children("Pod")) == (uid(pod), 2**33, [])
    assert "checkpoint" not in session.resume()
    report(session, "start", reason="Restored")
    assert eventually(lambda: session.status()["lastStart"])["type"] == "Restore"
    assert [event for event in session.events() if event["type"] == "Warning"] == []


def test_a_restore_waits_for_a_busy_node_but_not_for_one_that_is_gone(
    desktops, template, kube, kubelet, node
):
    session = desktops.running(template=template)
    session.edit(state="Hibernated")
    answer(session, store=STORE)
    session.reaches("Hibernated", "Requested")
    kubelet.add_node(f"{node}-2", {PROVEN_LABEL: "proven", STORE_LABEL: "f" * 16})
    kubelet.lose_node(node)

    session.edit(state="Running")
    assert session.reaches("Pending", "Unschedulable")["checkpoint"]
    kube.patch("Node", node, {"metadata": {"labels": {STORE_LABEL: None}}})
    session.wake()

    start = session.reaches("Running")["lastStart"]
    assert (start["type"], start["reason"]) == ("Cold", "CheckpointMissing")
    assert ("Warning", "CheckpointMissing") in [(one["type"], one["reason"]) for one in session.events()]
    kubelet.restore_node(node)


def test_what_cannot_be_checkpointed_is_refused(desktops, template):
    for resources in ({"default": {"gpu": 1}}, {"max": {"gpu": 2}}):
        with pytest.raises(ApiError, match=r"hibernation\.enabled.*GPUs"):
            desktops.template(hibernation=ENABLED, resources=resources)
    with pytest.raises(ApiError, match=r"spec\.state.*temporary home"):
        desktops.create(template=template, state="Hibernated", persistence={"enabled": False})

    hidden_gpu = [{"name": "desktop", "resources": {"limits": {"amd.com/gpu": 1}}}]
    template.edit(podTemplate={"spec": {"containers": hidden_gpu}})
    assert "amd.com/gpu" in desktops.create(template=template).reaches("Failed", "InvalidTemplate")["message"]


def test_a_desktop_that_cannot_hibernate_is_left_running(alice, desktops):
    session = desktops.running(user=alice.user)
    pod = session.pod()

    assert "cannot hibernate" in alice.refused("suspend", "--hibernate", session.name)
    assert session.read()["spec"]["state"] == "Running"
    session.edit(state="Hibernated")
    assert "hibernation.enabled" in session.reaches("Running", "CannotHibernate")["message"]
    session.keeps(pod)


def test_the_cli_waits_for_the_checkpoint_and_reports_a_failure(alice, desktops, template):
    session = desktops.running(template=template, user=alice.user)
    with alice.background("suspend", "--hibernate", session.name) as command:
        answer(session, fault="the store is full")
        assert "the store is full" in command.communicate(timeout=30)[1]
        assert command.returncode == 1

    alice.vdi("resume", session.name)
    with alice.background("suspend", "--hibernate", session.name) as command:
        answer(session, store=STORE, size=110 * 2**20)
        assert command.communicate(timeout=30)[0] == 'Session "alice" hibernates, in 110 MiB.\n'


def test_a_restart_of_a_hibernated_desktop_is_a_cold_start(alice, desktops, template):
    session = desktops.running(template=template, user=alice.user)
    session.edit(state="Hibernated")
    answer(session, store=STORE)
    session.reaches("Hibernated", "Requested")

    alice.vdi("restart", session.name)

    assert session.reaches("Running")["lastStart"]["reason"] == "NoCheckpoint"


def test_an_agent_changes_only_its_own_labels_and_annotations_on_its_own_node(desktops, template, kube, node):
    pod = name_of(desktops.running(template=template).pod())

    def patch(kind, name, change, on=node):
        headers = {
            "Content-Type": "application/merge-patch+json",
            "Impersonate-User": AGENT,
            "Impersonate-Extra-authentication.kubernetes.io%2fnode-name": on,
        }
        return kube.request("PATCH", kube.path(kind, name) + "?dryRun=All", change, headers)

    proven = {"metadata": {"labels": {PROVEN_LABEL: None}}}
    started = {"metadata": {"annotations": {"vdi-operator.dev/start-report": "{}"}}}
    assert PROVEN_LABEL not in patch("Node", node, proven)["metadata"]["labels"]
    assert "vdi-operator.dev/start-report" in patch("Pod", pod, started)["metadata"]["annotations"]
    for attempt in (
        lambda: patch("Node", node, proven, on="another"),
        lambda: patch("Pod", pod, started, on="another"),
        lambda: patch("Node", node, {"spec": {"unschedulable": True}}),
        lambda: patch("Node", node, {"metadata": {"labels": {"team": "red"}}}),
        lambda: patch("Pod", pod, {"spec": {"activeDeadlineSeconds": 1}}),
        lambda: patch("Pod", pod, {"metadata": {"labels": {"vdi-operator.dev/session": None}}}),
    ):
        with pytest.raises(ApiError, match="A hibernation agent may change only"):
            attempt()


@pytest.mark.slow
def test_a_checkpoint_outlives_the_rotation_of_its_key_and_a_new_image(
    desktops, template, kube, gateway, operator
):
    system, session = kube.within(install.NAMESPACE), desktops.running(template=template)
    password = session.child("Secret")["data"]
    session.edit(state="Hibernated")
    answer(session, store=STORE, size=1)
    key = session.reaches("Hibernated")["checkpoint"]["key"]
    eventually(lambda: system.get("Secret", "vdi-checkpoint-keys")["data"][key])

    with operator.stopped():
        system.patch("Secret", "vdi-password-key", {"stringData": {"current": secrets.token_hex(32)}})
        template.edit(image="upgraded")
    gateway.restart()
    session.resume()

    pod = session.pod()
    assert pod["metadata"]["annotations"]["vdi-operator.dev/restores"]
    assert session.gains("RestartRequired")["reason"] == "PasswordKeyLost"
    assert (desktop_container(pod)["image"], session.child("Secret")["data"]) == (desktops.image, password)
    with VncServer.of(session), rfb.connect(gateway.sign_in("alice@example.com"), session) as screen:
        assert screen.round_trip() == PIXEL

    session.suspend()
    eventually(lambda: key not in system.get("Secret", "vdi-checkpoint-keys").get("data", {}))


@pytest.mark.slow
@pytest.mark.usefixtures("gateway")
def test_a_copy_to_a_class_hibernates_again_only_the_desktops_that_had_programs(
    desktops, node, admin, namespace, tmp_path
):
    template, labels = desktops.template(hibernation=ENABLED, agent=ENABLED), {"course": "cs101"}
    used = desktops.running("used", template=template, metadata={"labels": labels})
    used.edit(state="Hibernated")
    answer(used, store=STORE)
    first = used.reaches("Hibernated", "Requested")["checkpoint"]
    stopped = {"labels": labels, "annotations": {"vdi-operator.dev/stop": "1"}}
    unused = desktops.create("unused", template=template, metadata=stopped)
    unused.reaches("Suspended", "Stopped")

    with admin.background("cp", "-n", namespace, "-l", "course=cs101", ":essay", tmp_path) as command:
        eventually(used.pod, what="the restore")
        report(used, "start", reason="Restored")
        answer(used, store=STORE)
        assert command.wait(90) == 1  # These Pods have no desktop agent.

    assert used.read()["spec"]["state"] == "Hibernated"
    assert used.reaches("Hibernated", "Requested")["checkpoint"]["podUid"] != first["podUid"]
    assert unused.reaches("Suspended", "Stopped").get("checkpoint") is None

    kept = used.reaches("Hibernated")["checkpoint"]
    used.edit(template=desktops.template(hibernation=ENABLED, agent=ENABLED).name)
    assert "Its template has changed" in admin.refused(
        "cp", "-n", namespace, "-l", "course=cs101", ":a", str(tmp_path)
    )
    assert used.reaches("Hibernated")["checkpoint"] == kept
