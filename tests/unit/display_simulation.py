"""The agent's display relay between models of TigerVNC, an encoder, a link and noVNC, on a simulated clock.

The screen is a grid of cells, each of which holds the number of its last change. What a rectangle shows travels
beside the bytes, in a queue.
"""

import functools
import heapq
import itertools
import math
import struct
from collections import deque

import rfb_streams as rfb

from vdi_agent.display import client_messages as client
from vdi_agent.display.encoder_messages import Answer
from vdi_agent.display.geometry import Rect
from vdi_agent.display.relay import Relay

CELL = 160
JPEG_CELL_BYTES, EXACT_CELL_BYTES = 4_800, 5_600
BEST_FRAME_BYTES, FLOOR_FRAME_BYTES = 40_000, 8_000


@functools.cache
def cells(rect):
    columns = range(rect.left // CELL, math.ceil(rect.right / CELL))
    return frozenset(itertools.product(columns, range(rect.top // CELL, math.ceil(rect.bottom / CELL))))


@functools.cache
def rect_of(cell):
    return Rect(cell[0] * CELL, cell[1] * CELL, (cell[0] + 1) * CELL, (cell[1] + 1) * CELL)


def _area(message):
    x, y, width, height = struct.unpack_from("!4H", message, 2)
    return Rect(x, y, x + width, y + height)


class Simulation:
    def __init__(self, *, mbit=1000, round_trip=0.002, draw_seconds=0.003, encodings=None, **handshake):
        self.now, self._events, self._order = 0.0, [], itertools.count()
        self.mbit, self.round_trip, self.draw_seconds = mbit, round_trip, draw_seconds
        self.screen = Rect(0, 0, 1280, 800)
        self.content = dict.fromkeys(cells(self.screen), 0)
        self.shown = {}
        self.frames = []
        """For each video frame that was drawn: when, its age, its length and its area."""
        self.server_bytes = self.client_bytes = 0
        self.encoder_runs, self.serves_watchers = False, True
        self.start_seconds = 0.2
        self.room = math.inf
        """The most pixels for which there is memory."""
        self.relay = Relay(self)
        self._pictures, self._parser = deque(), client.ClientParser()
        self._encodings, self._changed, self._requested, self._continuous = (), set(self.content), [], None
        self._fences_out, self._send_size, self._pixel = 0, False, Rect()
        self._link_free_at = self._client_free_at = self._drawn_at = 0.0
        self._epoch, self._captured, self._wake_at = 0, {}, math.inf
        self._from_server(start := rfb.server_handshake(1280, 800, **handshake))
        self.client_bytes = len(start)
        del self.relay.to_client[:]
        self._from_client(rfb.CLIENT_HANDSHAKE + client.set_encodings(encodings or rfb.NOVNC_ENCODINGS))
        self._from_client(client.continuous_updates(self.screen, enable=True))
        self.run(1)

    def run(self, seconds, moving=None):
        """Lets time pass, while an area changes 30 times a second."""
        end = self.now + seconds
        for frame in range(int(seconds * 30) if moving else 0):
            self._after(frame / 30, self.draw, moving)
        while True:
            self._exchange()
            if not self._events or self._events[0][0] > end:
                self.now = end
                return
            self.now, _, action, arguments = heapq.heappop(self._events)
            action(*arguments)

    def draw(self, area):
        changed = cells(area & self.screen)
        self.content.update(dict.fromkeys(changed, next(self._order)))
        self._changed |= changed

    def resize(self, width, height):
        self.screen, self._send_size = Rect(0, 0, width, height), True
        self.content, self._changed = {}, set()
        self.draw(self.screen)

    def type(self, echo):
        self._from_client(struct.pack("!B?xxI", 4, True, ord("a")))
        self.draw(echo)

    def ask_for_a_pixel(self):
        self._from_client(client.update_request(Rect(0, 0, 1, 1), incremental=False))

    def freeze_client(self, seconds):
        self._client_free_at = self.now + seconds

    def crash_encoder(self):
        self.relay.video.encoder_failed(self.now)

    def quality(self):
        """The ways in which the client's cells differ from the screen's: by "video", "jpeg" or being "stale"."""
        seen = ((self.shown.get(cell, (None, None)), number) for cell, number in self.content.items())
        return {how if shown == number else "stale" for (shown, how), number in seen} - {"exact"}

    def _at(self, time, action, *arguments):
        heapq.heappush(self._events, (time, next(self._order), action, arguments))

    def _after(self, seconds, action, *arguments):
        self._at(self.now + seconds, action, *arguments)

    def _exchange(self):
        while True:
            deadline = self.relay.advance(self.now)
            assert deadline > self.now, "the relay would spin"
            sent, self.relay.to_server[:] = bytes(self.relay.to_server), b""
            for kind, message in self._parser.feed(sent):
                self._server_takes(kind, message)
            if not self._server_sends() and not sent:
                break
        if deadline != self._wake_at and deadline < math.inf:
            self._wake_at = deadline
            self._at(deadline, lambda: None)
        while self.relay.to_client:
            self._transmit(self.relay.to_client)

    # TigerVNC

    def _from_server(self, data):
        self.server_bytes += len(data)
        self.relay.from_server(data, self.now)

    def _server_takes(self, kind, message):
        if kind == client.SET_ENCODINGS:
            self._encodings = client.encodings_in(message)
        elif kind == client.FENCE:
            assert message[9:] == b"\1", "TigerVNC got the answer to a fence of the relay's"
            self._fences_out -= 1
        elif kind == client.CONTINUOUS_UPDATES and message[1]:
            self._continuous, self._requested = _area(message), []
        elif kind == client.CONTINUOUS_UPDATES:
            self._continuous = None
            self._from_server(rfb.END_OF_CONTINUOUS_UPDATES)
        elif kind == client.UPDATE_REQUEST and not message[1]:
            self._requested.append(_area(message))
            if _area(message).pixels > 1:
                self._changed |= cells(_area(message) & self.screen)
            else:
                self._pixel = _area(message)
            self._send_size = True
        elif kind == client.UPDATE_REQUEST and self._continuous is None:
            self._requested.append(_area(message))

    def _server_sends(self):
        if self._fences_out or not (self._requested or self._continuous is not None):
            return False
        if self._send_size:
            self._send_size, self._requested = False, []
            self._from_server(rfb.update(rfb.rectangle(*self.screen.xywh, -308, bytes(4))))
            return True
        wanted = [*self._requested, self._continuous or Rect()]
        parts = {rect_of(cell) & rect for rect in wanted if rect for cell in cells(rect) & self._changed}
        if any(self._pixel & rect for rect in wanted):
            parts.add(self._pixel)
            self._pixel = Rect()
        if not parts:
            return False
        lossy, rectangles = rfb.JPEG_QUALITY_6 in self._encodings, []
        for part in sorted(parts):
            [cell] = cells(part)
            length = (JPEG_CELL_BYTES if lossy else EXACT_CELL_BYTES) * part.pixels // CELL**2
            rectangles.append(rfb.rectangle(*part.xywh, rfb.TIGHT, b"\x90" + rfb.with_length(bytes(length))))
            is_whole = part.pixels > 1  # One pixel leaves the rest of its cell as it was.
            self._pictures.append(
                {cell: (self.content[cell], "jpeg" if lossy else "exact")} if is_whole else {}
            )
            if is_whole:
                self._changed.discard(cell)
        self._requested, self._fences_out = [], 2
        self._from_server(rfb.fence(b"\1") + rfb.update(*rectangles) + rfb.fence(b"\1"))
        return True

    # The encoder

    def has_room(self, area):
        return area.pixels <= self.room

    def start(self, area, *, has_input):
        if not (self.has_room(area) and (has_input or self.serves_watchers)):
            return False
        self.encoder_runs = True
        self._after(self.start_seconds, self._answer, self._epoch, Answer(), {})
        return True

    def stop(self, *, failed):
        self.encoder_runs = False
        self._epoch += 1

    def request(self, request):
        if request.key_frame:
            assert self.has_room(request.area)
            self._captured = {}
        self._capture(self._epoch, request, self.now + 0.085)

    def _capture(self, epoch, request, deadline):
        if epoch != self._epoch:
            return
        seen = {cell: self.content.get(cell) for cell in cells(request.area)}
        moved = Rect()
        for cell, _ in seen.items() - self._captured.items():
            moved |= rect_of(cell)
        if moved:
            self._captured = seen
            picture = bytes(max(FLOOR_FRAME_BYTES, min(BEST_FRAME_BYTES, request.frame_bytes)))
            body = struct.pack("!IId", len(picture) + 8, 0, self.now) + picture
            answer = Answer(moved, self.now, rfb.update(rfb.rectangle(*request.area.xywh, rfb.H264, body)))
            self._after(0.01, self._answer, epoch, answer, {cell: (n, "video") for cell, n in seen.items()})
        elif self.now < deadline:
            self._after(0.004, self._capture, epoch, request, deadline)
        else:
            self._answer(epoch, Answer(), {})

    def _answer(self, epoch, answer, picture):
        if epoch == self._epoch:
            before = len(self.relay.to_client)
            self.relay.video.encoder_answered(answer, self.now)
            if picture and answer.update in self.relay.to_client[before:]:
                self._pictures.append(picture)

    # The link and noVNC

    def _from_client(self, data):
        self.relay.from_client(data, self.now)

    def _transmit(self, stream):
        """Takes one message off the stream, and plans what the client does when it has arrived."""
        assert stream[0] in (0, 248), "the client got an EndOfContinuousUpdates that it did not ask for"
        rectangles, end = ([], 9 + stream[8]) if stream[0] == 248 else _read_update(stream)
        message, stream[:end] = bytes(stream[:end]), b""
        self.client_bytes += end
        self._link_free_at = max(self.now, self._link_free_at) + end * 8e-6 / self.mbit
        at = self._client_free_at = max(self._client_free_at, self._link_free_at + self.round_trip / 2)
        if message[0] == 248:
            self._at(at + self.round_trip / 2, self._from_client, rfb.fence(message[9:], flags=0))
            return
        at = self._client_free_at = max(at, self._drawn_at)
        for area, encoding, start in rectangles:
            if encoding == -308:
                enable = client.continuous_updates(area, enable=True)
                self._at(at + self.round_trip / 2, self._from_client, enable)
                continue
            if encoding == rfb.H264:
                self._drawn_at = at + self.draw_seconds
                [captured_at] = struct.unpack_from("!d", message, start + 8)
                self.frames.append((self._drawn_at, self._drawn_at - captured_at, end, area))
            self._at(max(at, self._drawn_at), self.shown.update, self._pictures.popleft())


def _read_update(stream):
    rectangles, at = [], 4
    for _ in range(int.from_bytes(stream[2:4])):
        x, y, width, height, encoding = struct.unpack_from("!4Hi", stream, at)
        at += 12
        if encoding == -224:
            break
        rectangles.append((Rect(x, y, x + width, y + height), encoding, at))
        if encoding == rfb.H264:
            at += 8 + int.from_bytes(stream[at : at + 4])
        elif encoding == rfb.TIGHT:
            low, high = stream[at + 1 : at + 3]
            at += 2 + low if low < 128 else 3 + (low & 127 | high << 7)
        else:
            at += 4
    return rectangles, at
