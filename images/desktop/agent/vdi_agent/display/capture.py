"""Reads the X server's screen through shared memory, and waits for it to change.

The memory is a memfd. CRIU can checkpoint that, unlike System V memory in the Pod's IPC namespace.
"""

import ctypes
import mmap
import os
import select
import time
from ctypes import c_int, c_uint32, c_ulong, c_void_p
from typing import Any

from vdi_agent.display.geometry import Rect

_Z_PIXMAP, _ALL_PLANES, _REPORT_NON_EMPTY = 2, 0xFFFFFFFF, 3


def _function(library: str, name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *arguments)((name, ctypes.CDLL(library)))


_open_display = _function("libX11.so.6", "XOpenDisplay", c_void_p, c_void_p)
_root_window = _function("libX11.so.6", "XDefaultRootWindow", c_ulong, c_void_p)
_descriptor = _function("libX11.so.6", "XConnectionNumber", c_int, c_void_p)
_pending = _function("libX11.so.6", "XPending", c_int, c_void_p)
_next_event = _function("libX11.so.6", "XNextEvent", c_int, c_void_p, c_void_p)
_flush = _function("libX11.so.6", "XFlush", c_int, c_void_p)
_xcb_connection = _function("libX11-xcb.so.1", "XGetXCBConnection", c_void_p, c_void_p)
_create_damage = _function("libXdamage.so.1", "XDamageCreate", c_ulong, c_void_p, c_ulong, c_int)
_clear_damage = _function("libXdamage.so.1", "XDamageSubtract", None, c_void_p, *[c_ulong] * 3)
_new_id = _function("libxcb.so.1", "xcb_generate_id", c_uint32, c_void_p)
_attach = _function("libxcb-shm.so.0", "xcb_shm_attach_fd", c_uint32, c_void_p, c_uint32, c_int, c_int)
_detach = _function("libxcb-shm.so.0", "xcb_shm_detach", c_uint32, c_void_p, c_uint32)
_get_image = _function("libxcb-shm.so.0", "xcb_shm_get_image", c_uint32, c_void_p, *[c_uint32] * 9)
_image_reply = _function("libxcb-shm.so.0", "xcb_shm_get_image_reply", c_void_p, c_void_p, c_uint32, c_void_p)
_free = _function("libc.so.6", "free", None, c_void_p)


class Screen:
    def __init__(self) -> None:
        self._display = _open_display(None)
        if not self._display:
            raise OSError(f"cannot open the display {os.environ.get('DISPLAY')!r}")
        self._connection = _xcb_connection(self._display)
        self._root = _root_window(self._display)
        self._damage = _create_damage(self._display, self._root, _REPORT_NON_EMPTY)
        self._segment, self._memory = 0, memoryview(b"")

    def wait_for_drawing(self, deadline: float) -> bool:
        """Returns True as soon as anything has been drawn since the last capture."""
        while not _pending(self._display):
            if not select.select([_descriptor(self._display)], [], [], max(0, deadline - time.monotonic()))[
                0
            ]:
                return False
        return True

    def capture(self, area: Rect) -> memoryview | None:
        """Returns BGRX pixels that last until the next call, or None if the screen has shrunk below the area."""
        length = 4 * area.pixels
        if length > len(self._memory):
            self._allocate(length)
        event = ctypes.create_string_buffer(256)
        while _pending(self._display):
            _next_event(self._display, event)
        _clear_damage(self._display, self._damage, 0, 0)
        _flush(self._display)
        cookie = _get_image(
            self._connection, self._root, *area.xywh, _ALL_PLANES, _Z_PIXMAP, self._segment, 0
        )
        error = c_void_p()
        reply = _image_reply(self._connection, cookie, ctypes.byref(error))
        _free(reply)
        _free(error)
        return self._memory[:length] if reply else None

    def _allocate(self, length: int) -> None:
        if self._segment:
            _detach(self._connection, self._segment)
        descriptor = os.memfd_create("vdi-agent-screen")
        os.ftruncate(descriptor, length)
        self._memory, self._segment = memoryview(mmap.mmap(descriptor, length)), _new_id(self._connection)
        _attach(self._connection, self._segment, descriptor, False)  # It closes the descriptor.
