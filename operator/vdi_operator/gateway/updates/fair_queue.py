"""A queue of streams in which users take turns, so that one user's hundreds of streams keep nobody else waiting."""

from collections import OrderedDict

from vdi_operator.gateway.updates.stream import Stream


class FairQueue:
    def __init__(self) -> None:
        self._by_user: OrderedDict[str, dict[Stream, None]] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self._by_user)

    def __contains__(self, stream: Stream) -> bool:
        return stream in self._by_user.get(stream.principal.person.name, ())

    def add(self, stream: Stream) -> None:
        """A stream that is waiting already keeps its place."""
        self._by_user.setdefault(stream.principal.person.name, {})[stream] = None

    def discard(self, stream: Stream) -> None:
        if stream in self:
            user = stream.principal.person.name
            del self._by_user[user][stream]
            if not self._by_user[user]:
                del self._by_user[user]

    def pop(self) -> Stream:
        user, streams = next(iter(self._by_user.items()))
        self._by_user.move_to_end(user)
        self.discard(stream := next(iter(streams)))
        return stream
