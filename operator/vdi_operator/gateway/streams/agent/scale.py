"""Passes a viewer's requests for a scale to the agent, and tells the viewer when each has been carried out.

Every template allows this route, so it must carry no data. Only three numbers go in, and nothing comes out.
"""

import re

from vdi_operator.gateway.streams.connections import CloseReason

_REQUEST = re.compile(rb"([12][0-9][0-9]|300)( [1-9][0-9]{1,3}){2}")
"""The scale in percent, and the screen's width and height."""


class ScaleExchange:
    """The two filters of one websocket, on which requests and answers take turns."""

    def __init__(self) -> None:
        self._unanswered: bytes | None = None

    def request(self, message: bytes) -> bytes | CloseReason:
        if self._unanswered or not _REQUEST.fullmatch(message):
            return CloseReason.PROTOCOL_ERROR
        self._unanswered = message
        return message

    def answer(self, _message: bytes) -> bytes | CloseReason:
        request, self._unanswered = self._unanswered, None
        return request or CloseReason.DESKTOP_CLOSED
