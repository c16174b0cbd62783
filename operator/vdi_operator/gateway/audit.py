"""The audit log: one JSON line on standard output for each sign-in, connection, transfer, change and refusal."""

import json
from datetime import UTC, datetime

from aiohttp import web

USER = web.RequestKey("user", str)
_MAX_VALUE_LENGTH = 300


class Uncut(str):
    """A value that is logged whole. Its length must be bounded already."""


def audit(request: web.BaseRequest, event: str, **details: object) -> None:
    """Writes one audit line. Never pass a query string, a cookie or a body, because they hold secrets."""
    sender = {
        "user": request.get(USER),
        "peer": request.remote,
        "forwardedFor": request.headers.get("X-Forwarded-For"),
    }
    audit_without_request(event, **sender | details)


def audit_without_request(event: str, **details: object) -> None:
    line = {"time": datetime.now(UTC).isoformat(timespec="milliseconds"), "audit": event, **details}
    kept = {
        name: value[:_MAX_VALUE_LENGTH] if isinstance(value, str) and not isinstance(value, Uncut) else value
        for name, value in line.items()
        if value is not None
    }
    print(json.dumps(kept, default=str), flush=True)
