"""The viewer's sound and microphone in a browser. The agent is real, and PulseAudio and the display are not."""

import contextlib

import pytest
from playwright.sync_api import expect

from vdi_testkit.clients.browser import Pages, chromium
from vdi_testkit.clients.sound import Speakers, write_tone
from vdi_testkit.clients.visitor import api_path
from vdi_testkit.fakes.sound_server import SoundServer
from vdi_testkit.fakes.vnc_server import VncServer
from vdi_testkit.vdi.agent import local_agent
from vdi_testkit.vdi.sessions import Template
from vdi_testkit.waiting import eventually

pytestmark = [pytest.mark.api_only, pytest.mark.slow]

ALICE = "alice@example.com"
WITH_MICROPHONE = {"audio": {"microphone": True}}
WATCH_DEVICES = """{
  const get = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
  window.tracks = [];
  navigator.mediaDevices.getUserMedia = (wanted) => get(wanted).then((it) => (tracks.push(...it.getTracks()), it));
}"""
WATCH_SOCKETS = """window.WebSocket = new Proxy(WebSocket, {
  construct: (Socket, [url]) => (window[url.split("/").pop()] = new Socket(url)),
})"""
BREAK_CONNECTION = "vnc.dispatchEvent(new CloseEvent('close'))"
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
    page.add_init_script(WATCH_SOCKETS)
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

        page.evaluate(BREAK_CONNECTION)
        page.wait_for_function("() => tracks.length === 2")
        expect(badge).to_be_visible()  # It is on again after the network's failure.
    expect(page.locator("#curtain")).to_be_visible()
    assert page.evaluate(HELD_DEVICES) == 0

    with VncServer.of(session):
        # The desktop itself ended the connection, as it does at a log-out.
        expect(page.locator("#notices")).to_contain_text("Your microphone was turned off")
        assert page.evaluate(HELD_DEVICES) == 0

        page.get_by_role("button", name="Toolbar").click()
        button.click()
        expect(badge).to_be_visible()
        another_run = {"startTime": "2999-01-01T00:00:00Z"}
        page.route(f"**{api_path(session)}", lambda it: it.fulfill(json=it.fetch().json() | another_run))
        page.evaluate(BREAK_CONNECTION)
        expect(page.locator("#notices")).to_contain_text("Your microphone was turned off")
        page.unroute(f"**{api_path(session)}")

        button.click()
        badge.click()
        assert page.evaluate(HELD_DEVICES) == 0
        eventually(lambda: open_streams(gateway, "microphone") == 0, what="the stream to close")

        button.click()
        expect(badge).to_be_visible()
        page.reload()
        expect(button).to_have_attribute("aria-pressed", "false")

        button.click()
        expect(badge).to_be_visible()
        page.evaluate("fetch('/api/v1/sign-out', { method: 'POST' })")
        expect(page.get_by_text("You have signed out")).to_be_visible()
        assert page.evaluate(HELD_DEVICES) == 0


def test_a_microphone_that_the_template_takes_away_does_not_blame_the_connection(pages, with_agent, sound):
    session, _ = with_agent(template=WITH_MICROPHONE, environment=sound.environment)
    page = pages.signed_in(ALICE, permissions=["microphone"])
    with VncServer.of(session):
        page.goto(viewer_path(session))
        page.locator("#microphone").click()
        expect(page.get_by_role("button", name="Microphone on")).to_be_visible()
        Template(session.kube, session.read()["spec"]["template"]).edit(audio={"microphone": False})
        expect(page.locator("#notice-microphone")).to_contain_text("or its template's rules have")


def test_a_viewer_that_connected_while_the_agent_was_down_gains_sound_when_it_is_back(
    pages, with_agent, sound
):
    session, agent = with_agent(environment=sound.environment)
    page = pages.signed_in(ALICE)
    agent.process.kill()
    with VncServer.of(session):
        with page.expect_response("**/features") as answer:
            page.goto(viewer_path(session))
        assert answer.value.json()["agentUnreachable"]
        with local_agent(agent.address, agent.token, agent.home, sound.environment):
            expect(page.locator("#sound")).to_be_visible()


def test_an_agent_that_hangs_holds_up_neither_the_first_resize_nor_the_decoder_s_watchdog(pages, desktops):
    session, page = desktops.running(), pages.signed_in(ALICE)
    page.route("**/features", lambda _: None)
    page.clock.install()
    with VncServer.of(session) as server:
        page.goto(viewer_path(session))
        page.evaluate("""async () => {
          const { prototype } = (await import("/static/scaled-rfb.js")).ScaledRFB, update = prototype._updateScale;
          prototype._updateScale = function () { update.call((window.rfb = this)); };
        }""")
        expect(page.locator("#controls")).to_be_visible()
        page.clock.run_for(2000)
        server.peers[-1].announce_size(640, 480)
        page.wait_for_function("() => window.rfb")
        assert page.evaluate("rfb.resizeSession")

        # Real time passes here. A clock that ran ahead of the server's answers would make the heartbeat give up.
        with page.expect_console_message(lambda message: "H.264 decoder" in message.text):
            page.evaluate("rfb._display._renderQ.push({ type: 'frame', frame: {} })")


def test_sound_that_the_gateway_takes_away_loses_its_button(pages, with_agent, sound):
    session, agent = with_agent(environment=sound.environment)
    page = pages.signed_in(ALICE)
    # The screen's connection closes too and hides the button, so here only the worker's socket does.
    with VncServer.of(session):
        with page.expect_worker() as started:
            page.goto(viewer_path(session))
            page.locator("#screen canvas").click()
        button = page.locator("#sound")
        expect(button).to_have_attribute("data-state", "on")
        started.value.evaluate("""async () => {
          const { SoundSocket } = await import("/static/sound-socket.js"), { replace } = SoundSocket.prototype;
          SoundSocket.prototype.replace = function () { replace.call(this); this.current.onclose({ code: 1008 }); };
        }""")
        agent.process.kill()
        expect(button).to_have_attribute("hidden", "")


def test_speech_counts_as_activity_and_a_room_s_noise_does_not(pages):
    page = pages.anonymous()
    page.goto("/static/viewer.css")
    hears = """async (levels) => {
      const detector = new (await import("/static/speech.js")).SpeechDetector();
      return levels.some((level) => detector.hears(new Float32Array(960).fill(level)));
    }"""
    rooms = {
        "speech": ([0.03] * 12 + [0.002] * 8) * 10,
        "speech beside a fan": ([0.1] * 12 + [0.01] * 8) * 10,
        "a fan": [0.02, 0.03] * 100,
        "a door": [0.001] * 95 + [0.5] * 10 + [0.001] * 95,
        "faint rustling": ([0.002] * 12 + [0] * 8) * 10,
    }
    assert [name for name in rooms if page.evaluate(hears, rooms[name])] == ["speech", "speech beside a fan"]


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
