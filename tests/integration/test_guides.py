"""The manifests of docs/how-to, applied with kubectl, do what their pages promise."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from vdi_testkit.clients import rfb
from vdi_testkit.clients.visitor import api_path
from vdi_testkit.fakes.vnc_server import VncServer
from vdi_testkit.kube import uid
from vdi_testkit.kubectl import KubectlError
from vdi_testkit.vdi.install import CHECKOUT
from vdi_testkit.vdi.sessions import Session, desktop_container
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.api_only


@pytest.fixture
def follow(desktops, kubectl, namespace):
    """Applies a page's YAML blocks in their order, with the test's image and namespace."""
    applied = []

    def apply(page):
        text = (CHECKOUT / "docs/how-to" / page).read_text()
        theirs = re.search(r"kubectl create namespace (\S+)", text)[1]
        manifests = "---\n".join(re.findall(r"```yaml\n(.*?)```", text, re.DOTALL))
        manifests = manifests.replace(f"namespace: {theirs}}}", f"namespace: {namespace}}}")
        manifests = manifests.replace(f"namespaces: [{theirs}]", f"namespaces: [{namespace}]")
        applied.append(re.sub(r"(?m)^(  image:) .+$", rf"\1 {desktops.image}", manifests))
        kubectl("apply", "--filename=-", stdin=applied[-1])

    yield apply
    for manifests in applied:
        kubectl("delete", "--ignore-not-found", "--wait=false", "--filename=-", stdin=manifests)


def test_a_student_s_desktop_is_started_by_its_schedule_with_their_home_and_the_teacher_can_watch(
    follow, kube, kubelet, gateway
):
    follow("classroom.md")

    ada = Session(kube, "ada")
    ada.reaches("Running", "DesktopReady")
    pod, home = ada.pod(), ada.claim()
    assert ada.read()["spec"]["schedule"] == {"start": "45 8 * * 1-5", "keepFor": "2h"}
    assert {"name": "TZ", "value": "Europe/Berlin"} in desktop_container(pod)["env"]
    assert "ownerReferences" not in home["metadata"]
    (pre_pull,) = eventually(lambda: kube.list("DaemonSet"), what="the DaemonSet that pulls the image")
    assert pre_pull["spec"]["template"]["spec"]["containers"][0]["image"] == desktop_container(pod)["image"]
    teacher = gateway.sign_in("teacher@example.com", ["physics-teachers"])
    assert eventually(lambda: teacher.get(api_path(ada)).json()["access"]) == "View"

    kubelet.exit(pod, 0)
    ada.reaches("Suspended", "LoggedOut")
    ada.edit(schedule={"start": "* * * * *"})  # No test can wait for 08:45.

    ada.reaches("Running", timeout=90)
    claims = [
        volume.get("persistentVolumeClaim", {}).get("claimName") for volume in ada.pod()["spec"]["volumes"]
    ]
    assert home["metadata"]["name"] in claims
    assert uid(ada.claim()) == uid(home)


def test_the_contractor_s_desktop_has_no_clipboard_sharing_or_egress_and_expires(
    follow, kube, kubectl, gateway
):
    follow("contractor.md")

    session, casey = Session(kube, "casey"), gateway.sign_in("casey@example.com")
    status = session.reaches("Running", "DesktopReady")
    with VncServer.of(session) as desktop, rfb.connect(casey, session) as screen:
        screen.send(rfb.cut_text(b"pasted"), rfb.key("a"))
        screen.round_trip()
        assert rfb.key("a") in desktop.peers[0].messages
        assert rfb.cut_text(b"pasted") not in desktop.peers[0].messages
    assert {"name": "VDI_CLIPBOARD", "value": "None"} in desktop_container(session.pod())["env"]
    assert casey.post(api_path(session, "shares"), {"user": "friend@example.com"}).status == 422
    (rule,) = session.child("NetworkPolicy")["spec"]["egress"]
    assert {port["port"] for port in rule["ports"]} == {53, 5353}
    created = datetime.fromisoformat(session.read()["metadata"]["creationTimestamp"])
    assert datetime.fromisoformat(status["expiresAt"]) == created + timedelta(days=90)

    assert [item["name"] for item in casey.get("/api/v1/sessions").json()["items"]] == ["casey"]
    for action, phase in (("suspend", "Suspended"), ("start", "Running")):
        assert casey.post(api_path(session, action)).status == 200
        session.reaches(phase)
    as_casey = "--as=casey@example.com"
    with pytest.raises(KubectlError, match='the verb "use"'):
        kubectl("patch", "vdi/casey", "--type=merge", '--patch={"spec": {"template": "xfce"}}', as_casey)
    with pytest.raises(KubectlError, match="cannot create"):
        kubectl("create", "--filename", CHECKOUT / "config/samples/session.yaml", as_casey)

    session.edit(expiresAt=f"{datetime.now(UTC):%FT%TZ}")

    session.reaches("Expired", "Expired")
    assert session.children("Pod") == []


def test_the_team_s_desktops_land_on_gpu_nodes_and_the_third_waits_for_the_quota(
    follow, desktops, kube, kubelet, namespace
):
    kubelet.add_node(namespace, labels={"nvidia.com/gpu.present": "true"}, resources={"nvidia.com/gpu": "8"})

    follow("gpu-team.md")

    grace = Session(kube, "grace")
    grace.reaches("Running", "DesktopReady")
    assert grace.pod()["spec"]["nodeName"] == namespace
    assert desktop_container(grace.pod())["resources"]["limits"]["nvidia.com/gpu"] == "1"
    eventually(lambda: kube.get("ResourceQuota", "gpus")["status"]["used"]["requests.nvidia.com/gpu"] == "1")
    desktops.running("second", template="gpu")
    third = desktops.create("third", template="gpu")
    assert "nvidia.com/gpu" in third.reaches("Pending", "QuotaExceeded")["message"]

    grace.suspend()

    third.reaches("Running")
