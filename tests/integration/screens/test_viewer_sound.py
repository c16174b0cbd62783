"""The viewer's sound and microphone in a browser. The agent is real, and PulseAudio and the display are not."""

import contextlib

import pytest
from playwright.sync_api import expect

from vdi_testkit.clients.browser import Pages, chromium
from vdi_testkit.clients.sound import Speakers, write_tone
from vdi_testkit.fakes.sound_server import SoundServer
from vdi_testkit.fakes.vnc_server import VncServer
from vdi_testkit.vdi.agent import local_agent
from vdi_testkit.waiting import eventually

pytestmark = [pytest.mark.api_only, pytest.mark.slow]

ALICE = "alice@example.com"
WITH_MICROPHONE = {"audio": {"microphone": True}}
WATCH_DEVICES = """{
  const get = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
  window.tracks = [];
  navigator.mediaDevices.getUserMedia = (wanted) => get(wanted).then((it) => (tracks.push(...it.getTracks()), it));
}"""
HELD_DEVICES = "tracks.filter((track) => track.readyState === 'live').length"


@pytest.fixture(scope="module")
def browser(provider, tmp_path_factory):
    voice = write_tone(tmp_path_factory.mktemp("sound") / "voice.wav", 660)
    flags = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={voice}"]
    flags += ["--autoplay-policy=document-user-activation-required", "--disable-gpu"]
    with chromium([*provider.chromium_flags, *flags]) as browser:
        yield browser


@pytest.fixture
def pages(browser, gateway):
    with contextlib.closing(Pages(browser, gateway.url)) as pages:
        yield pages
    assert not pages.faults


@pytest.fixture
def sound(tmp_path):
    return SoundServer(tmp_path)


def viewer_path(session):
    return f"/desktops/{session.kube.namespace}/{session.name}"


def open_streams(gateway, channel):
    events = [entry["audit"] for entry in gateway.audit() if entry.get("channel") == channel]
    return events.count("connect") - events.count("disconnect")


def test_sound_starts_with_a_key_outlives_the_agent_and_stays_muted(gateway, pages, with_agent, sound):
    session, agent = with_agent(environment=sound.environment)
    page = pages.signed_in(ALICE).context.new_page()  # No click has reached this one.
    speakers, button = Speakers(page), page.locator("#sound")
    # To the browser, anything that Playwright evaluates is a gesture. So the page reports its first state itself.
    page.add_init_script("""new MutationObserver(([{ target }]) => console.log(target.dataset.state))
        .observe(document, { subtree: true, attributeFilter: ["data-state"] })""")
    with VncServer.of(session), sound.playing(440):
        with page.expect_console_message(lambda message: message.text == "blocked"):
            page.goto(viewer_path(session))
        assert open_streams(gateway, "audio") == 0
        page.keyboard.press("a")
        eventually(speakers.pitch, lambda hertz: hertz == 440, what="the tone")
        expect(page.locator("#microphone")).to_be_hidden()

        agent.process.kill()
        expect(button).to_have_attribute("data-state", "connecting")
        eventually(lambda: speakers.pitch() is None, what="silence")
        with local_agent(agent.address, agent.token, agent.home, sound.environment):
            eventually(speakers.pitch, lambda hertz: hertz == 440, what="the tone from the new agent")
            page.get_by_role("button", name="Toolbar").click()
            page.get_by_role("button", name="Mute").click()
            eventually(lambda: open_streams(gateway, "audio") == 0, what="the stream to close")
            page.reload()
            page.get_by_role("button", name="Unmute").click()
            eventually(speakers.pitch, lambda hertz: hertz == 440, what="the tone after unmuting")

            page.add_init_script("delete window.AudioDecoder")
            with page.expect_response("**/features"):
                page.reload()
            expect(page.locator("#full-screen")).to_be_visible()
            expect(button).to_be_hidden()


def test_the_microphone_is_held_only_while_the_viewer_shows_it(gateway, pages, with_agent, sound):
    session, _ = with_agent(template=WITH_MICROPHONE, environment=sound.environment)
    page = pages.signed_in(ALICE, permissions=[])
    page.add_init_script(WATCH_DEVICES)
    button, badge = page.locator("#microphone"), page.get_by_role("button", name="Microphone on")
    with VncServer.of(session):
        page.goto(viewer_path(session))
        button.click()
        expect(page.locator("#notices")).to_contain_text("does not let this page use the microphone")
        expect(button).to_have_attribute("aria-pressed", "false")

        page.context.grant_permissions(["microphone"])
        button.click()
        eventually(sound.recorded_pitch, lambda hertz: hertz == 660, what="the voice")
        page.get_by_role("button", name="Toolbar").click()
        expect(button).to_be_hidden()
        expect(badge).to_be_visible()
    expect(page.locator("#curtain")).to_be_visible()
    assert page.evaluate(HELD_DEVICES) == 0

    with VncServer.of(session):
        badge.click()  # It is on again after the reconnection.
        assert page.evaluate(HELD_DEVICES) == 0
        eventually(lambda: open_streams(gateway, "microphone") == 0, what="the stream to close")

        page.get_by_role("button", name="Toolbar").click()
        button.click()
        expect(badge).to_be_visible()
        page.reload()
        expect(button).to_have_attribute("aria-pressed", "false")

        button.click()
        expect(badge).to_be_visible()
        page.evaluate("fetch('/api/v1/sign-out', { method: 'POST' })")
        expect(page.get_by_text("You have signed out")).to_be_visible()
        assert page.evaluate(HELD_DEVICES) == 0


def test_the_jitter_buffer_plays_without_gaps_and_keeps_no_delay(pages):
    """Two minutes of each link are simulated. A gap is a block of output that is left silent."""
    simulate = """async ({ drift = 0, jitter = 0, stall = 0 }) => {
      const { JitterBuffer } = await import("/static/jitter-buffer.js");
      const buffer = new JitterBuffer(), packet = new Float32Array(960).fill(0.5), output = new Float32Array(128);
      let sent = 0, due = 0, gaps = 0, mostHeld = 0;
      for (let now = 0; now < 120_000; now += 128 / 48) {
        for (; due <= now && !(now > 5000 && now < 5000 + stall); sent++) {
          buffer.push([packet]);
          due = sent * 20 * (1 + drift) + ((sent * 7919) % 101) / 100 * jitter;
        }
        buffer.pull([output.fill(0)]);
        if (now < 12_000) continue;
        gaps += !output[0];
        mostHeld = Math.max(mostHeld, buffer.held / 48);
      }
      return [gaps, mostHeld];
    }"""
    page = pages.anonymous()
    page.goto("/static/viewer.css")
    links = [
        ({}, 100),
        ({"drift": 0.002}, 100),
        ({"drift": -0.002}, 110),
        ({"jitter": 120}, 240),
        ({"stall": 3000}, 150),
    ]
    for link, most_milliseconds in links:
        gaps, held = page.evaluate(simulate, link)
        assert (gaps, held <= most_milliseconds) == (0, True), (link, held)
