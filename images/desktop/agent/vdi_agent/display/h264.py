"""Encodes one rectangle of the screen as H.264, in the form that noVNC decodes."""

import contextlib
import re
import zlib
from fractions import Fraction
from typing import Any

import av
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc

from vdi_agent.display import nv12
from vdi_agent.display.flow import FRAMES_PER_SECOND, MAX_FRAME_BYTES
from vdi_agent.display.geometry import Rect

SOFTWARE = "libx264"
# Each aims at constant quality under a ceiling on the bit rate, and returns a frame before it takes the next.
_OPTIONS = {
    "h264_nvenc": {"preset": "p3", "tune": "ull", "rc": "vbr", "cq": "25", "zerolatency": "1", "delay": "0"},
    "h264_qsv": {"preset": "veryfast", "global_quality": "25", "async_depth": "1", "b": "4M"},
    SOFTWARE: {
        "preset": "superfast",
        "tune": "zerolatency",
        "crf": "24",
        "x264-params": "keyint=infinite:scenecut=0:aq-mode=0:psy=0:weightp=0",
    },
}
# Without a ceiling, x264 spends bytes to save CPU. Text moves by whole pixels, so it needs no finer search.
_WITHOUT_CEILING = ":partitions=none:8x8dct=0:cabac=0"
_TEXT_QUALITY, _FILM_QUALITY = ":qp=21:subme=0:no-deblock=1", ":qp=24"
# Scrolled text jumps far, and costs ten times the bytes if the search misses it. In a film this search wastes CPU.
_WIDE_SEARCH = ":me=umh:merange=128"
# The floor under quality: at a coarser quantiser, moving text cannot be read.
_MAX_QUANTISER = 36
_BUFFERED_FRAMES = 4
_SLICE = re.compile(rb"\x00\x00\x01[\x01\x21\x41\x61\x25\x45\x65]")


class Tile:
    def __init__(self, rect: Rect, codec: str, *, has_ceiling: bool = True) -> None:
        self.rect, self._has_ceiling = rect, has_ceiling
        self._frame, self._spare = nv12.new_frame(rect), nv12.new_frame(rect)
        self._frames, self._is_text = 0, False
        context: Any = av.CodecContext.create(codec, "w")
        context.width, context.height, context.pix_fmt = self._frame.width, self._frame.height, "nv12"
        context.framerate, context.time_base = FRAMES_PER_SECOND, Fraction(1, FRAMES_PER_SECOND)
        context.gop_size, context.max_b_frames, context.qmax = 65535, 0, _MAX_QUANTISER
        # Threads would cut a frame into slices, each of which noVNC takes for a picture, or would delay it.
        context.thread_count = 1
        # Chromium converts BT.709 with too little blue, so the matrix is BT.601's.
        # With any transfer function but sRGB's, a browser may change the brightness of moving areas.
        context.colorspace, context.color_range = Colorspace.ITU601, ColorRange.MPEG
        context.color_primaries, context.color_trc = ColorPrimaries.BT709, ColorTrc.IEC61966_2_1
        self._context, self._codec = context, codec

    def load(self, pixels: memoryview, area: Rect) -> bool:
        """Takes the tile out of a capture of the area. Returns False if it is the same as before."""
        self._frame, self._spare = self._spare, self._frame
        nv12.fill(self._frame, self.rect, pixels, area)
        if not self._frames:
            self._is_text = _looks_like_text(pixels, area)
        return not (self._frames and nv12.are_equal(self._frame, self._spare))

    def encode(self, frame_bytes: int) -> bytes:
        context = self._context
        if not self._frames:
            context.options = self._options()
        if self._has_ceiling:
            context.max_bit_rate = 8 * frame_bytes * FRAMES_PER_SECOND
            context.rc_buffer_size = 8 * frame_bytes * _BUFFERED_FRAMES
        self._frame.pts, self._frames = self._frames, self._frames + 1
        picture = b"".join(bytes(packet) for packet in context.encode(self._frame))
        if len(_SLICE.findall(picture)) != 1:
            raise ValueError(f"{context.name} did not return one slice for a frame")
        return picture

    def _options(self) -> dict[str, str]:
        options = dict(_OPTIONS[self._codec])
        if self._codec == SOFTWARE and self._is_text:
            options["x264-params"] += _WIDE_SEARCH
        if not self._has_ceiling:
            options["x264-params"] += _WITHOUT_CEILING + (_TEXT_QUALITY if self._is_text else _FILM_QUALITY)
        return options


def best_codec() -> str:
    """The first hardware encoder that opens and returns frames as noVNC needs them, or else x264."""
    for codec in _OPTIONS:
        if codec != SOFTWARE:
            with contextlib.suppress(av.FFmpegError, ValueError):
                tile = Tile(Rect(0, 0, 256, 256), codec)
                tile.encode(MAX_FRAME_BYTES)
                tile.encode(MAX_FRAME_BYTES // 2)
                return codec
    return SOFTWARE


def _looks_like_text(pixels: memoryview, area: Rect) -> bool:
    """Pages and windows compress well without loss, and photographs do not."""
    stride = 4 * area.width
    rows = b"".join(pixels[row * stride :][:stride] for row in range(0, area.height, 29))
    return len(zlib.compress(rows, 1)) < 0.25 * len(rows)
