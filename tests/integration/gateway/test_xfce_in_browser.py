"""Input methods and windows on the full desktop image, as a person meets them in a browser."""

import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from vdi_testkit.clusters.base import Feature
from vdi_testkit.kube import name_of
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.needs(Feature.REAL_PODS)

ROOMY = {"default": {"cpu": 2, "memory": "2Gi"}, "cpuRequestRatio": 0.05}
PANEL_HEIGHT = 40
RUSSIAN = "Съешь же ещё этих мягких французских булок, да выпей чаю."
MIXED = "ЁёЖж ΣσςΩω ÄäßÿŸ İıĞğ Ққ こんにちは、カタカナ。한글 😀👍🏽❤️"
# X11 has 248 keycodes.
CHINESE = "".join(chr(0x4E00 + 7 * number) for number in range(300))
ON_THE_BUS = (
    "export $(grep -z ^DBUS_SESSION_BUS_ADDRESS= /proc/$(pgrep -x xfce4-panel)/environ | tr -d '\\0')"
)


class Xfce:
    """A desktop that is open in a page, and a shell in its container to see what the page did."""

    def __init__(self, page, run):
        self.page, self.run = page, run
        self.devtools = page.context.new_cdp_session(page)

    def launch(self, command, title):
        self.run(f"{ON_THE_BUS}; setsid --fork {command} >/dev/null 2>&1")
        return self.focused(title)

    def focused(self, title):
        """Wait until a window with this title has the keyboard, and return its id."""
        active = "id=$(xprop -root _NET_ACTIVE_WINDOW | grep -o '0x[0-9a-f]*' | head -1)"
        probe = f"{active}; echo $id; xprop -id $id _NET_WM_NAME 2>&1 || true"
        return eventually(lambda: self.run(probe), lambda found: title in found, what=title).split()[0]

    def compose(self, text):
        self.devtools.send("Input.imeSetComposition", {"text": text, "selectionStart": 0, "selectionEnd": 0})

    def press_for_input_method(self, key, code):
        """An input method's keys reach the page too, with the key code 229."""
        for kind in ("rawKeyDown", "keyUp"):
            event = {"type": kind, "key": key, "code": code, "windowsVirtualKeyCode": 229}
            self.devtools.send("Input.dispatchKeyEvent", event)

    def resize(self, width, height):
        """Give the page the size at which the desktop's screen has this one."""
        bar = round(self.page.locator("#screen").bounding_box()["y"])
        self.page.set_viewport_size({"width": width, "height": height + bar})
        eventually(lambda: f" {width}x{height} pixels" in self.run("xdpyinfo"), what="the new screen size")

    def edges(self, window):
        """The left, top, right and bottom of a window with its frame."""
        report = self.run(f"xwininfo -id {window}; xprop -id {window} _NET_FRAME_EXTENTS")
        x, y, width, height = map(
            int, re.findall(r"(?:Absolute upper-left .|Width|Height): +(-?\d+)", report)
        )
        frame = re.search(r"= (\d+), (\d+), (\d+), (\d+)", report)
        left, right, top, bottom = map(int, frame.groups()) if frame else (0, 0, 0, 0)
        return x - left, y - top, x + width + right, y + height + bottom

    def assert_fits(self, window):
        screen = self.page.locator("#screen").bounding_box()
        width, height = screen["width"], screen["height"] - PANEL_HEIGHT
        eventually(
            lambda: self.edges(window),
            lambda edges: min(edges) >= 0 and edges[2] <= width and edges[3] <= height,
            what=f"the window to lie within {width}x{height}",
        )

    def assert_saves(self, text):
        self.page.keyboard.press("Control+s")
        eventually(lambda: self.run("cat ~/note"), lambda saved: saved == text, what="the typed text")


@pytest.fixture
def open_xfce(pages, desktops, kubectl, full_desktop_image):
    def open_xfce(**options):
        template = desktops.template(image=full_desktop_image, resources=ROOMY, clipboard="None")
        session = desktops.running(template=template)
        page = pages.signed_in(session.read()["spec"]["user"], **options)
        page.goto(urlsplit(session.status()["url"]).path)
        expect(page.locator("#curtain")).to_be_hidden()
        expect(page.locator("#screen canvas")).to_be_visible()
        pod = name_of(session.pod())
        return Xfce(page, lambda command: kubectl("exec", pod, "--", "sh", "-c", command))

    return open_xfce


