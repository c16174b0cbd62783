"""Remakes the pictures in docs/. `make pictures` runs this, and no test suite does."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from vdi_testkit.clusters.base import Feature
from vdi_testkit.kube import name_of
from vdi_testkit.kubectl import Kubectl
from vdi_testkit.waiting import eventually

from .scene import WEB

DOCS = Path(__file__).parents[3] / "docs"
ACTIVE_WINDOW = "xprop -id $(xprop -root _NET_ACTIVE_WINDOW | grep -o '0x[0-9a-f]*' | head -1) WM_CLASS"


@pytest.fixture
def scene(scene):
    scene.user, scene.guest = "alice@example.com", "bob@example.com"
    scene.page.set_viewport_size({"width": 1160, "height": 700})
    return scene


def settled(take_picture):
    """Return a picture once the screen has stopped changing."""
    pictures = []

    def last_three():
        pictures.append(take_picture())
        return len(pictures) > 2 and pictures[-1] == pictures[-2] == pictures[-3]

    eventually(last_three, what="the screen to stop changing")
    return pictures[-1]


@pytest.mark.api_only
def test_portal(scene):
    thesis = scene.desktop()
    thesis.edit(schedule={"start": "45 8 * * 1-5"}, sharedWith=[{"user": scene.guest, "access": "View"}])
    scene.offer_notebooks()
    scene.offer("code", displayName="code-server", description="VS Code in the browser.", display=WEB)
    scene.start("analysis", "jupyter").suspend()
    scene.keep_home()
    scene.borrowed_desktop()
    scene.open_portal()
    for text in ("Suspended", "View only", "Start with this home", "Options"):
        scene.shows(text)
    scene.page.screenshot(path=DOCS / "portal.png", full_page=True)


@pytest.mark.needs(Feature.REAL_PODS)
def test_desktop_and_viewer(scene, cluster, full_desktop_image):
    session, page = scene.desktop(image=full_desktop_image), scene.page
    kubectl = Kubectl(cluster, session.kube.namespace)

    def inside(command):
        return kubectl("exec", name_of(session.pod()), "--", "sh", "-c", f"cd; {command}")

    def wait_for_window(program):
        eventually(lambda: inside(ACTIVE_WINDOW), lambda found: f'"{program}"' in found.lower(), what=program)

    def launch(program, flags=""):
        # Without the session's environment, a program would not find its settings.
        command = f'exec env "$@" setsid --fork {program} {flags}'
        inside(f"xargs -0 -a /proc/$(pidof -s xfce4-panel)/environ sh -c '{command}' sh >/dev/null 2>&1")
        wait_for_window(program)

    # The session's name ends in a hash, which would fill the prompt.
    inside(r"""printf '%s\n' "PS1='\[\e]0;\w\a\e[1;32m\]\w\[\e[0m\]\$ '" >>.bashrc""")
    with scene.client.vnc(session) as screen:
        screen.frame()
        launch("thunar")
        launch("xfce4-terminal", "--geometry=52x9+660+90")
        screen.type("echo 'Grüße, 你好, こんにちは, 안녕'; ls\n")
        settled(screen.frame).save(DOCS / "desktop.png", optimize=True)
        screen.type("thunar --quit; exit\n")
        eventually(lambda: not inside("pidof xfce4-terminal || true").strip(), what="the terminal to close")

    scene.open_viewer(session)
    expect(page.locator("#curtain")).to_be_hidden()
    expect(page.locator("#screen canvas")).to_have_attribute("width", "1160")
    launch("xfce4-terminal", "--geometry=72x20+210+130")
    page.keyboard.type("cat /etc/os-release\n")
    page.locator("#handle").click()
    expect(page.locator("#toolbar")).to_be_visible()
    (DOCS / "portal-viewer.png").write_bytes(settled(page.screenshot))
