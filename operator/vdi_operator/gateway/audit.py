"""One JSON line on standard output for each sign-in, connection, change and refusal."""

import json
from datetime import UTC, datetime

from aiohttp import web

USER = web.RequestKey("user", str)
_LONGEST_VALUE = 300


def audit(request: web.BaseRequest, event: str, **details: object) -> None:
    """Never pass it a query string, a cookie or a body: those hold the secrets."""
    line = {
        "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "audit": event,
        "user": request.get(USER),
        "peer": request.remote,
        "forwardedFor": request.headers.get("X-Forwarded-For"),
        **details,
    }
    kept = {
        name: value[:_LONGEST_VALUE] if isinstance(value, str) else value
        for name, value in line.items()
        if value is not None
    }
    print(json.dumps(kept, default=str), flush=True)
