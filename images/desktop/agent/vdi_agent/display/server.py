"""Accepts viewers on the display port. Each has a thread and an encoder of its own, so none waits for another."""

import contextlib
import importlib.machinery
import logging
import math
import select
import socket
import threading
import time
from pathlib import Path

from vdi_agent.display.budget import Budget
from vdi_agent.display.encoder_process import EncoderProcess
from vdi_agent.display.relay import Relay

log = logging.getLogger(__name__)

_READ_BYTES = 120 * 1024
_MAX_UNSENT_BYTES = 256 * 1024
_READABLE = select.POLLIN | select.POLLHUP | select.POLLERR


def serve_display(listener: socket.socket, vnc_socket: Path) -> None:
    has_codec = importlib.machinery.PathFinder.find_spec("av") is not None
    budget = Budget()
    while True:
        try:
            viewer, _ = listener.accept()
            threading.Thread(target=_serve, args=(viewer, vnc_socket, budget, has_codec), daemon=True).start()
        except (OSError, RuntimeError) as error:
            # Running out of files or threads must not end the connections that are open.
            log.warning("cannot accept a viewer: %s", error)
            time.sleep(1)


def _serve(viewer: socket.socket, vnc_socket: Path, budget: Budget, has_codec: bool) -> None:
    encoder = EncoderProcess(budget)
    try:
        with viewer, socket.socket(socket.AF_UNIX) as x_server:
            viewer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            x_server.connect(str(vnc_socket))
            _pump(Relay(encoder if has_codec else None), viewer, x_server, encoder)
    except ConnectionAbortedError as error:
        log.warning("disconnected a viewer: %s", error)
    except OSError:
        pass  # Viewers and readiness probes hang up at any time.
    finally:
        encoder.stop(failed=False)


def _pump(relay: Relay, viewer: socket.socket, x_server: socket.socket, encoder: EncoderProcess) -> None:
    """Moves bytes until either side closes. A side is not read while the other has much left to take."""
    sides = (
        (viewer, relay.from_client, relay.to_client, x_server, relay.to_server),
        (x_server, relay.from_server, relay.to_server, viewer, relay.to_client),
    )
    while True:
        deadline = relay.advance(time.monotonic())
        poll = select.poll()
        for side, _, unsent, _, _ in sides:
            if unsent:
                with contextlib.suppress(BlockingIOError):
                    del unsent[: side.send(unsent, socket.MSG_DONTWAIT)]
        for side, _, unsent, _, backlog in sides:
            reads = select.POLLIN if len(backlog) < _MAX_UNSENT_BYTES else 0
            poll.register(side, reads | (select.POLLOUT if unsent else 0))
        # Fences pace the frames, but a client could answer them without reading.
        if encoder.socket and len(relay.to_client) < _MAX_UNSENT_BYTES:
            poll.register(encoder.socket, select.POLLIN)
        timeout = None if deadline == math.inf else max(0, deadline - time.monotonic()) * 1000
        readable = {descriptor for descriptor, events in poll.poll(timeout) if events & _READABLE}
        if encoder.socket and encoder.socket.fileno() in readable:
            _read_encoder(relay, encoder)
        for side, feed, _, other, backlog in sides:
            if side.fileno() in readable:
                if not (data := side.recv(_READ_BYTES)):
                    # The last bytes may be the release of a key, or the reason for a refusal.
                    other.settimeout(1)
                    other.sendall(backlog)
                    return
                feed(data, time.monotonic())


def _read_encoder(relay: Relay, encoder: EncoderProcess) -> None:
    assert relay.video
    try:
        answer = encoder.receive()
    except OSError:
        log.warning("the video encoder has ended. Motion is sent without it for a while.")
        relay.video.encoder_failed(time.monotonic())
    else:
        if answer:
            relay.video.encoder_answered(answer, time.monotonic())
