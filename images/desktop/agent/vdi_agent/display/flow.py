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
_MIN_FRAME_BYTES, _UNPROVEN_FRAME_BYTES, _MIN_MEASURED_BYTES = 1_000, 18_000, 10_000
_LINK_SHARE = 0.95
_MAX_QUEUE_SECONDS, _MAX_ROUND_TRIP_SECONDS = 0.06, 0.4
_RATE_SECONDS, _PING_SECONDS, _ROUND_TRIP_SECONDS = 2, 0.25, 20
_MIN_DELIVERIES = 8
_JITTER_SECONDS = 0.001


class _Fence(NamedTuple):
    payload: bytes
    sent_at: float
    frame_bytes: int = 0
    is_alone: bool = False
    """True if the client had answered every earlier fence, so that this one met no queue."""


class FlowControl:
    def __init__(self) -> None:
        self.round_trip = 0.0
        self._round_trip_expires_at = -math.inf
        self._unanswered: deque[_Fence] = deque()
        self._servers_unanswered: deque[_Fence] = deque(maxlen=1024)
        self._deliveries: deque[tuple[_Fence, float]] = deque()
        self._bytes_per_second: float = _FIRST_BYTES_PER_SECOND
        self._server_fence_at = 0.0
        self._draw_times = deque([0.0], maxlen=9)
        self._pinged_at = self._arrived_at = self._due_at = self._link_free_at = -math.inf

    @property
    def frame_bytes(self) -> int:
        """The size that frames should not exceed on average."""
        seconds = max(1 / FRAMES_PER_SECOND, self._draw_seconds)
        # A few late updates may only mean a busy moment, which should cost frames and not quality.
        least = _MIN_FRAME_BYTES if len(self._deliveries) >= _MIN_DELIVERIES else _UNPROVEN_FRAME_BYTES
        return int(min(MAX_FRAME_BYTES, max(least, _LINK_SHARE * self._bytes_per_second * seconds)))

    def next_frame_at(self, now: float) -> float:
        """When to capture the next frame. It is infinite while the client has to answer first."""
        if not self._unanswered:
            return self._due_at
        oldest = self._unanswered[0]
        transfer = oldest.frame_bytes / self._bytes_per_second
        expected = min(self.round_trip, _MAX_ROUND_TRIP_SECONDS) + transfer + self._draw_seconds
        # To measure the round trip again, the queue has to drain first.
        if now > min(oldest.sent_at + expected + _MAX_QUEUE_SECONDS, self._round_trip_expires_at):
            return math.inf
        return max(self._due_at, self._link_free_at)

    def has_delivered(self, sent_at: float) -> bool:
        """Whether the client has answered every fence of ours that was sent by that time."""
        return not self._unanswered or self._unanswered[0].sent_at > sent_at

    def ping(self, now: float) -> bytes:
        """Returns a fence to send, which measures the round trip."""
        self._pinged_at = now
        self._unanswered.append(self._bare_fence(now))
        return fence(_PING)

    def ping_if_due(self, now: float) -> bytes:
        is_due = now >= min(self._pinged_at + _PING_SECONDS, self._round_trip_expires_at)
        return self.ping(now) if is_due else b""

    def frame_sent(self, length: int, captured_at: float, now: float) -> bytes:
        """Returns the fences to send after the frame."""
        # A frame may come a little early after a late one, or jitter in a source of the same rate would drop some.
        early = captured_at - 0.7 / FRAMES_PER_SECOND
        self._due_at = max(self._due_at, early) + max(1 / FRAMES_PER_SECOND, self._draw_seconds)
        busy_until = self._link_free_at if any(sent.frame_bytes for sent in self._unanswered) else early
        self._link_free_at = max(busy_until, early) + length / self._bytes_per_second
        self._unanswered += (_Fence(_ARRIVED, now, length), _Fence(_DRAWN, now, length))
        # noVNC answers a fence without waiting for its decoder, but it starts no update before the last is drawn.
        return fence(_ARRIVED) + update([]) + fence(_DRAWN)

    def server_fence_sent(self, painted_bytes: int, now: float) -> None:
        """TigerVNC puts fences before and after each update. They measure the link before any video starts."""
        if painted_bytes >= _MIN_MEASURED_BYTES:
            self._servers_unanswered.append(_Fence(_ARRIVED, self._server_fence_at, painted_bytes))
        else:
            self._servers_unanswered.append(self._bare_fence(now))
        self._server_fence_at = now

    def answered(self, payload: bytes, now: float) -> bool:
        """Takes the client's answer to a fence. Returns False if the fence was TigerVNC's."""
        is_ours = bool(self._unanswered) and payload == self._unanswered[0].payload
        if not (queue := self._unanswered if is_ours else self._servers_unanswered):
            return False
        sent = queue.popleft()
        if sent.payload == _PING:
            self._measure_round_trip(sent, now)
        elif sent.payload == _ARRIVED:
            self._arrived_at = now
            self._measure_link(sent, now)
        else:
            self._draw_times.append(now - self._arrived_at)
        return is_ours

    @property
    def _draw_seconds(self) -> float:
        return sorted(self._draw_times)[(len(self._draw_times) - 1) // 2]

    def _bare_fence(self, now: float) -> _Fence:
        return _Fence(_PING, now, is_alone=not (self._unanswered or self._servers_unanswered))

    def _measure_round_trip(self, sent: _Fence, now: float) -> None:
        delay = now - sent.sent_at
        if delay < self.round_trip or (sent.is_alone and now > self._round_trip_expires_at):
            self.round_trip = delay
        if delay < self.round_trip + 0.01:
            self._round_trip_expires_at = now + _ROUND_TRIP_SECONDS

    def _measure_link(self, sent: _Fence, now: float) -> None:
        """Takes the best recent rate. A busy machine can make a frame late, but nothing makes one beat the link."""
        self._deliveries.append((sent, now))
        while len(self._deliveries) > _MIN_DELIVERIES and self._deliveries[0][1] < now - _RATE_SECONDS:
            self._deliveries.popleft()
        self._bytes_per_second = max(
            frame.frame_bytes / (max(0, arrived_at - frame.sent_at - self.round_trip) + _JITTER_SECONDS)
            for frame, arrived_at in self._deliveries
        )
