"""What a client's bytes become on their way to the desktop, however they are cut up."""

import random
import struct

import pytest

from vdi_operator.api.session import Access
from vdi_operator.gateway.streams.vnc.messages import (
    MAX_CLIPBOARD_BYTES,
    ClientMessages,
    ProtocolError,
    TooLarge,
)
from vdi_operator.policy.access import Capability, Grant, Role
from vdi_testkit.clients import rfb


def owner(*capabilities):
    return Grant(Role.OWNER, Access.CONTROL, frozenset({Capability.INPUT, *capabilities}))


VIEWER = Grant(Role.GUEST, Access.VIEW)
OWNER = owner(Capability.PASTE_IN, Capability.COPY_OUT)
GRANTS = {
    "viewer": (VIEWER, {"look"}),
    "Both": (OWNER, {"look", "act", "in", "out"}),
    "ToDesktop": (owner(Capability.PASTE_IN), {"look", "act", "in"}),
    "FromDesktop": (owner(Capability.COPY_OUT), {"look", "act", "out"}),
    "None": (owner(), {"look", "act"}),
}
each_grant = pytest.mark.parametrize(("grant", "rights"), GRANTS.values(), ids=GRANTS)

# Each with the right that it needs. Some carry the bytes of another message.
MESSAGES = [
    ("look", bytes(20)),
    ("look", rfb.set_encodings(7, rfb.RAW, rfb.EXTENDED_CLIPBOARD)),
    ("look", rfb.update_request(800, 600)),
    ("look", struct.pack("!B?HHHH", 150, True, 0, 0, 800, 600)),
    ("look", struct.pack("!BxxxIB", 248, 0, 8) + rfb.key("f")),
    ("act", rfb.key("a")),
    ("act", rfb.qemu_key("a")),
    ("act", rfb.pointer(3, 4)),
    ("act", rfb.resize(800, 600)),
    ("in", rfb.cut_text(b"")),
    ("in", rfb.cut_text(rfb.update_request())),
    ("in", rfb.clipboard(rfb.NOTIFY)),
    ("in", rfb.provide("你好".encode())),
    ("out", rfb.capabilities()),
    ("out", rfb.clipboard(rfb.REQUEST)),
    ("out", rfb.clipboard(rfb.PEEK)),
    ("never", rfb.power_off()),
]


def outcome(grant, *pieces):
    """What passed, and whether the stream was refused."""
    messages, passed = ClientMessages(grant), b""
    try:
        for piece in pieces:
            passed += messages.feed(piece)
    except ProtocolError:
        return passed, True
    return passed, False


def bytewise(stream):
    return [stream[at : at + 1] for at in range(len(stream))]


def rights_used(stream):
    """Reads a stream as a desktop would, sharing no code with the parser."""
    while stream:
        kind = stream[0]
        right = "act" if kind in (4, 5, 251, 255) else "look"
        if kind == 2:
            length = 4 + 4 * int.from_bytes(stream[2:4])
        elif kind == 6:
            size = int.from_bytes(stream[4:8], signed=True)
            length, right = 8 + abs(size), "in" if size >= 0 or stream[8] in (0x08, 0x10) else "out"
        elif kind == 248:
            length = 9 + stream[8]
        elif kind == 251:
            length = 8 + 16 * stream[6]
        else:
            length = {0: 20, 3: 10, 4: 8, 5: 6, 150: 10, 255: 12}[kind]
        assert length <= len(stream), "A part of a message passed."
        stream = stream[length:]
        yield right


@each_grant
def test_exactly_the_allowed_messages_pass_wherever_the_stream_is_split(grant, rights):
    for seed in range(5):
        sent = random.Random(seed).sample(MESSAGES, len(MESSAGES))
        stream = b"".join(message for _, message in sent)
        expected = b"".join(message for right, message in sent if right in rights), False

        assert outcome(grant, *bytewise(stream)) == expected
        for at in range(len(stream) + 1):
            assert outcome(grant, stream[:at], stream[at:]) == expected


@each_grant
def test_nothing_forbidden_passes_in_a_damaged_stream_and_no_split_changes_the_verdict(grant, rights):
    verdicts = set()
    for seed in range(150):
        chance = random.Random(seed)
        stream = bytearray(b"".join(message for _, message in chance.choices(MESSAGES, k=4)))
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(stream))
            stream[at : at + chance.randint(0, 2)] = chance.choice([chance.randbytes(1), b"", b"\0", b"\xff"])
        passed, refused = outcome(grant, *bytewise(stream))
        verdicts.add(refused)

        assert set(rights_used(passed)) <= rights, seed
        for at in range(len(stream) + 1):
            split, split_refused = outcome(grant, stream[:at], stream[at:])
            assert split_refused == refused, seed
            assert passed.startswith(split) if refused else split == passed, seed
    assert verdicts == {True, False}


def test_no_part_of_a_truncated_message_passes():
    for _, message in MESSAGES:
        for length in range(1, len(message)):
            messages = ClientMessages(OWNER)
            assert (messages.feed(message[:length]), messages.unfinished) == (b"", True)


def test_every_unknown_type_is_refused_at_its_first_byte():
    known = {message[0] for _, message in MESSAGES}
    assert {kind for kind in range(256) if not outcome(OWNER, bytes([kind]))[1]} == known


@pytest.mark.parametrize(
    ("message", "error", "cause"),
    [
        (b"\xff\x01", ProtocolError, "only the key event"),
        (struct.pack("!Bxxxi", 6, -3), ProtocolError, "no flags"),
        (rfb.clipboard(0), ProtocolError, "Unknown clipboard action"),
        (rfb.clipboard(rfb.NOTIFY | rfb.REQUEST), ProtocolError, "Unknown clipboard action"),
        (rfb.clipboard(rfb.NOTIFY, rfb.clipboard(rfb.REQUEST)), ProtocolError, "wrong length"),
        (rfb.clipboard(rfb.CAPABILITIES), ProtocolError, "wrong length"),
        (rfb.clipboard(rfb.PROVIDE, b"not zlib"), ProtocolError, "cannot be unpacked"),
        (struct.pack("!Bxxxi", 6, MAX_CLIPBOARD_BYTES + 1), TooLarge, "clipboard"),
        (struct.pack("!Bxxxi", 6, -(2**31)), TooLarge, "clipboard"),
        (rfb.provide(b"a" * (MAX_CLIPBOARD_BYTES + 1)), TooLarge, "clipboard"),
        (struct.pack("!BxH", 2, 257), TooLarge, "encodings"),
        (struct.pack("!BxxxIB", 248, 0, 65), TooLarge, "fence"),
    ],
    ids=lambda value: value[:12].hex() if isinstance(value, bytes) else None,
)
def test_a_message_that_a_desktop_might_read_otherwise_or_that_is_too_large_is_refused(message, error, cause):
    with pytest.raises(error, match=cause):
        ClientMessages(OWNER).feed(message)


def test_a_clipboard_of_exactly_the_limit_passes():
    for message in (rfb.cut_text(b"a" * MAX_CLIPBOARD_BYTES), rfb.provide(b"a" * MAX_CLIPBOARD_BYTES)):
        assert outcome(OWNER, message) == (message, False)


@each_grant
def test_encodings_cannot_lengthen_pointer_events_or_bring_back_a_declined_clipboard(grant, rights):
    extended_mouse_buttons = -316
    forced = [] if "out" in rights else [rfb.EXTENDED_CLIPBOARD]

    passed, _ = outcome(grant, rfb.set_encodings(7, extended_mouse_buttons))

    assert passed == rfb.set_encodings(7, *forced)
