"""The errors that the gateway answers with. Each HTTP status has a stable code that scripts can rely on."""

import json

from aiohttp import web

_MAX_QUOTED_LENGTH = 400

CODES = {
    400: "bad_request",
    401: "unauthenticated",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    409: "conflict",
    413: "too_large",
    422: "invalid",
    429: "too_many",
    500: "internal",
    502: "desktop_unreachable",
    503: "unavailable",
    507: "home_full",
}
LOCKED = "locked"
"""The code of the 403 that a locked person gets."""


class HttpError(Exception):
    """An error response. Its message is shown to the client, so it must hold nothing secret.

    The optional parts are described in the model `Fault`.
    """

    def __init__(
        self,
        status: int,
        message: str,
        field: str | None = None,
        *,
        suggestion: str | None = None,
        detail: str | None = None,
        code: str | None = None,
    ) -> None:
        super().__init__(message)
        self.field = field
        self.suggestion = suggestion
        self.detail = detail
        self.status = status
        self.code = code or CODES[status]


def json_error(error: HttpError) -> web.Response:
    optional = {"field": error.field, "suggestion": error.suggestion, "detail": error.detail}
    fault = {"code": error.code, "message": str(error)} | {
        name: text for name, text in optional.items() if text
    }
    return web.json_response({"error": fault}, status=error.status)


def quoted(value: object) -> str:
    """Formats a value from outside for a message: in quotes, on one line, in ASCII and of a bounded length."""
    text = json.dumps(value)
    return text if len(text) <= _MAX_QUOTED_LENGTH else f"{text[:_MAX_QUOTED_LENGTH]}..."


def no_such_session() -> HttpError:
    """Also used for a session that the person may not see, so the message names no session."""
    return HttpError(404, "There is no such desktop, or it is not shared with you.")
