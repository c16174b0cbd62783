"""Sound and the microphone between a browser and the full desktop image."""

import shlex
from base64 import b64decode
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from vdi_testkit.clients.browser import chromium
from vdi_testkit.clients.sound import Speakers, pitch, write_tone
from vdi_testkit.clusters.base import Feature
from vdi_testkit.kube import name_of
from vdi_testkit.waiting import consistently, eventually

pytestmark = pytest.mark.needs(Feature.REAL_PODS)

ROOMY = {"default": {"cpu": 2, "memory": "2Gi"}, "cpuRequestRatio": 0.05}
IN_THE_SESSION = (
    "export $(grep -zE '^(DBUS_SESSION|XDG_RUNTIME)' /proc/$(pgrep -x xfce4-panel)/environ | tr '\\0' ' ')"
)
# A click starts a tone of 440 Hz, and the next one makes it silent while the stream stays open.
TONE_PAGE = """<script>
const plays = MediaSource.isTypeSupported('video/mp4; codecs="avc1.64001f, mp4a.40.2"');
document.title = plays ? "Ready" : "No H.264 or AAC";
onclick = () => {
  const context = new AudioContext(), tone = new OscillatorNode(context), gain = new GainNode(context, { gain: 0.5 });
  tone.connect(gain).connect(context.destination);
  tone.start();
  onclick = () => (gain.gain.value = 0.5 - gain.gain.value);
};
</script>"""
RECORD = "parec --raw --format=s16le --rate=48000 --channels=1 --latency-msec=50 | head -c 48000 | base64"


@pytest.fixture(scope="module")
def browser(provider, tmp_path_factory):
    voice = write_tone(tmp_path_factory.mktemp("sound") / "voice.wav", 660)
    flags = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={voice}"]
    with chromium([*provider.chromium_flags, *flags]) as browser:
        yield browser


def test_firefox_is_heard_silence_sends_nothing_and_the_microphone_arrives(
    pages, desktops, kubectl, full_desktop_image
):
    template = desktops.template(
        image=full_desktop_image, resources=ROOMY, agent={"enabled": True}, audio={"microphone": True}
    )
    session = desktops.running(template=template)
    pod = name_of(session.pod())

    def run(command):
        return kubectl("exec", pod, "--", "sh", "-c", f"{IN_THE_SESSION}; {command}")

    page = pages.signed_in(session.read()["spec"]["user"], permissions=["microphone"])
    speakers, packets = Speakers(page), []
    page.on(
        "websocket",
        lambda socket: (
            socket.url.endswith("/audio") and socket.on("framereceived", lambda it: packets.append(it))
        ),
    )
    page.goto(urlsplit(session.status()["url"]).path)
    expect(page.locator("#sound")).to_be_visible()
    assert run("pgrep -x pulseaudio || true").strip() == "", "PulseAudio runs before anything needs it"

    run(
        f"echo {shlex.quote(TONE_PAGE)} >~/tone.html; setsid --fork firefox-esr --kiosk ~/tone.html >/dev/null 2>&1"
    )
    eventually(lambda: run("wmctrl -l"), lambda windows: "Ready" in windows, what="Firefox to show the page")
    page.locator("#screen canvas").click()
    eventually(speakers.pitch, lambda hertz: hertz == 440, what="Firefox's tone")
    assert packets

    page.locator("#screen canvas").click()
    # The viewer rests its audio output a few seconds after the last packet.
    eventually(lambda: page.evaluate("speakers.context.state") == "suspended", what="the output to rest")
    packets.clear()
    consistently(lambda: speakers.pitch() is None and not packets)

    def recorded_pitch():
        return pitch(b64decode(run(RECORD)))

    assert recorded_pitch() is None
    page.get_by_role("button", name="Toolbar").click()
    page.locator("#microphone").click()
    eventually(recorded_pitch, lambda hertz: hertz == 660, what="the microphone's tone")

    run("kill -KILL $(pgrep -x pulseaudio)")
    eventually(
        recorded_pitch, lambda hertz: hertz == 660, what="the microphone's tone after PulseAudio's crash"
    )
    page.locator("#screen canvas").click()
    eventually(speakers.pitch, lambda hertz: hertz == 440, what="Firefox's tone after PulseAudio's crash")
