"""Decides what TigerVNC is asked to send to one client.

On a quiet screen the client's own requests pass. Continuous updates cover only one rectangle, so during video the
relay turns them off, and asks for the screen around the video's area after each update.

What the video leaves behind is blurred. TigerVNC's own refresh is slow and ends in JPEG, so the relay asks for
that area again without JPEG. It does so in bands, each sized to take the link a moment, so that typing and new
motion need not wait behind megabytes.
"""

import math
from collections.abc import Callable

from vdi_agent.display import client_messages as client
from vdi_agent.display.flow import FlowControl
from vdi_agent.display.geometry import Rect, subtract
from vdi_agent.display.server_messages import COPY_RECT, H264, TIGHT

_FENCES = -312
_OTHER_PIXEL_ENCODINGS = (0, 2, 5, 16)
_JPEG_QUALITIES, _COMPRESSION_LEVELS = range(-32, -22), range(-256, -246)
_JPEG_SETTINGS = range(-768, -411)
_LOW_COMPRESSION = -255

_FIRST_BAND_PIXELS, _MAX_BAND_PIXELS = 200_000, 3_000_000
_BAND_SECONDS, _SECONDS_BETWEEN_BANDS = 0.25, 0.015
_CORNER_SECONDS = 0.1


class UpdateRequests:
    def __init__(self, send: Callable[[bytes], None], flow: FlowControl) -> None:
        self.screen = Rect()
        self.video = Rect()
        """The area that TigerVNC must leave alone."""
        self.in_control = False
        """True while the relay makes the requests in the client's place."""
        self._send, self._flow = send, flow
        self._offered: tuple[int, ...] = ()
        self._announced: tuple[int, ...] = ()
        self._continuous = b""
        self._ends_expected = 0
        self._blurred: list[Rect] = []
        self._band = Rect()
        self._band_pixels = _FIRST_BAND_PIXELS
        self._band_sent: tuple[float, int] | None = None
        self._next_band_at = 0.0
        self._next_request_at = math.inf

    @property
    def client_takes_video(self) -> bool:
        preferred = next((e for e in self._offered if e == TIGHT or e in _OTHER_PIXEL_ENCODINGS), None)
        wants_all = self._continuous[:6] == client.continuous_updates(Rect(), enable=True)[:6]
        return H264 in self._offered and _FENCES in self._offered and preferred == TIGHT and wants_all

    def from_client(self, kind: int, message: bytes) -> None:
        """Takes SetEncodings, EnableContinuousUpdates or FramebufferUpdateRequest."""
        if kind == client.SET_ENCODINGS:
            self._offered = client.encodings_in(message)
        elif kind == client.CONTINUOUS_UPDATES:
            self._continuous = message
        if not self.in_control or (kind == client.UPDATE_REQUEST and not message[1]):
            self._send(message)
        elif kind == client.SET_ENCODINGS:
            self._announce_encodings()

    def is_own_end(self) -> bool:
        """Takes an EndOfContinuousUpdates, and returns True if it answers the relay and not the client."""
        own = self._ends_expected > 0
        self._ends_expected -= own
        return own

    def set_video(self, area: Rect, blurred: Rect) -> None:
        """Gives an area to the video, or none. What it had before is sent again, and so is `blurred`."""
        stale = [*subtract([*self._blurred, self._band, self.video], blurred), blurred]
        self._blurred = subtract((rect & self.screen for rect in stale), area)
        self.video, self._band, self._band_sent = area, Rect(), None
        self._band_pixels = _FIRST_BAND_PIXELS
        if not self.in_control:
            self.in_control, self._announced = True, self._offered
        self._cancel_requests()
        self._announce_encodings()
        self._request(provoke=True)

    def update_received(self, painted: list[tuple[Rect, int]], now: float) -> bool:
        """Asks for the next update. Returns True if this one was a band, which a ping should follow."""
        if not self.in_control:
            return False
        # An update that comes before the answer to `_cancel_requests` belongs to an earlier request.
        current = bool(painted) and not self._ends_expected
        is_band = current and any(rect & self._band for rect, _ in painted)
        if is_band:
            self._band, self._band_sent = Rect(), (now, self._band.pixels)
            self._announce_encodings()
        elif current and not (self.video or self._band or self._blurred):
            self._hand_back()
            return False
        if self.video == self.screen:
            self._next_request_at = min(self._next_request_at, now + _CORNER_SECONDS)
        else:
            self._request(provoke=is_band)
        return is_band

    def advance(self, now: float) -> float:
        """Does what is due, and returns when to call again if nothing else happens."""
        if now >= self._next_request_at:
            self._request()
        if self._band_sent and self._flow.has_delivered(self._band_sent[0]):
            (sent_at, pixels), self._band_sent = self._band_sent, None
            growth = min(6, _BAND_SECONDS / max(0.001, now - sent_at - self._flow.round_trip))
            self._band_pixels = min(_MAX_BAND_PIXELS, max(int(pixels * growth), self._band_pixels // 2))
            self._next_band_at = now + _SECONDS_BETWEEN_BANDS
        if self._blurred and not (self._band or self._band_sent):
            if now < self._next_band_at:
                return min(self._next_band_at, self._next_request_at)
            self._start_band()
        return self._next_request_at

    def _start_band(self) -> None:
        first = self._blurred[0]
        self._band = first & first._replace(bottom=first.top + max(16, self._band_pixels // first.width))
        self._blurred = subtract(self._blurred, self._band)
        self._cancel_requests()
        self._announce_encodings()
        self._send(client.update_request(self._band, incremental=False))

    def _request(self, *, provoke: bool = False) -> None:
        self._next_request_at = math.inf
        corner = Rect(self.screen.right - 1, self.screen.bottom - 1, *self.screen[2:])
        wanted = [self._band] if self._band else subtract([self.screen], self.video, *self._blurred)
        # TigerVNC sends the cursor's shape only in answer to a request, so there is one for at least a pixel.
        self._send(b"".join(client.update_request(rect, incremental=True) for rect in wanted or [corner]))
        if provoke and not (self.video or self._blurred):
            # One update of the whole screen flushes any copy that TigerVNC noted while parts were held back.
            self._send(client.update_request(corner, incremental=False))

    def _cancel_requests(self) -> None:
        """Turning continuous updates on makes TigerVNC forget all requests. It confirms turning them off."""
        self._send(b"".join(client.continuous_updates(Rect(), enable=enable) for enable in (True, False)))
        self._ends_expected += 1

    def _announce_encodings(self) -> None:
        # A copy could take blurred pixels to a place that is never sent again.
        encodings = [encoding for encoding in self._offered if encoding != COPY_RECT]
        if self._band:
            encodings = [e for e in encodings if e not in _JPEG_QUALITIES and e not in _JPEG_SETTINGS]
        elif self.video == self.screen:
            # When all its clients ask for low compression, TigerVNC stops comparing each frame with the last.
            encodings = [_LOW_COMPRESSION if e in _COMPRESSION_LEVELS else e for e in encodings]
        if tuple(encodings) != self._announced:
            self._announced = tuple(encodings)
            self._send(client.set_encodings(encodings))

    def _hand_back(self) -> None:
        self.in_control, self._band_sent, self._next_request_at = False, None, math.inf
        self._send(client.set_encodings(self._offered) + self._continuous)
        self._send(client.update_request(self.screen, incremental=True))