def test_an_input_methods_text_arrives_exactly_and_before_later_keys(open_xfce):
    xfce = open_xfce()
    keyboard = xfce.page.keyboard
    xfce.run("touch ~/note")
    xfce.launch("mousepad ~/note", "Mousepad")

    keyboard.insert_text(RUSSIAN)
    keyboard.type("1\n")
    xfce.assert_saves(typed := f"{RUSSIAN}1\n")

    xfce.press_for_input_method("n", "KeyN")
    xfce.compose("ni")
    expect(xfce.page.locator("#typing")).to_have_css("opacity", "1")
    xfce.press_for_input_method("Enter", "Enter")
    keyboard.insert_text(CHINESE)
    xfce.press_for_input_method("Dead", "Equal")
    xfce.compose("^")
    xfce.press_for_input_method("ê", "KeyE")
    keyboard.insert_text("ê")
    keyboard.type("2\n")
    xfce.assert_saves(typed := f"{typed}{CHINESE}ê2\n")

    if not xfce.page.get_by_role("button", name="Keyboard").is_visible():
        xfce.page.get_by_role("button", name="Toolbar").click()
    xfce.page.get_by_role("button", name="Keyboard").click()
    xfce.compose("sesh")
    keyboard.insert_text(RUSSIAN.upper() + MIXED)
    keyboard.type("3")
    xfce.assert_saves(f"{typed}{RUSSIAN.upper()}{MIXED}3")


def test_a_program_that_is_busy_during_a_commit_still_gets_the_right_letters(open_xfce):
    xfce = open_xfce()
    xfce.run("touch ~/note")
    xfce.launch("mousepad ~/note", "Mousepad")

    xfce.run("pkill -STOP -x mousepad")
    xfce.page.keyboard.insert_text(RUSSIAN + CHINESE[:40])
    xfce.page.keyboard.press("Control+Alt+t")
    xfce.focused("Terminal")
    xfce.run("pkill -CONT -x mousepad")
    xfce.page.keyboard.type("exit\n")

    xfce.focused("Mousepad")
    xfce.assert_saves(RUSSIAN + CHINESE[:40])


def test_dialogs_fit_the_screen_and_windows_stay_on_it_when_it_shrinks(open_xfce):
    xfce = open_xfce()
    xfce.resize(1280, 800)
    editor = xfce.launch("mousepad", "Mousepad")
    xfce.page.keyboard.press("Control+s")
    dialog = xfce.focused("Save As")
    xfce.assert_fits(dialog)

    xfce.resize(800, 500)
    xfce.assert_fits(dialog)
    xfce.assert_fits(editor)

    # GTK keeps the dialog's size in the home, so the next one opens too large for the small screen.
    xfce.resize(1920, 1200)
    xfce.run(f"wmctrl -i -r {dialog} -e 0,300,200,1500,900")
    eventually(lambda: xfce.edges(dialog)[2] >= 1800, what="a large dialog")
    xfce.page.keyboard.press("Escape")
    xfce.focused("Mousepad")
    xfce.resize(1024, 600)
    xfce.page.keyboard.press("Control+o")
    xfce.assert_fits(xfce.focused("Open File"))
    xfce.page.keyboard.press("Escape")

    xfce.assert_fits(xfce.launch("firefox-esr about:blank", "Firefox"))
    xfce.page.keyboard.press("Control+o")
    xfce.assert_fits(xfce.focused("Open File"))

    # xfwm4 overlooks a panel that is still off the screen, whether or not its width changes too.
    xfce.run(f"wmctrl -i -r {editor} -b add,maximized_vert,maximized_horz")
    eventually(lambda: xfce.edges(editor)[2] == 1024, what="a maximised window")
    for size in ((1024, 550), (800, 500)):
        xfce.run("pkill -STOP -x xfce4-panel")
        xfce.resize(*size)
        xfce.run("pkill -CONT -x xfce4-panel")
        xfce.assert_fits(editor)


def test_a_tablet_gets_its_keyboard_only_on_request_and_a_released_key_looks_released(open_xfce):
    page = open_xfce(has_touch=True, is_mobile=True).page
    field = page.locator("#typing")
    expect(field).to_be_focused()
    expect(field).to_have_attribute("inputmode", "none")

    page.get_by_role("button", name="Keyboard").tap()
    expect(field).to_be_focused()
    expect(field).to_have_attribute("inputmode", "text")

    control = page.get_by_role("button", name="Ctrl")
    released = control.evaluate("key => getComputedStyle(key).backgroundColor")
    control.tap()
    expect(control).not_to_have_css("background-color", released)
    control.tap()
    expect(control).to_have_css("background-color", released)
