"""Tells motion from a caret, a clock or typing, by comparing two captures.

The X server's damage reports cannot do that, because many programs repaint far more than has changed.
"""

import math

from vdi_agent.display.geometry import Rect

_ROW_STEP, _CELL_WIDTH = 8, 64
_MIN_ROWS, _MIN_CELLS = 5, 10


def sample(pixels: memoryview, area: Rect) -> list[bytes]:
    """Copies every eighth row, which is enough to find motion."""
    stride = 4 * area.width
    return [bytes(pixels[row * stride : (row + 1) * stride]) for row in range(0, area.height, _ROW_STEP)]


def moved_area(before: list[bytes], after: list[bytes], area: Rect) -> Rect:
    """Returns the box around what differs between two samples, or an empty one if that is too little."""
    rows = [index for index, (old, new) in enumerate(zip(before, after, strict=True)) if old != new]
    if len(rows) < _MIN_ROWS:
        return Rect()
    cell = 4 * _CELL_WIDTH
    # The smallest video has only eight cells.
    enough = min(_MIN_CELLS, len(after) * math.ceil(area.width / _CELL_WIDTH) // 2)
    left, right, cells = 4 * area.width, 0, 0
    for index in rows:
        old, new = before[index], after[index]
        for start in range(0, len(new), cell):
            if cells >= enough and left <= start < right:
                continue
            if old[start : start + cell] != new[start : start + cell]:
                left, right, cells = min(left, start), max(right, start + cell), cells + 1
    if cells < enough:
        return Rect()
    top, bottom = area.top + (rows[0] - 1) * _ROW_STEP, area.top + (rows[-1] + 1) * _ROW_STEP
    return Rect(area.left + left // 4, top, area.left + right // 4, bottom) & area
