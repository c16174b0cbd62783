"""Marks the streams that a change concerns, and sends each its message, from one task for all of them.

Three queues take turns, so that none can starve another: changes that concern a few people, new streams, and changes
that concern many. The last are sent in rounds. What changes during a round waits for the next one, so a burst costs
each stream a message a round.
"""

import asyncio
import contextlib
import itertools
import logging
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from aiohttp import WSMsgType, web

from vdi_operator.api.meta import Key
from vdi_operator.gateway.pacer import Pacer
from vdi_operator.gateway.streams.close_reasons import CloseReason
from vdi_operator.gateway.updates.fair_queue import FairQueue
from vdi_operator.gateway.updates.stream import Stream
from vdi_operator.gateway.updates.topics import Topic

log = logging.getLogger(__name__)

_MANY_STREAMS = 50
_MARKS_IN_A_STEP = 200
_HEARTBEATS_IN_A_STEP = 8
# A client with more unread bytes than this gets no further message, and its changes wait as marks.
_MAX_UNSENT_BYTES = 16 * 1024


def new_socket() -> web.WebSocketResponse:
    """A write to it never waits for the client, and it has neither a timer nor a compressor of its own."""
    return web.WebSocketResponse(compress=False, max_msg_size=1024, writer_limit=sys.maxsize, autoping=False)


async def answer_pings(socket: web.WebSocketResponse, transport: asyncio.Transport) -> CloseReason:
    """Returns when the client leaves. aiohttp's own pongs would pile up for a client that does not read."""
    while (message := await socket.receive()).type in (WSMsgType.PING, WSMsgType.PONG):
        if message.type is WSMsgType.PING and not (transport.is_closing() or _is_behind(transport)):
            await socket.pong(message.data)
    return CloseReason.CLIENT_LEFT


def _is_behind(transport: asyncio.Transport) -> bool:
    return transport.get_write_buffer_size() > _MAX_UNSENT_BYTES


class _Subscribers(dict[Stream, None]):
    """A large dict takes a third of a set's memory. Streams refer to this, and so keep no copy of the topic."""

    __slots__ = ("topic",)

    def __init__(self, topic: Topic) -> None:
        self.topic = topic


@dataclass(slots=True)
class _Client:
    socket: web.WebSocketResponse
    transport: asyncio.Transport
    subscriptions: tuple[_Subscribers, ...] = ()

    async def send(self, message: str) -> None:
        if not (self.socket.closed or self.transport.is_closing()):
            with contextlib.suppress(ConnectionError):
                await self.socket.send_str(message)


class Dispatcher:
    def __init__(self, pacer: Pacer) -> None:
        self.is_in_touch = True
        self._pacer = pacer
        self._clients: dict[Stream, _Client] = {}
        self._subscribers: dict[Topic, _Subscribers] = {}
        self._for_next_round: dict[Topic, Key | None] = {}
        self._urgent, self._new, self._round = self._queues = [FairQueue() for _ in range(3)]
        self._behind: set[Stream] = set()
        self._has_work = asyncio.Event()
        self._busy: Stream | None = None

    @contextlib.contextmanager
    def serving(
        self, stream: Stream, socket: web.WebSocketResponse, transport: asyncio.Transport
    ) -> Iterator[None]:
        self._clients[stream] = _Client(socket, transport)
        self._enqueue(self._new, stream)
        try:
            yield
        finally:
            self._subscribe(stream, set())
            del self._clients[stream]
            self._behind.discard(stream)
            for queue in self._queues:
                queue.discard(stream)

    def changed(self, topic: Topic, key: Key | None = None, *, in_bulk: bool = False) -> None:
        """`key` is that of the session which has changed, for a topic about an audience."""
        # A stream that is between two steps of its message may show things that it is not subscribed to yet.
        if self._busy and self._busy.has_new_topics and self._busy in self._clients:
            self._subscribe(self._busy, self._busy.topics())
        subscribers = self._subscribers.get(topic, ())
        if subscribers and (in_bulk or len(subscribers) > _MANY_STREAMS):
            earlier = self._for_next_round.get(topic)
            self._for_next_round[topic] = min(earlier, key) if earlier and key else key
            self._has_work.set()
        else:
            for stream in subscribers:
                stream.mark(topic, key)
                self._enqueue(self._urgent, stream)

    def refresh(self, stream: Stream) -> None:
        """Sends a stream what follows from its permissions. That is urgent only if it may end an access."""
        if stream in self._clients and stream not in self._new:
            self._enqueue(self._urgent if stream.shows_by_permission else self._new, stream)

    def retry_slow_readers(self) -> None:
        while self._behind:
            self._enqueue(self._round, self._behind.pop())

    async def run(self) -> None:
        turns = itertools.cycle(self._queues)
        while True:
            await self._has_work.wait()
            if not self._round:
                await self._begin_round()
            if any(self._queues):
                await self._update(next(filter(None, turns)).pop())
                await self._pacer.pause()
            elif not self._for_next_round:
                self._has_work.clear()

    async def send_heartbeats(self, seconds: int) -> None:
        """A browser cannot see a websocket's pings, so it takes a message to tell it that its connection is alive."""
        loop = asyncio.get_running_loop()
        while True:
            began, clients = loop.time(), list(self._clients.values())
            for count, client in enumerate(clients):
                if count % _HEARTBEATS_IN_A_STEP == 0:
                    await asyncio.sleep(began + seconds * count / len(clients) - loop.time())
                if not client.transport.is_closing() and not _is_behind(client.transport):
                    await client.send("{}")
            await asyncio.sleep(began + seconds - loop.time())

    def _enqueue(self, queue: FairQueue, stream: Stream) -> None:
        queue.add(stream)
        self._has_work.set()

    async def _begin_round(self) -> None:
        topics, self._for_next_round, marked = self._for_next_round, {}, 0
        for topic, key in topics.items():
            for stream in list(self._subscribers.get(topic, ())):
                if stream in self._clients:
                    stream.mark(topic, key)
                    self._round.add(stream)
                if (marked := marked + 1) % _MARKS_IN_A_STEP == 0:
                    await self._pacer.pause()

    async def _update(self, stream: Stream) -> None:
        client = self._clients[stream]
        if client.transport.is_closing():
            return
        if _is_behind(client.transport):
            self._behind.add(stream)
            return
        self._busy = stream
        try:
            message = await stream.next_message(is_in_touch=self.is_in_touch)
        except (
            Exception
        ):  # One stream's failure must not end all others. Its page says that it has lost touch.
            log.exception("Cannot update a portal")
            client.transport.abort()
            return
        finally:
            self._busy = None
        if stream.has_new_topics and stream in self._clients:
            self._subscribe(stream, stream.topics())
        if message:
            await client.send(message)

    def _subscribe(self, stream: Stream, topics: set[Topic]) -> None:
        client, stream.has_new_topics = self._clients[stream], False
        for subscribers in client.subscriptions:
            if subscribers.topic not in topics:
                del subscribers[stream]
                if not subscribers:
                    del self._subscribers[subscribers.topic]
        for topic in topics:
            if topic not in self._subscribers:
                self._subscribers[topic] = _Subscribers(topic)
            self._subscribers[topic][stream] = None
        client.subscriptions = tuple(self._subscribers[topic] for topic in topics)
