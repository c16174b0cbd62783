"""Decides when a viewer gets its next frame, and how large that may be.

Two fences follow each frame. The client answers the first when the frame's bytes have arrived, and the second
when it has drawn them. The first delay, less the bare round trip, measures the link. The time between the two
answers measures the client.

A slow client gets fewer frames, of the same quality. A slow link gets fewer frames at once, and smaller ones when
it has stayed slow for two seconds. The encoder keeps a floor under quality, below which only the frame rate falls.
"""

import math
from collections import deque
from typing import NamedTuple

from vdi_agent.display.server_messages import fence, update

FRAMES_PER_SECOND = 30
MAX_FRAME_BYTES = 200_000

_PING, _ARRIVED, _DRAWN = b"vdi-p", b"vdi-a", b"vdi-d"
_FIRST_BYTES_PER_SECOND = 1_250_000
_MIN_FRAME_BYTES = 1_000
_LINK_SHARE = 0.95
_MAX_QUEUE_SECONDS = 0.06
_RATE_SECONDS, _PING_SECONDS, _ROUND_TRIP_SECONDS = 2, 0.25, 20
_JITTER_SECONDS = 0.001


class _Fence(NamedTuple):
    payload: bytes
    sent_at: float
    frame_bytes: int = 0


class FlowControl:
    def __init__(self) -> None:
        self.round_trip = 0.0
        self._round_trip_expires_at = -math.inf
        self._unanswered: deque[_Fence] = deque()
        self._rates: deque[tuple[float, float]] = deque()
        self._draw_times = deque([0.0], maxlen=9)
        self._pinged_at = self._arrived_at = self._due_at = -math.inf

    def has_delivered(self, sent_at: float) -> bool:
        """Whether the client has answered every fence that was sent by that time."""
        return not self._unanswered or self._unanswered[0].sent_at > sent_at

    @property
    def bytes_per_second(self) -> float:
        """The best recent rate. A busy machine can make a frame late, but nothing makes one beat the link."""
        return max((rate for _, rate in self._rates), default=_FIRST_BYTES_PER_SECOND)

    @property
    def frame_bytes(self) -> int:
        """The size that frames should not exceed on average."""
        seconds = max(1 / FRAMES_PER_SECOND, self._draw_seconds)
        return int(min(MAX_FRAME_BYTES, max(_MIN_FRAME_BYTES, _LINK_SHARE * self.bytes_per_second * seconds)))

    def next_frame_at(self, now: float) -> float:
        """When to capture the next frame. It is infinite while the client has to answer first."""
        if self._unanswered:
            oldest = self._unanswered[0]
            expected = self.round_trip + oldest.frame_bytes / self.bytes_per_second + self._draw_seconds
            # A round trip that is measured behind a queue would let that queue grow, so the queue drains first.
            if now > min(oldest.sent_at + expected + _MAX_QUEUE_SECONDS, self._round_trip_expires_at):
                return math.inf
        return self._due_at

    def ping(self, now: float) -> bytes:
        """Returns a fence to send, which measures the round trip."""
        self._pinged_at = now
        self._unanswered.append(_Fence(_PING, now))
        return fence(_PING)

    def ping_if_due(self, now: float) -> bytes:
        return self.ping(now) if now >= self._pinged_at + _PING_SECONDS else b""

    def frame_sent(self, length: int, captured_at: float, now: float) -> bytes:
        """Returns the fences to send after the frame."""
        interval = max(1 / FRAMES_PER_SECOND, self._draw_seconds, length / self.bytes_per_second)
        # A frame may come a little early after a late one, or jitter in a source of the same rate would drop some.
        self._due_at = max(self._due_at, captured_at - 0.7 / FRAMES_PER_SECOND) + interval
        self._unanswered += (_Fence(_ARRIVED, now, length), _Fence(_DRAWN, now, length))
        # noVNC answers a fence without waiting for its decoder, but it starts no update before the last is drawn.
        return fence(_ARRIVED) + update([]) + fence(_DRAWN)

    def answered(self, payload: bytes, now: float) -> bool:
        """Takes the client's answer to a fence. Returns False if the fence was not one of ours."""
        if not self._unanswered or payload != self._unanswered[0].payload:
            return False
        sent = self._unanswered.popleft()
        delay = now - sent.sent_at
        if payload == _PING:
            self._measure_round_trip(delay, now)
        elif payload == _ARRIVED:
            self._arrived_at = now
            self._rates.append((now, sent.frame_bytes / (max(0, delay - self.round_trip) + _JITTER_SECONDS)))
            while self._rates[0][0] < now - _RATE_SECONDS:
                self._rates.popleft()
        else:
            self._draw_times.append(now - self._arrived_at)
        return True

    @property
    def _draw_seconds(self) -> float:
        return sorted(self._draw_times)[(len(self._draw_times) - 1) // 2]

    def _measure_round_trip(self, delay: float, now: float) -> None:
        if delay < self.round_trip or now > self._round_trip_expires_at:
            self.round_trip = delay
        if delay < self.round_trip + 0.01:
            self._round_trip_expires_at = now + _ROUND_TRIP_SECONDS
