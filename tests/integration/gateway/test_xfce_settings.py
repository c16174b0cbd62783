"""The full desktop image on a dense screen, and a reset of settings that keep it from staying up."""

from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from vdi_testkit.clients.visitor import api_path
from vdi_testkit.clusters.base import Feature
from vdi_testkit.kube import name_of
from vdi_testkit.waiting import eventually

from .test_xfce_in_browser import ON_THE_BUS, ROOMY, Xfce

pytestmark = pytest.mark.needs(Feature.REAL_PODS)

WIDTH, HEIGHT, BAR = 800, 500, 28
WINDOW = {"width": WIDTH, "height": HEIGHT + BAR}
OWN_DPI = 108
POINTER = """python3 -c 'from ctypes import *
x = CDLL("libX11.so.6"); x.XOpenDisplay.restype = c_void_p
display, out = c_void_p(x.XOpenDisplay(None)), [c_long() for _ in range(7)]
x.XQueryPointer(display, c_long(x.XDefaultRootWindow(display)), *map(byref, out))
print(out[2].value, out[3].value)'"""
# Stops xfwm4 just before the windows are placed at 200%, as loading the enlarged theme does on a busy node.
STALL_XFWM = (
    'until xwininfo -id $0 | grep -q "Width: 1200"; do sleep 0.02; done; '
    "until xfconf-query -c xfwm4 -p /general/theme | grep -q -- -2.0; do :; done; "
    "pkill -STOP xfwm4; sleep 2; pkill -CONT xfwm4"
)


def settings(run):
    names = [
        "xsettings -p /Gdk/WindowScalingFactor",
        "xsettings -p /Xft/DPI",
        "xfce4-panel -p /panels/panel-1/size",
    ]
    return [
        int(value) for value in run("; ".join([ON_THE_BUS, *(f"xfconf-query -c {n}" for n in names)])).split()
    ]


def assert_scale(xfce, ratio, expected):
    """`expected` is GTK's scaling factor, the DPI and the panel's size."""
    canvas = xfce.page.locator("#screen canvas")
    expect(canvas).to_have_attribute("width", str(int(WIDTH * ratio)))
    expect(canvas).to_have_css("width", f"{WIDTH}px")
    eventually(lambda: settings(xfce.run), expected.__eq__, what=f"the settings for {ratio}")


def check_dense_screens(page, run):
    xfce = Xfce(page, run)
    sharp = page.get_by_role("button", name="Sharp")
    assert_scale(xfce, 1, [1, OWN_DPI, 40])
    expect(sharp).to_be_hidden()
    editor = xfce.launch("mousepad", "Mousepad")
    run(f"wmctrl -i -r {editor} -e 1,200,100,400,300")
    eventually(lambda: xfce.edges(editor)[:2] == (200, 100), what="the editor to move")
    run(f"{ON_THE_BUS}; setsid --fork sh -c '{STALL_XFWM}' {editor} >/dev/null 2>&1")

    for ratio, expected in ((1.5, [1, OWN_DPI * 1.5, 60]), (2, [2, OWN_DPI, 40])):
        # Chromium tells a page of an emulated ratio only together with a new size.
        for height in (HEIGHT + BAR + 1, HEIGHT + BAR):
            monitor = {"width": WIDTH, "height": height, "deviceScaleFactor": ratio, "mobile": False}
            xfce.devtools.send("Emulation.setDeviceMetricsOverride", monitor)
            page.evaluate("() => new Promise(requestAnimationFrame)")
        assert_scale(xfce, ratio, expected)
        wanted = pytest.approx([edge * ratio for edge in (200, 100, 602, 425)], abs=6)
        eventually(lambda: list(xfce.edges(editor)), wanted.__eq__, what="the editor to keep its place")

    page.mouse.move(700, BAR + 300, steps=2)
    eventually(lambda: run(POINTER).split(), ["1400", "600"].__eq__, what="the pointer")
    page.wait_for_function("() => document.querySelector('#screen canvas').style.cursor.includes(' 2x)')")

    sharp.click()
    assert_scale(xfce, 1, [1, OWN_DPI, 40])
    page.reload()
    expect(sharp).to_have_attribute("aria-pressed", "false")
    sharp.click()
    assert_scale(xfce, 2, [2, OWN_DPI, 40])


def test_a_scale_lasts_no_longer_than_its_viewer_and_a_reset_mends_a_desktop(
    pages, gateway, desktops, allow, kubectl, full_desktop_image
):
    template = desktops.template(image=full_desktop_image, resources=ROOMY, agent={"enabled": True})
    session = desktops.running(template=template)
    user, pod = session.read()["spec"]["user"], session.pod()
    allow(user)

    def run(command):
        return kubectl("exec", name_of(pod), "--", "sh", "-c", command)

    run(f"{ON_THE_BUS}; xfconf-query -c xsettings -p /Xft/DPI -s {OWN_DPI}; echo mine >~/Documents/thesis")
    page = pages.signed_in(user, viewport=WINDOW)
    page.goto(urlsplit(session.status()["url"]).path)
    check_dense_screens(page, run)

    saved = "cat ~/.config/xfce4/xfconf/*/xsettings.xml"
    eventually(
        lambda: '"WindowScalingFactor" type="int" value="2"' in run(saved), what="the scale in the home"
    )
    # Without the record nothing undoes the scale, as in a desktop that is killed. That is left to the next start.
    run("pkill -STOP -f 'vdi-agent ap[i]'; pkill -KILL -f 'vdi_agent.xfce_scal[e]'")
    run("rm /tmp/runtime-*/scale")
    page.close()
    session.restart()
    pod = session.runs_anew(pod)
    assert settings(run) == [1, OWN_DPI, 40]

    entry = r"[Desktop Entry]\nType=Application\nName=Crash\nExec=pkill -KILL xfce4-session\n"
    run(f"mkdir -p ~/.config/autostart; printf '{entry}' >~/.config/autostart/crash.desktop")
    run("setsid --fork sh -c 'sleep 1; pkill -KILL Xtigervnc' >/dev/null 2>&1")
    eventually(lambda: session.pod()["status"]["containerStatuses"][0]["restartCount"], what="a crash")
    # Between two crashes the Pod may be ready while its agent does not answer, and a reset is refused then.
    owner = gateway.sign_in(user)
    eventually(lambda: owner.post(api_path(session, "reset-settings")).status, lambda status: status == 200)
    pod = session.runs_anew(pod)
    assert settings(run) == [1, 96, 40]
    assert run("cd; cat Documents/thesis; ls Old*/config/autostart").split() == ["mine", "crash.desktop"]
