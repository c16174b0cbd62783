"""A small RFB server that acts as the desktop of a stand-in Pod, and records the messages that it receives."""

import base64
import contextlib
import secrets
import socket
import struct
import threading
import zlib
from typing import Self

from vdi_testkit.clients import rfb
from vdi_testkit.clients.vnc import challenge_response
from vdi_testkit.vdi.sessions import Session, desktop_container
from vdi_testkit.waiting import eventually

NAME = "stand-in"
SIZE = (1024, 1024)
PIXEL = b"\x80\x80\x80\0"

_NO_SECURITY, _VNC_AUTHENTICATION = 1, 2
_KEY, _FENCE, _RESIZE = 4, 248, 251
_EXTENDED_DESKTOP_SIZE = -308
_HEADER_BYTES = {0: 20, 2: 4, 3: 10, 4: 8, 5: 6, 6: 8, 150: 10, _FENCE: 9, 250: 4, _RESIZE: 8, 255: 12}


class Peer:
    """One client's connection."""

    def __init__(self, connection: socket.socket) -> None:
        self.messages: list[bytes] = []
        """The client's messages, except update requests.

        An unknown message ends the connection, and only its first byte is recorded.
        """
        self.challenge = secrets.token_bytes(16)
        self.answer = b""
        self.shares = False
        self.sent_bytes = 0
        self.closed = False
        self.pixel_requests = 0
        """How often the client has asked for a single pixel, as the viewer's heartbeat does."""
        self.reading = threading.Event()
        """If a test clears this event, the server stops reading after the next message."""
        self.reading.set()
        self._connection = connection
        self._sending = threading.Lock()
        self._stream = connection.makefile("rb")

    def typed(self) -> str:
        """The characters whose keys the client has pressed."""
        keysyms = [
            int.from_bytes(message[4:]) for message in self.messages if message[:2] == bytes([_KEY, 1])
        ]
        return "".join(chr(keysym) for keysym in keysyms if keysym < 0x100)

    def copy(self, text: str) -> None:
        """Send the client a text, as when someone copies it on the desktop."""
        self._send(struct.pack("!BxxxI", rfb.SERVER_CUT_TEXT, len(text)) + text.encode("latin-1"))

    def offers(self) -> int:
        """How often the client has announced a new text on its clipboard."""
        return len(self._clipboard_messages(rfb.NOTIFY))

    def paste(self) -> str:
        """Fetch the text that the client has announced, as when someone pastes on the desktop."""
        earlier = len(self._clipboard_messages(rfb.PROVIDE))
        self._send(rfb.clipboard(rfb.REQUEST, kind=rfb.SERVER_CUT_TEXT))
        provided = eventually(
            lambda: self._clipboard_messages(rfb.PROVIDE)[earlier:], what="the client's text"
        )
        return zlib.decompressobj().decompress(provided[0][12:])[4:-1].decode()

    def announce_size(self, width: int, height: int, *, requested: bool = False) -> None:
        """Tell the client the screen's size, and so that it may ask for another. `requested` answers its request."""
        header = struct.pack("!BxHHHHHi", 0, 1, requested, 0, width, height, _EXTENDED_DESKTOP_SIZE)
        self._send(header + struct.pack("!BxxxIHHHHI", 1, 0, 0, 0, width, height, 0))

    def requested_sizes(self) -> list[tuple[int, int]]:
        return [struct.unpack("!HH", message[2:6]) for message in self.messages if message[0] == _RESIZE]

    def _clipboard_messages(self, action: int) -> list[bytes]:
        texts = [message for message in self.messages if message[0] == rfb.CUT_TEXT]
        return [message for message in texts if message[8:12] == (action | 1).to_bytes(4)]

    def hang_up(self) -> None:
        self.reading.set()
        with contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)

    def serve(self, password: str | None) -> None:
        with self._connection, self._stream, contextlib.suppress(OSError):
            self._connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._log_in(password):
                self._answer_messages()
        self.closed = True

    def _log_in(self, password: str | None) -> bool:
        self._send(rfb.VERSION)
        self._read(len(rfb.VERSION))
        self._send(bytes([1, _VNC_AUTHENTICATION if password else _NO_SECURITY]))
        self._read(1)
        if password:
            self._send(self.challenge)
            self.answer = self._read(16)
            if self.answer != challenge_response(self.challenge, password):
                self._send(struct.pack("!II", 1, 0))
                return False
        self._send(bytes(4))
        self.shares = any(self._read(1))
        pixel_format = struct.pack("!BB??HHHBBBxxx", 32, 24, False, True, 255, 255, 255, 0, 8, 16)
        self._send(struct.pack("!HH16sI", *SIZE, pixel_format, len(NAME)) + NAME.encode())
        return True

    def _answer_messages(self) -> None:
        updates: dict[bytes, bytes] = {}
        while self.reading.wait() and (message := self._read(1))[0] in _HEADER_BYTES:
            message += self._read(_HEADER_BYTES[message[0]] - 1)
            message += self._read(_body_bytes(message))
            if message[0] != rfb.UPDATE_REQUEST:
                self.messages.append(message)
            elif not message[1]:  # The screen never changes, so an incremental request waits for ever.
                if message not in updates:
                    width, height = struct.unpack("!HH", message[6:])
                    updates[message] = b"\0\0\0\1" + message[2:] + bytes(4) + PIXEL * (width * height)
                self._send(updates[message])
                self.pixel_requests += message == rfb.update_request()
            if message[0] == rfb.SET_ENCODINGS and struct.pack("!i", rfb.EXTENDED_CLIPBOARD) in message:
                self._send(rfb.capabilities(rfb.SERVER_CUT_TEXT))
        self.messages.append(message)

    def _send(self, data: bytes) -> None:
        with self._sending:
            self._connection.sendall(data)
            self.sent_bytes += len(data)

    def _read(self, count: int) -> bytes:
        if len(data := self._stream.read(count)) < count:
            raise ConnectionResetError
        return data


class VncServer:
    """The server, which listens while its `with` block lasts. If `password` is None, it asks for none."""

    def __init__(self, address: tuple[str, int], password: str | None) -> None:
        self.address = address
        self.password = password
        self.peers: list[Peer] = []

    @classmethod
    def of(cls, session: Session) -> Self:
        """A server at the address of the session's Pod, with the password that the Pod would be given."""
        pod = session.pod()
        container, password = desktop_container(pod), None
        for variable in container["env"]:
            if source := variable.get("valueFrom", {}).get("secretKeyRef"):
                secret = session.kube.get("Secret", source["name"])
                password = base64.b64decode(secret["data"][source["key"]]).decode()
                break
        return cls((pod["status"]["podIP"], container["ports"][0]["containerPort"]), password)

    def __enter__(self) -> Self:
        self._listener = socket.create_server(self.address, backlog=1024)
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()
        for peer in self.peers:
            peer.hang_up()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                self.peers.append(peer := Peer(self._listener.accept()[0]))
                threading.Thread(target=peer.serve, args=[self.password], daemon=True).start()


def _body_bytes(header: bytes) -> int:
    if header[0] == rfb.SET_ENCODINGS:
        return 4 * int.from_bytes(header[2:])
    if header[0] == rfb.CUT_TEXT:
        return abs(int.from_bytes(header[4:], signed=True))
    if header[0] == _FENCE:
        return header[8]
    return 16 * header[6] if header[0] == _RESIZE else 0
