"""Starts and stops one viewer's video, and paces its frames."""

import logging
import math
from collections.abc import Callable
from typing import Protocol

from vdi_agent.display.encoder_messages import Answer, Request
from vdi_agent.display.flow import FlowControl
from vdi_agent.display.geometry import Rect
from vdi_agent.display.motion import MIN_SIDE, REST_SECONDS, MotionDetector, MotionTracker, video_area
from vdi_agent.display.server_messages import Message
from vdi_agent.display.updates import UpdateRequests

log = logging.getLogger(__name__)

# Starting an encoder takes a few frames' time, so it outlives the pauses of someone who scrolls and reads.
LINGER_SECONDS = 8
# On a busy desktop the codec takes long to load. Meanwhile the viewer gets plain VNC, so waiting costs nothing.
_START_SECONDS, _ANSWER_SECONDS = 60, 10
_ROOM_SECONDS = 0.2
_FIRST_RETRY_SECONDS, _MAX_RETRY_SECONDS = 2, 600


class Encoder(Protocol):
    def start(self, area: Rect, *, has_input: bool) -> bool: ...
    def has_room(self, area: Rect) -> bool: ...
    def request(self, request: Request) -> None: ...
    def stop(self, *, failed: bool) -> None: ...


class Video:
    def __init__(
        self, encoder: Encoder, requests: UpdateRequests, flow: FlowControl, send: Callable[[bytes], None]
    ) -> None:
        self.detector = MotionDetector()
        self.has_input = False
        """Whether the client has used its keyboard or pointer. The gateway passes neither for a guest who watches."""
        self._encoder, self._requests, self._flow, self._send = encoder, requests, flow, send
        self._tracker = MotionTracker(Rect(), 0)
        self._running = self._ready = self._waiting = False
        self._used_at = self._retry_at = self._check_room_at = -math.inf
        self._retry_seconds = _FIRST_RETRY_SECONDS
        self._encoded_area = Rect()
        """The area for which the encoder and the client's decoder share a reference picture."""
        self._missed, self._missed_at = Rect(), 0.0
        """Motion that TigerVNC sent as JPEG because the encoder was not ready."""

    @property
    def is_in_use(self) -> bool:
        return self._running or self._requests.in_control

    def update_relayed(self, message: Message, now: float) -> None:
        requests, painted = self._requests, list(message.painted)
        if message.screen and message.screen != requests.screen:
            requests.screen, self._encoded_area = message.screen, Rect()
            self.detector.forget()
            self._missed &= message.screen
            if requests.in_control:
                self._move_to(Rect(), now)
        if requests.update_received(painted, now):
            self._send(self._flow.ping(now))
        elif painted and not message.is_refresh and self._is_possible():
            moving = self.detector.update(painted, requests.video, 2 if self._ready else 3)
            if moving := moving & requests.screen:
                self._motion_seen(moving, now)

    def encoder_answered(self, answer: Answer, now: float) -> None:
        was_ready, self._ready, self._waiting = self._ready, True, False
        if not was_ready:
            self._used_at = now
            if self._missed and now <= self.detector.run_ends_at:
                self._motion_seen(self._missed, now)
            return
        if not (self._requests.video and self._encoded_area):
            self._encoded_area = Rect()  # The client never gets this frame, so the next cannot refer to it.
            return
        if answer.update:
            self._send(answer.update + self._flow.frame_sent(len(answer.update), answer.captured_at, now))
        if self._encoded_area == self._requests.video:
            needed = self._tracker.report(answer.moved, now)
            if needed != self._requests.video:
                self._move_to(needed and video_area(needed, self._requests.screen), now)

    def encoder_failed(self, now: float) -> None:
        self._back_off(now)
        self._stop_encoder(now, failed=True)

    def advance(self, now: float) -> float:
        """Does what is due, and returns when to call again if nothing else happens."""
        if self._requests.video and not self._is_possible():
            self._move_to(Rect(), now)
        if self._running and now >= self._check_room_at:
            self._check_room(now)
        missed_rests_at = max(self._missed_at + REST_SECONDS, self.detector.run_ends_at)
        if self._missed and now >= missed_rests_at:
            self._move_to(self._requests.video, now)
        timeout = _ANSWER_SECONDS if self._ready else _START_SECONDS
        if self._waiting and now >= self._used_at + timeout:
            log.warning("the video encoder does not answer. Motion is sent without it for a while.")
            self.encoder_failed(now)
        elif self._running and not self._waiting and now >= self._used_at + LINGER_SECONDS:
            # This also ends the video of a client that has stopped answering, such as a frozen tab.
            self._retry_seconds = _FIRST_RETRY_SECONDS
            self._stop_encoder(now, failed=False)
        deadline = missed_rests_at if self._missed else math.inf
        if self._requests.video and not self._waiting:
            if now >= (due_at := self._flow.next_frame_at(now)):
                self._request_frame(now)
            else:
                deadline = min(deadline, due_at)
        if self._running:
            deadline = min(deadline, self._used_at + (timeout if self._waiting else LINGER_SECONDS))
            deadline = min(deadline, self._check_room_at)
        return deadline

    def _is_possible(self) -> bool:
        return self._requests.client_takes_video and min(self._requests.screen[2:]) >= MIN_SIDE

    def _check_room(self, now: float) -> None:
        self._check_room_at = now + _ROOM_SECONDS
        if not self._encoder.has_room(self._requests.video):
            log.warning("the desktop is short of memory. Motion is sent without video for a while.")
            self._back_off(now)
            self._stop_encoder(now, failed=False)

    def _back_off(self, now: float) -> None:
        self._retry_at = now + self._retry_seconds
        self._retry_seconds = min(_MAX_RETRY_SECONDS, 2 * self._retry_seconds)

    def _motion_seen(self, moving: Rect, now: float) -> None:
        if not self._running and now >= self._retry_at:
            area = video_area(moving, self._requests.screen)
            self._running = self._waiting = self._encoder.start(area, has_input=self.has_input)
            self._used_at, self._retry_at = now, now + _ROOM_SECONDS
        if not self._running:
            return
        self._missed, self._missed_at = self._missed | moving, now
        if not self._ready:
            return
        video, last = self._requests.video, self._encoded_area
        if video:
            # Motion that leaves the area is likely to go further.
            moving = video | moving.padded(MIN_SIDE) & self._requests.screen
        reusable = not video and moving & last == moving and 3 * moving.pixels > 2 * last.pixels
        self._move_to(last if reusable else video_area(moving, self._requests.screen), now)

    def _move_to(self, area: Rect, now: float) -> None:
        self._requests.set_video(area, self._missed)
        self._missed, self._tracker = Rect(), MotionTracker(area, now)
        self._check_room_at = now if area else self._check_room_at
        self.detector.forget()
        # The first frame waits for what TigerVNC has already sent.
        self._send(self._flow.ping(now))

    def _request_frame(self, now: float) -> None:
        area = self._requests.video
        self._send(self._flow.ping_if_due(now))
        self._encoder.request(Request(area, self._flow.frame_bytes, key_frame=area != self._encoded_area))
        self._encoded_area, self._waiting, self._used_at = area, True, now

    def _stop_encoder(self, now: float, *, failed: bool) -> None:
        self._encoder.stop(failed=failed)
        self._running = self._ready = self._waiting = False
        self._encoded_area = Rect()
        if self._requests.video:
            self._move_to(Rect(), now)
