"""Clients of the agent in a desktop on a guest. They connect as the gateway does, and stay while a test goes on."""

import contextlib
import http.client
import re
import socket
import struct
import subprocess
import threading
import time
from collections.abc import Callable
from urllib.parse import quote

import websocket
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from vdi_testkit.clients import rfb
from vdi_testkit.clients.vnc import VncClient
from vdi_testkit.system_packages import ensure_programs
from vdi_testkit.vdi.agent import agent_credentials
from vdi_testkit.vdi.hibernation import GUEST_TIMEOUT, Person

H264, TIGHT, JPEG_QUALITY_6, LAST_RECT, FENCES, CONTINUOUS_UPDATES = 50, 7, -26, -224, -312, -313
FENCE_REQUEST = re.compile(rb"\xf8\0\0\0\x80\0\0([\0-\7])([\0-\x40])")
# A rectangle's encoding, length and flags, and then H.264's start code.
H264_RECTANGLE = re.compile(rb"\0\0\0\x32....\0\0\0[\0-\3]\0\0\0?\x01", re.DOTALL)


def _in_background(job: Callable[[], object]) -> None:
    """Run a job until its connection ends."""

    def run() -> None:
        with contextlib.suppress(OSError, ValueError, websocket.WebSocketException):
            job()

    threading.Thread(target=run, daemon=True).start()


class AgentClient(contextlib.ExitStack):
    """A client of the agent in the person's current Pod. Leaving its block ends what it has opened."""

    def __init__(self, person: Person) -> None:
        super().__init__()
        self._person = person
        self._address, self._token = agent_credentials(person.session)
        self._headers = {"Authorization": f"Bearer {self._token}"}

    def request(self, method: str, path: str, body: bytes | None = None) -> bytes:
        with contextlib.closing(http.client.HTTPConnection(*self._address)) as connection:
            connection.sock = self._dial()
            connection.request(method, path, body, self._headers)
            response = connection.getresponse()
            assert response.status < 300, (response.status, response.getheaders())
            return response.read()

    def messages(self, path: str, first: bytes = b"") -> list[str | bytes]:
        """Open a websocket, and return a list that grows with each message from the agent."""
        stream = self._websocket(path)
        received: list[str | bytes] = []
        if first:
            stream.send_binary(first)
        _in_background(lambda: received.extend(iter(stream.recv, "")))
        return received

    def ssh(self, command: str) -> subprocess.Popen[str]:
        """Start OpenSSH's client with a command, and return its process."""
        ensure_programs({"ssh": "openssh-client"})
        key = Ed25519PrivateKey.generate().private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
        stream = self._websocket(f"/ssh?hostKey={quote(key, safe='')}")
        options = ["-F/dev/null", "-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "-qn"]
        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.settimeout(GUEST_TIMEOUT)
            target = [f"-p{listener.getsockname()[1]}", "user@127.0.0.1"]
            process = subprocess.Popen(["ssh", *options, *target, command], stdout=subprocess.PIPE, text=True)
            self.enter_context(process)
            self.callback(process.kill)
            client = self.enter_context(listener.accept()[0])

        def send() -> None:
            while data := client.recv(65536):
                stream.send_binary(data)

        def receive() -> None:
            while data := stream.recv():
                assert isinstance(data, bytes)
                client.sendall(data)
            client.shutdown(socket.SHUT_WR)

        _in_background(send)
        _in_background(receive)
        return process

    def video(self) -> list[bytes]:
        """Connect a viewer, and return a list that grows with each H.264 rectangle."""
        viewer = VideoViewer(self._person.cluster.dial(self._address[0], 5901), self._token)
        self.callback(viewer.hang_up)
        _in_background(viewer.watch)
        return viewer.rectangles

    def _dial(self) -> socket.socket:
        return self._person.cluster.dial(*self._address, GUEST_TIMEOUT)

    def _websocket(self, path: str) -> websocket.WebSocket:
        connection = self.enter_context(self._dial())
        self.callback(_shut_down, connection)
        return websocket.create_connection(f"ws://agent{path}", socket=connection, header=self._headers)


class VideoViewer(VncClient):
    """Offers H.264 as noVNC does. It only searches the stream for fences and video, and decodes nothing."""

    def __init__(self, connection: socket.socket, password: str) -> None:
        super().__init__(connection, password, GUEST_TIMEOUT)
        self._socket = connection
        self.rectangles: list[bytes] = []

    def watch(self) -> None:
        encodings = rfb.set_encodings(H264, TIGHT, JPEG_QUALITY_6, LAST_RECT, FENCES, CONTINUOUS_UPDATES)
        self._socket.sendall(encodings + struct.pack("!B?4H", 150, True, 0, 0, *self.size))
        unread = b""
        while data := self._stream.read1(2**20):
            unread += data
            # An emulated desktop draws too slowly to count as moving, unless the link seems to be the cause.
            time.sleep(1)
            while fence := FENCE_REQUEST.search(unread):
                if (end := fence.end() + fence[2][0]) > len(unread):
                    break
                self.rectangles += H264_RECTANGLE.findall(unread[:end])
                flags, payload = bytes([fence[1][0] & 3]), unread[fence.start(2) : end]
                self._socket.sendall(b"\xf8" + bytes(6) + flags + payload)
                unread = unread[end:]

    def hang_up(self) -> None:
        _shut_down(self._socket)
        self.close()


def _shut_down(connection: socket.socket) -> None:
    """Closing alone would not wake a thread that is reading."""
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
