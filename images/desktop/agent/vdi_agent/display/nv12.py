"""Converts captured pixels to what encoders take. libyuv does so several times faster than FFmpeg."""

import ctypes
from ctypes import c_int, c_size_t, c_void_p

import av

from vdi_agent.display.geometry import Rect

_libyuv = ctypes.CDLL("libyuv.so.0")
_PLANE = (c_void_p, c_int)
# libyuv's "ARGB" is BGRX in memory. The result has BT.601's matrix and a limited range.
_convert = ctypes.CFUNCTYPE(c_int, *_PLANE * 3, c_int, c_int)(("ARGBToNV12", _libyuv))
_copy = ctypes.CFUNCTYPE(None, *_PLANE * 2, c_int, c_int)(("CopyPlane", _libyuv))
_compare = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_size_t)(("memcmp", ctypes.CDLL("libc.so.6")))


def new_frame(rect: Rect) -> av.VideoFrame:
    """H.264 in 4:2:0 needs even sides. noVNC crops the picture to the rectangle."""
    frame = av.VideoFrame(rect.width + rect.width % 2, rect.height + rect.height % 2, "nv12")
    for plane in frame.planes:
        ctypes.memset(plane.buffer_ptr, 0, plane.buffer_size)  # `are_equal` also reads the ends of the rows.
    return frame


def fill(frame: av.VideoFrame, rect: Rect, pixels: memoryview, area: Rect) -> None:
    """Converts a rectangle out of a capture of the area."""
    offset = 4 * ((rect.top - area.top) * area.width + rect.left - area.left)
    source = ctypes.addressof(ctypes.c_char.from_buffer(pixels, offset))
    (luma, step), chroma = ((plane.buffer_ptr, plane.line_size) for plane in frame.planes)
    _convert(source, 4 * area.width, luma, step, *chroma, rect.width, rect.height)
    # The padding repeats the edge, which costs the fewest bytes.
    if rect.width % 2:
        _copy(luma + rect.width - 1, step, luma + rect.width, step, 1, rect.height)
    if rect.height % 2:
        _copy(luma + (rect.height - 1) * step, step, luma + rect.height * step, step, frame.width, 1)


def are_equal(first: av.VideoFrame, second: av.VideoFrame) -> bool:
    planes = zip(first.planes, second.planes, strict=True)
    return not any(_compare(one.buffer_ptr, other.buffer_ptr, one.buffer_size) for one, other in planes)
