"""Ends each open connection once its authorization no longer holds, at almost no cost while nothing changes.

A replica holds thousands of connections, and deciding on one takes far longer than a dictionary lookup. So a
connection has no task or timer here, and is checked again only when something that it depends on has changed:

- The caches report changes, each under a topic, such as one session or one user's locks.
- What has no event, such as the time or a closed socket, is compared once a second, in one loop for all connections.

The same loop runs the checks. A burst of changes therefore costs each connection one check a second at most.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Generic, Protocol, TypeVar

from vdi_operator.gateway.pacer import Pacer

Reason_co = TypeVar("Reason_co", covariant=True)
Reason = TypeVar("Reason")

TICK_SECONDS = 1
# A template's edit concerns every connection. Checking them all in one go would stall the desktops' traffic.
_CHECKS_BETWEEN_PAUSES = 20
_LOOKS_BETWEEN_PAUSES = 200


class Supervised(Protocol[Reason_co]):
    def topics(self) -> Sequence[Hashable]:
        """What the connection depends on, for its whole life."""

    def is_due(self, now: float) -> bool:
        """True if something without an event may have changed. This runs every second, so it must be cheap."""

    def reason_to_close(self) -> Reason_co | None: ...


class Supervisor(Generic[Reason]):
    def __init__(self, shared_state: Callable[[], object]) -> None:
        """Every connection is checked when the result of `shared_state` changes."""
        self._shared_state = shared_state
        self._endings: dict[Supervised[Reason], asyncio.Future[Reason]] = {}
        self._by_topic: dict[Hashable, set[Supervised[Reason]]] = {}
        self._unchecked: set[Supervised[Reason]] = set()
        self._changed_topics: set[Hashable] = set()
        self._pacer = Pacer()  # With a shared one, the end of an access would wait behind portals.
        self._loop: asyncio.Task[None] | None = None

    def changed(self, topic: Hashable) -> None:
        if topic in self._by_topic:
            self._changed_topics.add(topic)

    @contextlib.contextmanager
    def supervising(self, connection: Supervised[Reason]) -> Iterator[asyncio.Future[Reason]]:
        """Yields a future that gets the reason to close the connection."""
        ending = self._endings[connection] = asyncio.get_running_loop().create_future()
        topics = tuple(set(connection.topics()))  # It is kept throughout, and a set is four times the size.
        for topic in topics:
            self._by_topic.setdefault(topic, set()).add(connection)
        # Access may have ended since the request was admitted, such as during a slow handshake.
        self._unchecked.add(connection)
        # The loop is not one of the process's jobs, because those are cancelled before connections are closed.
        if self._loop is None or self._loop.done():
            self._loop = asyncio.create_task(self._run())
        try:
            yield ending
        finally:
            del self._endings[connection]
            self._unchecked.discard(connection)
            for topic in topics:
                self._by_topic[topic].remove(connection)
                if not self._by_topic[topic]:
                    del self._by_topic[topic]

    async def _run(self) -> None:
        state = self._shared_state()
        while self._endings:
            await asyncio.sleep(TICK_SECONDS)
            before, state = state, self._shared_state()
            due = await self._take_due() if state == before else list(self._endings)
            async for some in self._pacer.batches(due, _CHECKS_BETWEEN_PAUSES):
                for connection in some:
                    self._check(connection)

    async def _take_due(self) -> list[Supervised[Reason]]:
        now = time.time()
        async for some in self._pacer.batches(list(self._endings), _LOOKS_BETWEEN_PAUSES):
            self._unchecked.update([connection for connection in some if connection.is_due(now)])
        due, self._unchecked = self._unchecked, set()
        while self._changed_topics:
            due.update(self._by_topic.get(self._changed_topics.pop(), ()))
        return list(due)

    def _check(self, connection: Supervised[Reason]) -> None:
        ending = self._endings.get(connection)
        if ending is None or ending.done():
            return
        try:
            if reason := connection.reason_to_close():
                ending.set_result(reason)
        except Exception as error:  # A check that fails must end its own connection, and not this loop.
            ending.set_exception(error)
