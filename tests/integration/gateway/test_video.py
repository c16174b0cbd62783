"""Motion on the full desktop image, as Chromium shows it through the gateway."""

import base64
import gzip
import io
import shlex
from urllib.parse import urlsplit

import pytest
from PIL import Image, ImageChops
from playwright.sync_api import expect

from vdi_testkit.clusters.base import Feature
from vdi_testkit.kube import name_of
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.needs(Feature.REAL_PODS)

ROOMY = {"default": {"cpu": 2, "memory": "2Gi"}, "cpuRequestRatio": 0.05}
# A wrong matrix shifts the first two colours, and a wrong range or transfer function the greys.
COLOURS = [(220, 40, 40), (40, 200, 60), (32, 32, 32), (128, 128, 128), (224, 224, 224)]
# Fills the terminal with a bar of each colour, and with text that changes while the file ~/move exists.
ANIMATION = f"""
import os, random, time
bars = "".join("\\033[48;2;%d;%d;%dm      " % colour for colour in {COLOURS}) + "\\033[0m"
while True:
    if os.path.exists(os.path.expanduser("~/move")):
        columns, rows = os.get_terminal_size()
        lines = (bars + random.randbytes(columns // 2 - 16).hex() for _ in range(rows))
        print("\\033[?25l\\033[H" + "\\n".join(lines), end="", flush=True)
    time.sleep(0.04)
"""
# The pointer stays here. TigerVNC may draw it, and the X server's own picture has none.
POINTER = (500, 300)
COUNT_FRAMES = """
window.decoded = 0;
window.VideoDecoder = class extends VideoDecoder {
  constructor({ output, error }) {
    super({ error, output: (frame) => { window.decoded++; if (!window.losesFrames) output(frame); } });
  }
};
"""
# Prints the X server's own picture as a PPM file.
SCREENSHOT = """
import av, base64, sys, zlib
frame = next(av.open(":1", format="x11grab", options={"draw_mouse": "0"}).decode()).reformat(format="rgb24")
plane, header = frame.planes[0], b"P6 %d %d 255 " % (frame.width, frame.height)
rows = (memoryview(plane)[row * plane.line_size :][: 3 * frame.width] for row in range(frame.height))
print(base64.b64encode(zlib.compress(header + b"".join(rows), 1, wbits=31)).decode())
"""


class Viewer:
    def __init__(self, page, session):
        self.page = page
        page.add_init_script(COUNT_FRAMES)
        page.goto(urlsplit(session.status()["url"]).path)
        expect(page.locator("#curtain")).to_be_hidden()

    def gets_video(self):
        before = self.page.evaluate("decoded")
        eventually(lambda: self.page.evaluate("decoded"), lambda now: now >= before + 10, what="H.264 frames")

    def picture(self):
        url = self.page.locator("#screen canvas").evaluate("canvas => canvas.toDataURL()")
        return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("RGB")

    def resize(self, width, height):
        bar = round(self.page.locator("#screen").bounding_box()["y"])
        self.page.set_viewport_size({"width": width, "height": height + bar})
        expect(self.page.locator("#screen canvas")).to_have_attribute("width", str(width))


@pytest.fixture
def desktop(desktops, kubectl, full_desktop_image):
    """A session that Bob may watch, and a function that runs a command in it."""
    template = desktops.template(image=full_desktop_image, resources=ROOMY, agent={"enabled": True})
    session = desktops.running(template=template, sharedWith=[{"user": "bob@example.com", "access": "View"}])
    pod = name_of(session.pod())
    return session, lambda command: kubectl("exec", pod, "--", "sh", "-c", command)


def test_motion_is_video_and_rest_is_exact_through_resizes_stalls_and_crashes(pages, desktop):
    session, run = desktop

    def rests_exactly(*viewers):
        run("rm ~/move")

        def differences():
            packed = run(f"/opt/vdi-agent/bin/python -c {shlex.quote(SCREENSHOT)}")
            truth = Image.open(io.BytesIO(gzip.decompress(base64.b64decode(packed))))
            found = [ImageChops.difference(viewer.picture(), truth).convert("L") for viewer in viewers]
            for image in found:
                assert image.size == truth.size
                image.paste(0, (*(at - 32 for at in POINTER), *(at + 32 for at in POINTER)))
            return max(image.getextrema()[1] for image in found)

        # What has not moved may come from TigerVNC's best JPEG. Video is off by ten times as much.
        eventually(differences, lambda largest: largest <= 2, what="the exact picture")
        run("touch ~/move")

    owner = Viewer(pages.signed_in(session.read()["spec"]["user"]), session)
    owner.resize(1000, 600)
    corner = owner.page.locator("#screen canvas").bounding_box()
    owner.page.mouse.move(corner["x"] + POINTER[0], corner["y"] + POINTER[1])
    terminal = "xfce4-terminal --disable-server --fullscreen --hide-menubar --hide-scrollbar"
    run(f"touch ~/move; setsid --fork {terminal} -x python3 -c {shlex.quote(ANIMATION)} >/dev/null 2>&1")
    owner.gets_video()
    program = run("pgrep -x xfce4-terminal")
    row = list(owner.picture().crop((0, 100, 400, 101)).getcolors(400))
    for colour in COLOURS:
        near = [
            count for count, seen in row if max(abs(a - b) for a, b in zip(seen, colour, strict=True)) <= 8
        ]
        assert sum(near) > 20, (colour, sorted(row, reverse=True)[:10])
    rests_exactly(owner)

    owner.gets_video()
    owner.resize(1133, 677)
    owner.gets_video()
    rests_exactly(owner)

    guest = Viewer(pages.signed_in("bob@example.com"), session)
    guest.gets_video()
    debugger = guest.page.context.new_cdp_session(guest.page)
    debugger.send("Debugger.enable")
    debugger.send("Debugger.pause")
    for _ in range(3):
        owner.gets_video()
    debugger.send("Debugger.resume")
    guest.gets_video()
    rests_exactly(owner, guest)
    with guest.page.expect_websocket(lambda socket: "/vnc" in socket.url):
        guest.page.evaluate("window.losesFrames = true")
    expect(guest.page.locator("#curtain")).to_be_hidden()
    decoded = guest.page.evaluate("decoded")
    for _ in range(3):
        shown = guest.picture()
        eventually(guest.picture, lambda now, shown=shown: now != shown, what="motion as plain VNC")
        owner.gets_video()
    assert guest.page.evaluate("decoded") == decoded
    guest.page.close()

    owner.gets_video()
    run("pkill -KILL -f 'vdi_agent[.]display[.]encoder'")
    rests_exactly(owner)
    owner.gets_video()

    # More kills in a row than the supervisor would take for an agent that cannot run.
    for _ in range(4):
        eventually(
            lambda: run("pkill -KILL -c -f 'bin/vdi-agent [d]isplay' || true"), lambda count: int(count)
        )
    run("pkill -KILL -f 'bin/vdi-agent [a]pi'")
    owner.gets_video()

    # An agent that is aborted each time as it starts is one that cannot run.
    abort = "pkill -ABRT -f 'bin/vdi-agent [d]isplay'; pgrep -cx socat || true"
    with owner.page.expect_websocket(lambda socket: "/vnc" in socket.url):
        eventually(lambda: run(abort), lambda count: int(count), what="socat to take the agent's place")
    rests_exactly(owner)
    assert run("pgrep -x xfce4-terminal") == program
