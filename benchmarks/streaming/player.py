"""Shows pictures on the desktop's X server, through shared memory, as a video player does.

A frame costs one copy here and one in the X server. Its number is drawn into its top left corner as a row of black
and white squares, with the inverse of that row below it. `probe.js` reads them back in the browser.
"""

import ctypes
from ctypes import c_int, c_ulong, c_void_p
from typing import Self

import numpy as np
from benchmarks.streaming.content import Picture, Size

BITS, SQUARE = 12, 16
NUMBER_HEIGHT = 2 * SQUARE
PACKAGES = {"/usr/share/doc/libxext6": "libxext6"}

_Z_PIXMAP, _DEPTH, _OVERRIDE_REDIRECT = 2, 24, 1 << 9
_CREATE_FOR_ALL, _REMOVE = 0o1666, 0


class _Segment(ctypes.Structure):
    """XShmSegmentInfo."""

    _fields_ = (("segment", c_ulong), ("id", c_int), ("address", c_void_p), ("read_only", c_int))


class _Attributes(ctypes.Structure):
    """XSetWindowAttributes, of which only one field is used."""

    _fields_ = (("before", c_ulong * 11), ("override_redirect", c_int), ("after", c_ulong * 2))


class Player:
    """A window that covers the screen of display :1, and that the window manager leaves alone."""

    def __init__(self, size: Size) -> None:
        self._size = size
        self._x, self._shm, self._libc = (ctypes.CDLL(name) for name in ("libX11.so.6", "libXext.so.6", None))
        x = self._x
        for call in (
            x.XOpenDisplay,
            x.XDefaultVisual,
            x.XDefaultGC,
            self._shm.XShmCreateImage,
            self._libc.shmat,
        ):
            call.restype = c_void_p

    def __enter__(self) -> Self:
        x, (width, height) = self._x, self._size
        self._display = display = c_void_p(x.XOpenDisplay(b":1"))
        if not display:
            raise RuntimeError("The player cannot open the desktop's display.")
        root, zero = c_ulong(x.XDefaultRootWindow(display)), c_ulong(0)
        self._window = c_ulong(x.XCreateSimpleWindow(display, root, 0, 0, width, height, 0, zero, zero))
        attributes = _Attributes(override_redirect=1)
        x.XChangeWindowAttributes(
            display, self._window, c_ulong(_OVERRIDE_REDIRECT), ctypes.byref(attributes)
        )
        x.XMapRaised(display, self._window)

        memory = self._libc.shmget(0, ctypes.c_size_t(width * height * 4), _CREATE_FOR_ALL)
        self._segment = _Segment(id=memory, address=self._libc.shmat(memory, None, 0))
        address, segment = c_void_p(self._segment.address), ctypes.byref(self._segment)
        visual = c_void_p(x.XDefaultVisual(display, 0))
        image = self._shm.XShmCreateImage(display, visual, _DEPTH, _Z_PIXMAP, address, segment, width, height)
        self._image, self._context = c_void_p(image), c_void_p(x.XDefaultGC(display, 0))
        self._shm.XShmAttach(display, segment)
        x.XSync(display, 0)
        self._libc.shmctl(memory, _REMOVE, None)  # It lasts until both sides have detached.
        pixels = ctypes.cast(address, ctypes.POINTER(ctypes.c_uint8))
        self._pixels = np.ctypeslib.as_array(pixels, (height, width, 4))
        return self

    def __exit__(self, *_: object) -> None:
        self._x.XCloseDisplay(self._display)
        self._libc.shmdt(c_void_p(self._segment.address))

    def show(self, picture: Picture, number: int) -> None:
        self._pixels[:] = picture
        for bit in range(BITS):
            columns, shade = slice(bit * SQUARE, (bit + 1) * SQUARE), 255 * (number >> bit & 1)
            self._pixels[:SQUARE, columns] = shade
            self._pixels[SQUARE:NUMBER_HEIGHT, columns] = 255 - shade
        self._shm.XShmPutImage(
            self._display, self._window, self._context, self._image, 0, 0, 0, 0, *self._size, 0
        )
        self._x.XSync(self._display, 0)
