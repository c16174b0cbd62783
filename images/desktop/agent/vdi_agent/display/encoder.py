"""The encoder's process. It answers the relay's requests on standard input, a socket, until that closes."""

import contextlib
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from vdi_agent.display import changes, h264
from vdi_agent.display.capture import Screen
from vdi_agent.display.encoder_messages import REQUEST, Answer, Request, unpack_request
from vdi_agent.display.geometry import tiles
from vdi_agent.display.rate_control import RateControl
from vdi_agent.display.server_messages import h264_rectangle, update

# Browsers' decoders stop at about 4096x2304, and some much earlier. Tiles are also encoded in parallel.
_MAX_TILE_WIDTH, _MAX_TILE_HEIGHT = 2048, 1280
_MIN_HARDWARE_SIDE = 256
_WAIT_SECONDS = 0.085
# Drawing elsewhere on the screen also ends a wait, and must not cause hundreds of captures a second.
_SECONDS_BETWEEN_CAPTURES = 0.008


class Stream:
    """The video of one area, from its key frame on."""

    def __init__(self, screen: Screen, request: Request, codec: str, pool: ThreadPoolExecutor) -> None:
        area = request.area
        self._screen, self._area, self._pool = screen, area, pool
        if min(area.width, area.height) < _MIN_HARDWARE_SIDE:
            codec = h264.SOFTWARE
        self._codec, self._rate = codec, RateControl(area, request.frame_bytes)
        self._begin()

    def _needs_ceiling(self) -> bool:
        return self._rate.needs_ceiling or self._codec != h264.SOFTWARE

    def _begin(self) -> None:
        """Makes the next frame a key frame."""
        self._has_ceiling = self._needs_ceiling()
        rects = tiles(self._area, _MAX_TILE_WIDTH, _MAX_TILE_HEIGHT)
        self._tiles = [h264.Tile(rect, self._codec, has_ceiling=self._has_ceiling) for rect in rects]
        self._sample: list[bytes] = []

    def next_frame(self, request: Request) -> Answer:
        """Waits a moment for the area to change, and encodes it if it does."""
        if self._has_ceiling != self._needs_ceiling():
            self._begin()
        deadline = time.monotonic() + _WAIT_SECONDS
        while not self._sample or self._screen.wait_for_drawing(deadline):
            captured_at = time.monotonic()
            pixels = self._screen.capture(self._area)
            if pixels and (changed := [tile for tile in self._tiles if tile.load(pixels, self._area)]):
                before, self._sample = self._sample, changes.sample(pixels, self._area)
                moved = changes.moved_area(before, self._sample, self._area) if before else self._area
                return Answer(moved, captured_at, self._encode(changed, request.frame_bytes, not before))
            if captured_at >= deadline:
                break
            time.sleep(_SECONDS_BETWEEN_CAPTURES)
        return Answer()

    def _encode(self, changed: list[h264.Tile], frame_bytes: int, is_first: bool) -> bytes:
        share = frame_bytes // len(changed)
        others = [self._pool.submit(tile.encode, share) for tile in changed[1:]]
        pictures = [changed[0].encode(share), *(future.result() for future in others)]
        self._rate.frame_encoded(sum(map(len, pictures)), frame_bytes)
        return update(
            [
                h264_rectangle(tile.rect, picture, reset_decoders=is_first and tile is changed[0])
                for tile, picture in zip(changed, pictures, strict=True)
            ]
        )


def main() -> None:
    codec = h264.SOFTWARE if "--software" in sys.argv else h264.best_codec()
    screen, stream = Screen(), None
    with (
        socket.socket(fileno=0) as relay,
        ThreadPoolExecutor(3) as pool,
        contextlib.suppress(ConnectionError),
    ):
        relay.sendall(Answer().pack())
        while data := relay.recv(REQUEST.size, socket.MSG_WAITALL):
            request = unpack_request(data)
            if request.key_frame or not stream:
                stream = Stream(screen, request, codec, pool)
            relay.sendall(stream.next_frame(request).pack())


if __name__ == "__main__":
    main()
