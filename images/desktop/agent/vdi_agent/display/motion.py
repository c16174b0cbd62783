"""Finds the area that keeps changing, and notices when it rests."""

import math
from collections import deque
from itertools import pairwise

from vdi_agent.display.geometry import Rect

# A line of text that is being typed is lower than this, and a scroll bar is narrower.
MIN_SIDE = 64
REST_SECONDS = 0.25

_MIN_UPDATE_BYTES, _MIN_TOTAL_BYTES = 3_000, 40_000
_MAX_GAP_SECONDS = 0.15
_SHRINK_SECONDS, _SHRINK_BELOW = 0.45, 0.6
_WHOLE_SCREEN_ABOVE = 0.75


class MotionDetector:
    """Looks for a run of costly updates to one place in what TigerVNC sends."""

    def __init__(self) -> None:
        self._run: deque[tuple[Rect, int]] = deque(maxlen=16)
        self.run_ends_at = self._fence_sent_at = self._update_started_at = 0.0
        self._fences_sent = self._fences_answered = self._last_fence_of_run = 0
        self._typed = False

    def key_typed(self) -> None:
        """The next update is the key's echo, which is not motion even if it moves a whole paragraph."""
        self._typed = True

    def fence_sent(self, now: float) -> None:
        """A fence also marks the start of an update, whose end can be much later on a large screen."""
        self._fences_sent += 1
        self._fence_sent_at = now

    def fence_answered(self, now: float) -> None:
        """On a slow link TigerVNC waits for the fence after an update, so the gap is counted from its answer."""
        self._fences_answered += 1
        if self._fences_answered == self._last_fence_of_run:
            # Where one update takes long, so does drawing the next.
            self.run_ends_at = now + _MAX_GAP_SECONDS + min(0.5, (now - self._update_started_at) / 2)

    def update(self, painted: list[tuple[Rect, int]], video: Rect, min_updates: int) -> Rect:
        """Returns the moving area if this update continues a run, and otherwise an empty rectangle."""
        typed, self._typed = self._typed, False
        length = sum(length for _, length in painted)
        if typed or length < _MIN_UPDATE_BYTES:
            return Rect()
        box = Rect()
        for rect, _ in painted:
            box |= rect
        if min(box.width, box.height) < MIN_SIDE and not (video and box & video.padded(1)):
            return Rect()
        if self._fence_sent_at > self.run_ends_at or (self._run and not box & self._run[-1][0]):
            self._run.clear()
        self._run.append((box, length))
        self._update_started_at = self._fence_sent_at
        self.run_ends_at, self._last_fence_of_run = math.inf, self._fences_sent + 1
        if len(self._run) < min_updates or sum(length for _, length in self._run) < _MIN_TOTAL_BYTES:
            return Rect()
        return _lasting([box for box, _ in self._run])

    def forget(self) -> None:
        self._run.clear()


class MotionTracker:
    """Follows what moves inside the video's area, from the encoder's reports."""

    def __init__(self, area: Rect, now: float) -> None:
        self._area, self._started_at = area, now
        self._moves = deque([(now, area)])

    def report(self, moved: Rect, now: float) -> Rect:
        """Returns the area that still needs video, which is empty at rest."""
        if moved:
            self._moves.append((now, moved))
        if now - self._moves[-1][0] >= REST_SECONDS:
            return Rect()
        while len(self._moves) > 3 and self._moves[0][0] < now - _SHRINK_SECONDS:
            self._moves.popleft()
        lasting = _lasting([box for _, box in self._moves])
        # Each new area costs a key frame, so a small gain is not worth one.
        if moved and now - self._started_at > _SHRINK_SECONDS and lasting:
            return lasting if lasting.pixels < _SHRINK_BELOW * self._area.pixels else self._area
        return self._area


def video_area(moving: Rect, screen: Rect) -> Rect:
    """Widens an area to whole macroblocks and to a size that decoders take, within the screen."""
    left, right = _span(moving.left, moving.right, screen.right)
    top, bottom = _span(moving.top, moving.bottom, screen.bottom)
    area = Rect(left, top, right, bottom)
    return screen if area.pixels > _WHOLE_SCREEN_ABOVE * screen.pixels else area


def _span(start: int, end: int, limit: int) -> tuple[int, int]:
    length = min(limit, max(MIN_SIDE, math.ceil((end - start) / 16) * 16))
    start = max(0, min(start, limit - length))
    return start, start + length


def _lasting(boxes: list[Rect]) -> Rect:
    """What changed twice in a row. That leaves out a clock or a caret that happened to change too."""
    lasting = Rect()
    for first, second in pairwise(boxes):
        lasting |= first & second
    return lasting
