"""The messages that an RFB client sends (RFC 6143, and the extensions that noVNC uses)."""

import struct
from collections.abc import Sequence

from vdi_agent.display.geometry import Rect

HANDSHAKE, UNPARSED = -1, -2
SET_PIXEL_FORMAT, SET_ENCODINGS, UPDATE_REQUEST, KEY, POINTER, CUT_TEXT = 0, 2, 3, 4, 5, 6
CONTINUOUS_UPDATES, FENCE, POWER, SET_DESKTOP_SIZE, QEMU = 150, 248, 250, 251, 255

# The version, the security type, the answer to the challenge, and ClientInit.
_HANDSHAKE_BYTES = 12 + 1 + 16 + 1
# The length of each message, or of the part of it that gives its length.
_HEADERS = {
    SET_PIXEL_FORMAT: 20,
    SET_ENCODINGS: 4,
    UPDATE_REQUEST: 10,
    KEY: 8,
    POINTER: 6,
    CUT_TEXT: 8,
    CONTINUOUS_UPDATES: 10,
    FENCE: 9,
    POWER: 4,
    SET_DESKTOP_SIZE: 8,
    QEMU: 12,
}
_MAX_MESSAGE_BYTES = 1024 * 1024
_EXTENDED_MOUSE_BUTTONS = -316
_FUNCTION_KEYSYMS, _BACKSPACE, _DELETE = range(0xFE00, 0x10000), 0xFF08, 0xFFFF


class ClientParser:
    """Cuts a client's stream into messages. From the first that it does not know, the rest is UNPARSED."""

    def __init__(self) -> None:
        self._unfinished = bytearray()
        self._handshake_left = _HANDSHAKE_BYTES
        self._extended_buttons = False
        self._lost = False

    def feed(self, data: bytes) -> list[tuple[int, bytes]]:
        """Takes the stream in pieces of any size, and returns each whole message with its type."""
        messages = []
        if handshake := data[: self._handshake_left]:
            messages.append((HANDSHAKE, handshake))
            self._handshake_left -= len(handshake)
        stream = self._unfinished
        stream += data[len(handshake) :]
        while stream and not self._lost:
            length = self._length()
            self._lost = length > _MAX_MESSAGE_BYTES
            if self._lost or length > len(stream):
                break
            message = bytes(stream[:length])
            del stream[:length]
            if message[0] == SET_ENCODINGS:
                self._extended_buttons = _EXTENDED_MOUSE_BUTTONS in encodings_in(message)
            messages.append((message[0], message))
        if self._lost and stream:
            messages.append((UNPARSED, self.give_up()))
        return messages

    def give_up(self) -> bytes:
        """Stops parsing, and returns the bytes that were held back."""
        self._lost = True
        held = bytes(self._unfinished)
        self._unfinished.clear()
        return held

    def _length(self) -> int:
        """The length of the next message or, while its header is incomplete, of the header."""
        stream = self._unfinished
        kind = stream[0]
        if kind not in _HEADERS or (kind == QEMU and any(stream[1:2])):
            return _MAX_MESSAGE_BYTES + 1
        header = _HEADERS[kind]
        if len(stream) < header:
            return header
        if kind == SET_ENCODINGS:
            return header + 4 * int.from_bytes(stream[2:4])
        if kind == CUT_TEXT:
            return header + abs(int.from_bytes(stream[4:8], signed=True))
        if kind == FENCE:
            return header + stream[8]
        if kind == SET_DESKTOP_SIZE:
            return header + 16 * stream[6]
        return header + (kind == POINTER and self._extended_buttons and stream[1] >= 0x80)


def encodings_in(message: bytes) -> tuple[int, ...]:
    return struct.unpack_from(f"!{len(message) // 4 - 1}i", message, 4)


def answers_fence(message: bytes) -> bool:
    return message[0] == FENCE and not message[4] & 0x80


def edits_text(key_event: bytes) -> bool:
    """Whether a key event, plain or QEMU's, types or deletes a character."""
    keysym = int.from_bytes(key_event[4:8])
    down = any(key_event[1:2] if key_event[0] == KEY else key_event[2:4])
    return down and (keysym not in _FUNCTION_KEYSYMS or keysym in (_BACKSPACE, _DELETE))


def set_encodings(encodings: Sequence[int]) -> bytes:
    return struct.pack(f"!BxH{len(encodings)}i", SET_ENCODINGS, len(encodings), *encodings)


def update_request(area: Rect, *, incremental: bool) -> bytes:
    return struct.pack("!B?4H", UPDATE_REQUEST, incremental, *area.xywh)


def continuous_updates(area: Rect, *, enable: bool) -> bytes:
    return struct.pack("!B?4H", CONTINUOUS_UPDATES, enable, *area.xywh)
