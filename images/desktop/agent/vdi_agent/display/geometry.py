"""Rectangles on the screen."""

import math
from collections.abc import Iterable
from typing import NamedTuple


class Rect(NamedTuple):
    """A rectangle that excludes its right and bottom edges. An empty one is false."""

    left: int = 0
    top: int = 0
    right: int = 0
    bottom: int = 0

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def pixels(self) -> int:
        return self.width * self.height if self else 0

    @property
    def xywh(self) -> tuple[int, int, int, int]:
        return self.left, self.top, self.width, self.height

    def __bool__(self) -> bool:
        return self.left < self.right and self.top < self.bottom

    def __and__(self, other: "Rect") -> "Rect":
        left, top = max(self.left, other.left), max(self.top, other.top)
        right, bottom = min(self.right, other.right), min(self.bottom, other.bottom)
        return Rect(left, top, right, bottom) if left < right and top < bottom else Rect()

    def __or__(self, other: "Rect") -> "Rect":
        """The smallest rectangle that holds both."""
        if not (self and other):
            return self or other
        left, top = min(self.left, other.left), min(self.top, other.top)
        return Rect(left, top, max(self.right, other.right), max(self.bottom, other.bottom))

    def padded(self, margin: int) -> "Rect":
        return Rect(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)


def subtract(rects: Iterable[Rect], *holes: Rect) -> list[Rect]:
    """Returns rectangles that cover what `rects` cover outside the holes."""
    remaining = [rect for rect in rects if rect]
    for hole in holes:
        remaining = [part for rect in remaining for part in _around(rect, rect & hole) if part]
    return remaining


def tiles(area: Rect, max_width: int, max_height: int) -> list[Rect]:
    """Cuts an area into as few tiles as the limits allow, of nearly equal size."""
    width, height = _part(area.width, max_width), _part(area.height, max_height)
    return [
        Rect(left, top, left + width, top + height) & area
        for top in range(area.top, area.bottom, height)
        for left in range(area.left, area.right, width)
    ]


def _part(length: int, limit: int) -> int:
    return 16 * math.ceil(length / math.ceil(length / limit) / 16)


def _around(rect: Rect, hole: Rect) -> list[Rect]:
    if not hole:
        return [rect]
    return [
        rect._replace(bottom=hole.top),
        Rect(rect.left, hole.top, hole.left, hole.bottom),
        Rect(hole.right, hole.top, rect.right, hole.bottom),
        rect._replace(top=hole.bottom),
    ]
