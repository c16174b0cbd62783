"""Decides whether a video needs a ceiling on its bit rate.

To keep under a ceiling, x264 analyses each frame twice, and compresses harder. That takes half as much CPU again,
which is wasted on a fast link. Changing over costs a key frame, so a ceiling that proved necessary stays.
"""

from vdi_agent.display.flow import MAX_FRAME_BYTES
from vdi_agent.display.geometry import Rect

# With this budget, a key frame takes the link only a few frames' time. At 1280x720 it is 23 Mbit/s.
_AMPLE_BYTES_PER_PIXEL = 0.1
_MAX_OVERRUNS = 3


class RateControl:
    def __init__(self, area: Rect, frame_bytes: int) -> None:
        self._ample_bytes = min(MAX_FRAME_BYTES, _AMPLE_BYTES_PER_PIXEL * area.pixels)
        self._link_is_fast = frame_bytes >= self._ample_bytes
        self._overruns = 0

    @property
    def needs_ceiling(self) -> bool:
        return not self._link_is_fast or self._overruns >= _MAX_OVERRUNS

    def frame_encoded(self, length: int, frame_bytes: int) -> None:
        """A key frame or a cut may be too large. Several in a row mean a slower link or a harder film."""
        if not self._link_is_fast:
            self._link_is_fast = frame_bytes >= self._ample_bytes
        elif not self.needs_ceiling:
            self._overruns = self._overruns + 1 if length > frame_bytes else 0
