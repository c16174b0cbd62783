"""Counts a server's calls to the API server. It is apart from the client so that the CLI need not import it."""

from functools import cache

from prometheus_client import Counter

_REQUESTS = Counter("vdi_api_requests", "Calls to the API server, watches aside.", ["method", "code"])
_series = cache(_REQUESTS.labels)


def count_request(method: str, code: str) -> None:
    _series(method, code).inc()
