"""The manifests of docs/how-to, applied with kubectl, do what their pages promise."""

import re
import shlex
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from vdi_testkit.clients import rfb
from vdi_testkit.clients.visitor import api_path
from vdi_testkit.fakes.vnc_server import VncServer
from vdi_testkit.kube import name_of
from vdi_testkit.kubectl import KubectlError
from vdi_testkit.vdi.install import CHECKOUT, VDI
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
        applied.append(
            re.sub(r"(?m)^( +image:) registry.example.com/.+$", rf"\1 {desktops.image}", manifests)
        )
        kubectl("apply", "--filename=-", stdin=applied[-1])

    yield apply
    for manifests in applied:
        kubectl("delete", "--ignore-not-found", "--wait=false", "--filename=-", stdin=manifests)


@pytest.fixture
def as_lecturer(cluster, namespace, tmp_path):
    """Runs the classroom guide's `kubectl vdi` command with this verb, as a member of its lecturers' group."""
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    for entry in config["users"]:
        entry["user"] |= {"as": "lecturer@uni.example", "as-groups": ["physics-lecturers"]}
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    text = (CHECKOUT / "docs/how-to/classroom.md").read_text().replace("\\\n", "")

    def run(verb, *more):
        words = shlex.split(re.search(rf"(?m)^kubectl vdi -n physics ({verb} .*)$", text)[1])
        command = [VDI, "--kubeconfig=kubeconfig", "-n", namespace, *words, *more]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=180)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.mark.slow
def test_a_class_of_60_goes_from_its_list_to_scheduled_desktops_in_one_command(
    follow, as_lecturer, kube, kubectl, gateway, tmp_path
):
    follow("classroom.md")
    sample = re.search(r"```csv\n(.*?)```", (CHECKOUT / "docs/how-to/classroom.md").read_text(), re.DOTALL)[1]
    others = "".join(f"Student {number};s{number}@uni.example;Physics\n" for number in range(58))
    (tmp_path / "class.csv").write_text(sample + others)
    rights = ["auth", "can-i", "--list", "--as=lecturer@uni.example", "--as-group=physics-lecturers"]
    eventually(lambda: "manage" in kubectl(*rights), what="the RoleBinding to apply")

    def all_sessions(holds):
        return eventually(
            lambda: kube.list("VDISession", "vdi-operator.dev/roster=lab"),
            lambda sessions: len(sessions) == 60 and all(holds(each) for each in sessions),
            timeout=180,
        )

    def waits_for_its_schedule(session):
        # The guide's 08:45 may come during the test.
        started = session["status"].get("lastScheduleTime", "") >= session["metadata"]["creationTimestamp"]
        return started or (
            session["status"].get("reason") == "Stopped" and "podName" not in session["status"]
        )

    assert "60 created." in as_lecturer("roster")

    sessions = {each["spec"]["user"]: each for each in all_sessions(waits_for_its_schedule)}
    assert all(
        each["spec"]["schedule"] == {"start": "45 8 * * 1,4", "keepFor": "2h"} for each in sessions.values()
    )
    assert "60 unchanged." in as_lecturer("roster", "--prune")

    # No test can wait for 08:45.
    assert "60 changed." in as_lecturer("roster", "--schedule=* * * * *", "--yes")

    all_sessions(lambda session: session["status"].get("phase") == "Running")
    sean = Session(kube, name_of(sessions["sean.o'brien@uni.example"]))
    desktop, home = desktop_container(sean.pod()), sean.claim()
    assert {"name": "TZ", "value": "Europe/Berlin"} in desktop["env"]
    assert {"name": "course", "mountPath": "/course", "readOnly": True} in desktop["volumeMounts"]
    (pre_pull,) = eventually(lambda: kube.list("DaemonSet"), what="the DaemonSet that pulls the image")
    assert pre_pull["spec"]["template"]["spec"]["containers"][0]["image"] == desktop["image"]
    tutor = gateway.sign_in("tutor@uni.example", ["physics-tutors"])
    assert eventually(lambda: tutor.get(api_path(sean)).json()["access"]) == "View"
    student = gateway.sign_in("sean.o'brien@uni.example", ["physics-students"])
    assert [item["title"] for item in student.get("/api/v1/sessions").json()["items"]] == ["lab-sean-obrien"]

    as_lecturer("delete", "--yes")

    eventually(lambda: not kube.list("VDISession"), what="the sessions to go")
    assert "ownerReferences" not in kube.get("PersistentVolumeClaim", name_of(home))["metadata"]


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
