"""One viewer's connection, with no I/O: bytes and the time go in, and bytes come out."""

import math

from vdi_agent.display import client_messages as client
from vdi_agent.display import server_messages as server
from vdi_agent.display.flow import FlowControl
from vdi_agent.display.updates import UpdateRequests
from vdi_agent.display.video import Encoder, Video

_REQUESTS = (client.SET_ENCODINGS, client.UPDATE_REQUEST, client.CONTINUOUS_UPDATES)


class Relay:
    def __init__(self, encoder: Encoder | None) -> None:
        """Without an encoder, every byte passes unread."""
        self.to_client, self.to_server = bytearray(), bytearray()
        self._client_parser, self._server_parser = client.ClientParser(), server.ServerParser()
        self._flow = FlowControl()
        self._requests = UpdateRequests(self.to_server.extend, self._flow)
        self.video = encoder and Video(encoder, self._requests, self._flow, self._insert)
        self._inside_message = True
        self._held = b""
        self._painted_bytes = 0

    def from_client(self, data: bytes, now: float) -> None:
        if not self.video:
            self.to_server += data
            return
        for kind, message in self._client_parser.feed(data):
            if not self.video:
                self.to_server += message
            elif kind in _REQUESTS:
                self._requests.from_client(kind, message)
            elif kind == client.FENCE and client.answers_fence(message):
                if not self._flow.answered(message[9:], now):
                    self.to_server += message
                    self.video.detector.fence_answered(now)
            else:
                self.to_server += message
                self._observe(self.video, kind, message)
        if not self.video:
            self.to_server += self._client_parser.give_up()

    def from_server(self, data: bytes, now: float) -> None:
        view, start = memoryview(data), 0
        if self.video:
            for end, message in self._server_parser.feed(data):
                if not (message.kind == server.END_OF_CONTINUOUS_UPDATES and self._requests.is_own_end()):
                    self.to_client += view[start:end]
                self.to_client += self._held
                start, self._held, self._inside_message = end, b"", False
                if message.kind == server.LOGGED_IN:
                    self._requests.screen = message.screen
                elif message.kind == server.FENCE:
                    self.video.detector.fence_sent(now)
                    self._flow.server_fence_sent(self._painted_bytes, now)
                    self._painted_bytes = 0
                elif message.kind == server.UPDATE:
                    self._painted_bytes = sum(length for _, length in message.painted)
                    self.video.update_relayed(message, now)
            self._inside_message |= start < len(data)
            if self._server_parser.lost:
                self._stop_parsing()
                self.to_server += self._client_parser.give_up()
        self.to_client += view[start:]

    def advance(self, now: float) -> float:
        """Does what is due, and returns when to call again if nothing else happens."""
        if not self.video:
            return math.inf
        return min(self.video.advance(now), self._requests.advance(now))

    def _observe(self, video: Video, kind: int, message: bytes) -> None:
        video.has_input |= kind in (client.KEY, client.QEMU, client.POINTER)
        if kind in (client.KEY, client.QEMU) and client.edits_text(message):
            video.detector.key_typed()
        elif kind == client.UNPARSED or (
            kind == client.SET_PIXEL_FORMAT and not server.is_true_colour(message[4:])
        ):
            self._stop_parsing()

    def _insert(self, message: bytes) -> None:
        """Sends the client a message of our own, between two of the server's."""
        if self._inside_message:
            self._held += message
        else:
            self.to_client += message

    def _stop_parsing(self) -> None:
        if self.video and self.video.is_in_use:
            raise ConnectionAbortedError("a connection that carries video holds a message of an unknown kind")
        self.video = None
