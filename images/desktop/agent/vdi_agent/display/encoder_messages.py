"""What the relay and its encoder say to each other. Each request gets one answer."""

import struct
from typing import NamedTuple

from vdi_agent.display.geometry import Rect

REQUEST = struct.Struct("!4HI?")
ANSWER = struct.Struct("!4HdI")


class Request(NamedTuple):
    area: Rect
    frame_bytes: int
    key_frame: bool

    def pack(self) -> bytes:
        return REQUEST.pack(*self.area, self.frame_bytes, self.key_frame)


class Answer(NamedTuple):
    """The encoder also sends an empty answer when it has started."""

    moved: Rect = Rect()
    """Where the area changed, if the change was large enough to be motion."""
    captured_at: float = 0.0
    update: bytes = b""
    """A whole RFB update, or nothing if the area has not changed."""

    def pack(self) -> bytes:
        return ANSWER.pack(*self.moved, self.captured_at, len(self.update)) + self.update


def unpack_request(data: bytes) -> Request:
    *area, frame_bytes, key_frame = REQUEST.unpack(data)
    return Request(Rect(*area), frame_bytes, key_frame)


def unpack_answer(data: bytearray) -> Answer | None:
    """Returns None while the answer is incomplete."""
    if len(data) < ANSWER.size:
        return None
    *moved, captured_at, length = ANSWER.unpack_from(data)
    if len(data) < ANSWER.size + length:
        return None
    return Answer(Rect(*moved), captured_at, bytes(data[ANSWER.size :]))
