"""Who may listen and speak. The agent is real, and PulseAudio is not."""

import contextlib
import json
import threading
import time
from base64 import b64encode
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import websocket

from vdi_testkit.clients.sound import tone
from vdi_testkit.clients.visitor import api_path
from vdi_testkit.fakes.sound_server import SoundServer
from vdi_testkit.vdi.agent import agent_credentials
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.api_only

ALICE, BOB = "alice@example.com", "bob@example.com"
WITH_MICROPHONE = {"audio": {"microphone": True}}
FRAME_BYTES, TRAILING_FRAMES = 3840, 15
OPUS_SILENCE = b"\xf8\xff\xfe"


@pytest.fixture
def sound(tmp_path):
    return SoundServer(tmp_path)


def refusal(visitor, session, route):
    with pytest.raises(websocket.WebSocketBadStatusException) as refused:
        visitor.websocket(api_path(session, route))
    return refused.value.status_code, json.loads(refused.value.resp_body)["error"]["message"]


def close_reason(socket):
    opcode, data = socket.recv_data()
    assert opcode == websocket.ABNF.OPCODE_CLOSE
    return data[2:].decode()


def offered(visitor, session):
    return {"sound", "microphone"} & set(visitor.get(api_path(session, "features")).json()["features"])


@pytest.mark.parametrize(
    ("template", "route", "named", "left"),
    [
        ({"clipboard": "None"}, "microphone", "a microphone", {"sound"}),
        ({"audio": {"output": False, "microphone": True}}, "audio", "sound", {"microphone"}),
    ],
)
def test_no_sound_passes_that_the_template_does_not_allow(
    gateway, with_agent, sound, template, route, named, left
):
    session, _ = with_agent(template=template, environment=sound.environment)
    alice = gateway.sign_in(ALICE)
    assert refusal(alice, session, route) == (403, f"This desktop's template does not allow {named}.")
    assert offered(alice, session) == left


@pytest.mark.parametrize("missing", ["PulseAudio", "libopus"])
def test_an_image_without_a_sound_server_offers_no_sound(gateway, with_agent, sound, tmp_path, missing):
    (tmp_path / "libopus.so.0").touch()
    environment = sound.environment | {"LD_LIBRARY_PATH": str(tmp_path)} if missing == "libopus" else None
    session, _ = with_agent(template=WITH_MICROPHONE, environment=environment)
    alice = gateway.sign_in(ALICE)
    assert offered(alice, session) == set()
    assert refusal(alice, session, "audio") == (409, "This desktop's image has no sound server.")


def test_a_view_guest_listens_with_the_owner_until_the_share_ends_and_cannot_speak(
    gateway, with_agent, sound
):
    shares = [{"user": BOB, "access": "View"}]
    session, _ = with_agent(template=WITH_MICROPHONE, environment=sound.environment, sharedWith=shares)
    alice, bob = gateway.sign_in(ALICE), gateway.sign_in(BOB)
    assert offered(bob, session) == {"sound"}
    status, message = refusal(bob, session, "microphone")
    assert (status, "only view" in message) == (403, True)

    listeners = [visitor.websocket(api_path(session, "audio")) for visitor in (alice, bob)]
    # Only the sound is sent, and the silence that directly follows it.
    sound.play(bytes(5 * FRAME_BYTES))
    for frame in [tone(440, 0.02, channels=2)] + [bytes(FRAME_BYTES)] * TRAILING_FRAMES:
        sound.play(frame)
        assert listeners[0].recv() == listeners[1].recv()
    sound.play(bytes(5 * FRAME_BYTES))
    session.edit(sharedWith=[])
    assert close_reason(listeners[1]) == "AccessChanged"


def test_each_stream_passes_data_in_one_direction_only(gateway, with_agent, sound):
    session, _ = with_agent(template=WITH_MICROPHONE, environment=sound.environment)
    alice = gateway.sign_in(ALICE)
    listener = alice.websocket(api_path(session, "audio"))
    listener.send_binary(OPUS_SILENCE)
    assert close_reason(listener) == "ProtocolError"

    speaker = alice.websocket(api_path(session, "microphone"))
    for packet in (b"", b"\xff" * 3, OPUS_SILENCE):  # What is not Opus is left out.
        speaker.send_binary(packet)
    eventually(lambda: sound.recording.stat().st_size == 2 * 960, what="20 ms of sound")
    speaker.send("text")
    assert close_reason(speaker) == "ProtocolError"


@contextlib.contextmanager
def agent_that_sends(session, *messages):
    """Sends these on one websocket, and then closes it."""
    frames = [websocket.ABNF(1, opcode=2, mask_value=0, data=message).format() for message in messages]

    class Leak(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
            self.send_response(101)
            self.send_header("Connection", "Upgrade")
            self.send_header("Upgrade", "websocket")
            self.send_header("Sec-WebSocket-Accept", b64encode(sha1(key.encode()).digest()).decode())
            self.end_headers()
            self.wfile.write(b"".join(frames) + b"\x88\x00")
            self.rfile.read(1)
            self.close_connection = True

    with HTTPServer(agent_credentials(session)[0], Leak) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        yield


def test_an_agent_can_send_nothing_but_what_sound_needs(gateway, desktops):
    session = desktops.running(template=desktops.template(agent={"enabled": True}, **WITH_MICROPHONE))
    alice = gateway.sign_in(ALICE)
    with agent_that_sends(session, b"secret"):
        assert close_reason(alice.websocket(api_path(session, "microphone"))) == "DesktopClosed"
    with agent_that_sends(session, bytes(1281)):
        assert close_reason(alice.websocket(api_path(session, "audio"))) == "TooLarge"
    with agent_that_sends(session, *[bytes(1280)] * 1000):
        began, listener = time.monotonic(), alice.websocket(api_path(session, "audio"))
        received = sum(map(len, iter(listener.recv, "")))
        assert 0 < received <= 16_000 * (0.5 + time.monotonic() - began)


def test_a_client_can_send_nothing_but_what_a_microphone_needs(gateway, with_agent, sound):
    session, _ = with_agent(template=WITH_MICROPHONE, environment=sound.environment)
    speaker = gateway.sign_in(ALICE).websocket(api_path(session, "microphone"))
    speaker.send_binary(bytes(1281))
    assert close_reason(speaker) == "TooLarge"


def test_speaking_is_activity_and_listening_or_an_open_microphone_is_not(gateway, with_agent, sound):
    template = WITH_MICROPHONE | {"lifecycle": {"idleTimeout": "4s", "warningPeriod": "2s"}}
    held = {"template": template, "environment": sound.environment, "keepAwakeUntil": "2999-01-01T00:00:00Z"}
    (radio, _), (call, _) = (with_agent(name, user=ALICE, **held) for name in ("radio", "call"))
    alice = gateway.sign_in(ALICE)
    listener = alice.websocket(api_path(radio, "audio"))
    sound.play(tone(440, 0.02, channels=2))
    assert listener.recv()
    forgotten = alice.websocket(api_path(radio, "microphone"))
    forgotten.send_binary(OPUS_SILENCE)
    eventually(lambda: sound.recording.stat().st_size, what="the room's sound")
    speaker = alice.websocket(api_path(call, "microphone"))
    speaker.send_binary(b"")

    def was_used(session):
        return "vdi-operator.dev/activity" in session.read()["metadata"].get("annotations", {})

    eventually(lambda: was_used(call), what="the call to count as activity")
    assert not was_used(radio)
