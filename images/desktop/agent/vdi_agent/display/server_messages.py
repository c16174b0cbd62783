"""The messages that TigerVNC sends. The parser finds their ends, and never holds their pixels."""

import struct
from collections.abc import Generator
from typing import NamedTuple

from vdi_agent.display.geometry import Rect

LOGGED_IN, FENCE_ANSWER = -1, -2
UPDATE, BELL, CUT_TEXT, END_OF_CONTINUOUS_UPDATES, FENCE = 0, 2, 3, 150, 248
RAW, COPY_RECT, TIGHT, H264 = 0, 1, 7, 50

_DESKTOP_SIZE, _LAST_RECT, _CURSOR, _QEMU_KEYS, _LED_STATE = -223, -224, -239, -258, -261
_DESKTOP_NAME, _EXTENDED_DESKTOP_SIZE, _EXTENDED_MOUSE_BUTTONS, _VMWARE_CURSOR = -307, -308, -316, 0x574D5664
_VNC_AUTHENTICATION = 2
_FILL, _JPEG, _HAS_FILTER, _PALETTE = 8, 9, 4, 1
_MIN_COMPRESSED_BYTES = 12
# A JPEG's first quantisation table. At quality 100 it is all ones.
_JPEG_TABLE = slice(25, 89)

# A parser yields a positive number to read that many bytes, and a negative one to skip them.
_Steps = Generator[int, bytes, None]


class Message(NamedTuple):
    kind: int
    painted: tuple[tuple[Rect, int], ...] = ()
    """Each rectangle of pixels in an update, with its length in bytes."""
    screen: Rect = Rect()
    """The screen's size, if the message gives it."""
    is_refresh: bool = False
    """True if TigerVNC is improving pixels that it sent before, so that nothing has moved."""


class _Unknown(Exception):
    pass


class ServerParser:
    """Follows a server's stream, if it asks for VNC authentication and the client passes."""

    def __init__(self) -> None:
        self.lost = False
        """True once the stream has held something unknown. No message is reported after that."""
        self._finished: Message | None = None
        self._partial = b""
        self._position = 0
        self._is_refresh = False
        self._steps = self._stream()
        self._wanted = next(self._steps)

    def feed(self, data: bytes) -> list[tuple[int, Message]]:
        """Takes the stream in pieces of any size. Returns each message that ends in `data`, and where."""
        messages, at = [], 0
        while at < len(data) and not self.lost:
            count = min(abs(self._wanted), len(data) - at)
            if self._wanted > 0:
                self._partial += data[at : at + count]
            self._wanted += -count if self._wanted > 0 else count
            self._position += count
            at += count
            try:
                while not self._wanted:
                    read, self._partial = self._partial, b""
                    self._wanted = self._steps.send(read)
            except _Unknown:
                self.lost = True
            if self._finished:
                messages.append((at, self._finished))
                self._finished = None
        return messages

    def _stream(self) -> _Steps:
        yield -12
        if (yield 1) != b"\1" or (yield 1)[0] != _VNC_AUTHENTICATION:
            raise _Unknown
        yield -16
        if any((yield 4)):
            raise _Unknown
        width, height, pixel_format, name_length = struct.unpack("!HH16sI", (yield 24))
        if not is_true_colour(pixel_format):
            raise _Unknown
        yield -name_length
        self._finished = Message(LOGGED_IN, screen=Rect(0, 0, width, height))
        while True:
            kind = (yield 1)[0]
            if kind == UPDATE:
                yield from self._update()
                continue
            if kind == CUT_TEXT:
                yield -abs(int.from_bytes((yield 7)[3:], signed=True))
            elif kind == FENCE:
                header = yield 8
                yield -header[7]
                kind = FENCE if header[3] & 0x80 else FENCE_ANSWER
            elif kind not in (BELL, END_OF_CONTINUOUS_UPDATES):
                raise _Unknown
            self._finished = Message(kind)

    def _update(self) -> _Steps:
        painted, screen, self._is_refresh = [], Rect(), False
        for _ in range(int.from_bytes((yield 3)[1:])):
            x, y, width, height, encoding = struct.unpack("!4Hi", (yield 12))
            start = self._position
            if encoding == _LAST_RECT:
                break
            yield from self._rectangle(width, height, encoding)
            if encoding in (RAW, COPY_RECT, TIGHT):
                painted.append((Rect(x, y, x + width, y + height), self._position - start))
            elif encoding in (_DESKTOP_SIZE, _EXTENDED_DESKTOP_SIZE):
                screen = Rect(0, 0, width, height)
        self._finished = Message(UPDATE, tuple(painted), screen, self._is_refresh)

    def _rectangle(self, width: int, height: int, encoding: int) -> _Steps:
        if encoding == TIGHT:
            yield from self._tight(width, height)
        elif encoding == RAW:
            yield -4 * width * height
        elif encoding == COPY_RECT:
            yield -4
        elif encoding == _CURSOR:
            yield -(4 * width + (width + 7) // 8) * height
        elif encoding == _VMWARE_CURSOR:
            has_alpha = (yield 2)[0]
            yield -(4 if has_alpha else 8) * width * height
        elif encoding == _EXTENDED_DESKTOP_SIZE:
            yield -16 * (yield 4)[0]
        elif encoding == _DESKTOP_NAME:
            yield -int.from_bytes((yield 4))
        elif encoding == _LED_STATE:
            yield -1
        elif encoding not in (_DESKTOP_SIZE, _QEMU_KEYS, _EXTENDED_MOUSE_BUTTONS):
            raise _Unknown

    def _tight(self, width: int, height: int) -> _Steps:
        method = (yield 1)[0] >> 4
        if method > _JPEG:
            raise _Unknown
        length = 3 if method == _FILL else 3 * width * height
        if method & _HAS_FILTER and (yield 1)[0] == _PALETTE:
            colours = (yield 1)[0] + 1
            yield -3 * colours
            length = ((width + 7) // 8 if colours <= 2 else width) * height
        if method == _JPEG or length >= _MIN_COMPRESSED_BYTES:
            length = (yield 1)[0]
            if length >= 1 << 7:
                length = length & 0x7F | (yield 1)[0] << 7
            if length >= 1 << 14:
                length = length & 0x3FFF | (yield 1)[0] << 14
        if method == _JPEG and length >= _JPEG_TABLE.stop:
            self._is_refresh |= (yield _JPEG_TABLE.stop)[_JPEG_TABLE] == b"\1" * 64
            length -= _JPEG_TABLE.stop
        yield -length


def is_true_colour(pixel_format: bytes) -> bool:
    """Whether a pixel has four bytes, and three in Tight. The parser follows no other format."""
    bits, depth, true_colour, *maxima = struct.unpack_from("!BBx?3H", pixel_format)
    return (bits, depth, true_colour, maxima) == (32, 24, True, [255] * 3)


def fence(payload: bytes) -> bytes:
    """A fence that the client answers with the same payload, after the messages before it."""
    request, block_before = 1 << 31, 1
    return struct.pack("!B3xIB", FENCE, request | block_before, len(payload)) + payload


def update(rectangles: list[bytes]) -> bytes:
    return b"".join([struct.pack("!BxH", UPDATE, len(rectangles)), *rectangles])


def h264_rectangle(area: Rect, picture: bytes, *, reset_decoders: bool) -> bytes:
    return struct.pack("!4HiII", *area.xywh, H264, len(picture), 2 if reset_decoders else 0) + picture
