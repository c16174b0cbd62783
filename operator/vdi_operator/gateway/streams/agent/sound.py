"""Limits a stream to what sound needs, because it may be open where files and the clipboard are not."""

import time

from vdi_operator.gateway.streams.connections import CloseReason

_MAX_MESSAGE_BYTES = 4 + 1276
"""The time, and the largest Opus packet of one frame."""
_MIN_COST_BYTES = 64
_BURST_SECONDS = 5
_FIRST_BURST_SECONDS = 0.5
"""A new stream has had no stall to catch up on, and connecting again must not be a way round the limit."""


class SoundLimit:
    """A token bucket. What exceeds it is dropped, since sound that waited would be too late to play."""

    def __init__(self, bytes_per_second: int) -> None:
        self._rate = bytes_per_second
        self._allowed = bytes_per_second * _FIRST_BURST_SECONDS
        self._at = time.monotonic()

    def filter(self, message: bytes) -> bytes | CloseReason | None:
        if len(message) > _MAX_MESSAGE_BYTES:
            return CloseReason.TOO_LARGE
        now, cost = time.monotonic(), max(len(message), _MIN_COST_BYTES)
        self._allowed = min(self._allowed + (now - self._at) * self._rate, _BURST_SECONDS * self._rate)
        self._at = now
        if cost > self._allowed:
            return None
        self._allowed -= cost
        return message
