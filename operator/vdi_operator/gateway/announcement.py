"""The administrators' announcement, which is read from a ConfigMap."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from vdi_operator.api.meta import Meta

log = logging.getLogger(__name__)

MAX_LENGTH = 1000


@dataclass(frozen=True, slots=True)
class Announcement:
    meta: Meta
    message: str | None

    @classmethod
    def read(cls, body: Mapping[str, Any]) -> Self:
        meta, data = Meta.read(body), body.get("data") or {}
        if data and "message" not in data:
            log.warning('ConfigMap %s is not shown, because it has no key "message".', meta.key)
        # A ConfigMap that was made from a file keeps the file's byte order mark and line ends.
        message = "\n".join(data.get("message", "").removeprefix("\ufeff").strip().splitlines())
        if len(message) > MAX_LENGTH:
            log.warning("Only the first %d characters of ConfigMap %s are shown.", MAX_LENGTH, meta.key)
            message = f"{message[:MAX_LENGTH]}…"
        return cls(meta, message or None)
