"""The one shape in which the gateway says no."""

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
}


class Refusal(Exception):
    """The message is fit to show to whoever asked."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = CODES[status]


def no_such_session() -> Refusal:
    """Also for one that the person may not see, so it names nothing."""
    return Refusal(404, "There is no such desktop, or it is not shared with you.")
