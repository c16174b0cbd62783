"""Filters the RFB messages that a client sends (RFC 6143, and the extensions that noVNC uses).

The desktop must find the same boundaries between messages as we do, or a forbidden one could hide inside an
allowed one. So only whole messages pass, and none whose length a server might read differently.
"""

import struct
import zlib
from collections.abc import Callable, Iterable

from vdi_operator.policy.access import Capability, Grant

MAX_CLIPBOARD_BYTES = 256 * 1024
_MAX_ENCODINGS = 256
_MAX_FENCE_BYTES = 64

SET_PIXEL_FORMAT, SET_ENCODINGS, UPDATE_REQUEST, KEY, POINTER, CUT_TEXT = 0, 2, 3, 4, 5, 6
CONTINUOUS_UPDATES, FENCE, POWER, SET_DESKTOP_SIZE, QEMU = 150, 248, 250, 251, 255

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
_VIEW_ONLY = frozenset({SET_PIXEL_FORMAT, UPDATE_REQUEST, CONTINUOUS_UPDATES, FENCE})
_INPUT = frozenset({KEY, POINTER, QEMU})

EXTENDED_CLIPBOARD = -1063131698
_EXTENDED_MOUSE_BUTTONS = -316  # It would make a pointer event's length depend on the server.
CLIPBOARD_TEXT = 1
CAPABILITIES, REQUEST, PEEK, NOTIFY, PROVIDE = (1 << bit for bit in range(24, 29))


class ProtocolError(Exception):
    """The peer broke the protocol, so the rest of its stream cannot be parsed."""


class TooLarge(ProtocolError):
    pass


def set_encodings(encodings: Iterable[int]) -> bytes:
    listed = list(encodings)
    return struct.pack(f"!BxH{len(listed)}i", SET_ENCODINGS, len(listed), *listed)


class ClientMessages:
    """Lets through the messages of one client that its grant allows."""

    def __init__(self, grant: Grant, on_input: Callable[[], None] = lambda: None) -> None:
        controls = grant.allows(Capability.INPUT)
        self._paste_in = grant.allows(Capability.PASTE_IN)
        self._copy_out = grant.allows(Capability.COPY_OUT)
        self._on_input = on_input
        self._input = _INPUT if controls else frozenset()
        self._allowed = _VIEW_ONLY | {SET_DESKTOP_SIZE} if controls else _VIEW_ONLY
        self._unfinished = bytearray()

    @property
    def unfinished(self) -> bool:
        return bool(self._unfinished)

    def feed(self, data: bytes) -> bytes:
        """Takes the stream in pieces of any size, and returns what the desktop is to get."""
        stream, passed, start = self._unfinished, bytearray(), 0
        stream += data
        while start < len(stream) and (end := _end_of_message(stream, start)) <= len(stream):
            message = stream[start:end]
            if message[0] in self._input:
                passed += message
                self._on_input()
            else:
                passed += message if message[0] in self._allowed else self._filter(message)
            start = end
        del stream[:start]
        return bytes(passed)

    def _filter(self, message: bytearray) -> bytes | bytearray:
        if message[0] == SET_ENCODINGS:
            asked = struct.unpack_from(f"!{len(message) // 4 - 1}i", message, 4)
            kept = [encoding for encoding in asked if encoding != _EXTENDED_MOUSE_BUTTONS]
            # Without the extended clipboard, a server sends its clipboard unasked despite the handshake.
            forced = [] if self._copy_out or EXTENDED_CLIPBOARD in kept else [EXTENDED_CLIPBOARD]
            return set_encodings(kept + forced)
        return message if message[0] == CUT_TEXT and self._may_send_clipboard(message) else b""

    def _may_send_clipboard(self, message: bytearray) -> bool:
        (length,) = struct.unpack_from("!i", message, 4)
        if length >= 0:
            return self._paste_in
        (flags,) = struct.unpack_from("!I", message, 8)
        action, formats = flags & 0xFF000000, flags & 0xFFFF
        if action == PROVIDE:
            if self._paste_in:
                _check_packed_text(message[12:])
            return self._paste_in
        if action & CAPABILITIES:
            expected, allowed = 4 + 4 * formats.bit_count(), self._copy_out
        elif action in (REQUEST, PEEK, NOTIFY):
            expected, allowed = 4, self._paste_in if action == NOTIFY else self._copy_out
        else:
            raise ProtocolError(f"Unknown clipboard action {action:#x}")
        if -length != expected:
            raise ProtocolError("A clipboard message has the wrong length")
        return allowed


def _end_of_message(stream: bytearray, start: int) -> int:
    """Returns where the message ends or, while its header is incomplete, where the header ends."""
    kind = stream[start]
    if kind not in _HEADERS:
        raise ProtocolError(f"Unknown message type {kind}")
    end = start + _HEADERS[kind]
    if kind == QEMU and start + 1 < len(stream) and stream[start + 1] != 0:
        raise ProtocolError("Of QEMU's messages, only the key event is known")
    if end > len(stream):
        return end
    if kind == SET_ENCODINGS:
        return end + 4 * _at_most(int.from_bytes(stream[start + 2 : end]), _MAX_ENCODINGS, "encodings")
    if kind == CUT_TEXT:
        length = int.from_bytes(stream[start + 4 : end], signed=True)
        if -4 < length < 0:
            raise ProtocolError("A clipboard message has no flags")
        return end + _at_most(abs(length), MAX_CLIPBOARD_BYTES, "bytes of clipboard")
    if kind == FENCE:
        return end + _at_most(stream[end - 1], _MAX_FENCE_BYTES, "bytes in a fence")
    if kind == SET_DESKTOP_SIZE:
        return end + 16 * stream[start + 6]
    return end


def _check_packed_text(packed: bytearray) -> None:
    """Applies the size limit to the unpacked text, which can be a thousand times as long as its message."""
    framing = 5  # The text has a four-byte length before it, and a NUL after it.
    try:
        unpacked = zlib.decompressobj().decompress(packed, MAX_CLIPBOARD_BYTES + framing + 1)
    except zlib.error as error:
        raise ProtocolError("A clipboard message cannot be unpacked") from error
    _at_most(len(unpacked) - framing, MAX_CLIPBOARD_BYTES, "bytes of clipboard")


def _at_most(count: int, limit: int, what: str) -> int:
    if count > limit:
        raise TooLarge(f"{count} {what} are more than {limit}")
    return count
