"""Files through the viewer of the full desktop image, and what a template without a clipboard keeps out."""

import hashlib
import random
from urllib.parse import urlsplit

import pytest
import websocket
from playwright.sync_api import expect

from vdi_testkit.clients.file_panel import FilePanel
from vdi_testkit.clients.visitor import api_path
from vdi_testkit.clusters.base import Feature
from vdi_testkit.kube import name_of
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.needs(Feature.REAL_PODS)

ROOMY = {"default": {"cpu": 2, "memory": "2Gi"}, "cpuRequestRatio": 0.05}


@pytest.fixture
def open_desktop(pages, desktops, kubectl, full_desktop_image):
    """Returns the session, its viewer's files, and a function that runs a command in its container."""

    def open_desktop(**template):
        made = desktops.template(
            image=full_desktop_image, resources=ROOMY, agent={"enabled": True}, **template
        )
        session = desktops.running(template=made)
        page, pod = pages.signed_in(session.read()["spec"]["user"]), name_of(session.pod())
        page.goto(urlsplit(session.status()["url"]).path)
        expect(page.locator("#curtain")).to_be_hidden()
        return session, FilePanel(page), lambda command: kubectl("exec", pod, "--", "sh", "-c", command)

    return open_desktop


def checksum(path):
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def test_a_file_of_200_mb_goes_in_and_comes_out_with_the_same_checksum(open_desktop, tmp_path):
    _, files, run = open_desktop()
    original, noise = tmp_path / "survey.bin", random.Random(0)
    with original.open("wb") as file:
        file.writelines(noise.randbytes(10**6) for _ in range(200))
    files.wait_until_offered()

    files.drop(original)
    files.says("Uploaded “survey.bin” to the folder “Desktop”.")
    assert run('sha256sum "$(xdg-user-dir DESKTOP)/survey.bin"').split()[0] == checksum(original)

    files.open("Desktop")
    assert checksum(files.download("Download survey.bin").path()) == checksum(original)
    original.unlink()


def test_without_a_clipboard_no_file_tunnel_or_microphone_passes(open_desktop, gateway, tmp_path):
    session, files, run = open_desktop(clipboard="None")
    run("echo secret > ~/inside")
    (outside := tmp_path / "outside").touch()

    eventually(lambda: files.drag(outside) or "does not allow" in files.hint.inner_text(), what="the reason")
    files.drop(outside)
    files.says("Nothing was uploaded.")
    expect(files.page.get_by_role("button", name="Keyboard")).to_be_visible()
    for button in ("#show-files", "#microphone"):
        expect(files.page.locator(button)).to_be_hidden()

    owner = gateway.sign_in(session.read()["spec"]["user"])
    # The agent runs and plays sound, so what follows is refused by the template and not for want of an agent.
    assert set(owner.get(api_path(session, "features")).json()["features"]) - {"scale"} == {"sound"}
    for method, route in [
        ("GET", "files/inside"),
        ("HEAD", "files/inside"),
        ("GET", "files/?format=zip"),
        ("GET", "files/Desktop"),
        ("PUT", "files/outside"),
        ("PUT", "files/inside?replace=true"),
        ("PUT", "files/outside?dryRun=true"),
    ]:
        answer = owner.request(method, api_path(session, route), body=b"x" if method == "PUT" else None)
        assert answer.status == 403, (method, route)
        assert method == "HEAD" or "template does not allow" in answer.json()["error"]["message"]
    for route in ("ssh", "ports/8080", "microphone"):
        with pytest.raises(websocket.WebSocketBadStatusException, match="template does not allow") as refusal:
            owner.websocket(api_path(session, route))
        assert refusal.value.status_code == 403
    assert run("cat ~/inside; find ~ -name outside").strip() == "secret"
