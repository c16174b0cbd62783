"""A path in a home. It is bytes, as a Linux file name need not be UTF-8."""

import re
from dataclasses import dataclass
from typing import Self
from urllib.parse import quote, unquote_to_bytes

from vdi_operator.gateway.errors import HttpError

_MAX_NAME_BYTES = 255
_MAX_PATH_BYTES = 4096
# Control characters, slashes, and the marks that reverse text and so can disguise a file's extension.
_UNSAFE_IN_NAME = re.compile(r"[\x00-\x1f\x7f-\x9f/\\\u202a-\u202e\u2066-\u2069\ufffd]")


@dataclass(frozen=True, slots=True)
class HomePath:
    names: tuple[bytes, ...]
    ends_in_slash: bool

    @classmethod
    def parse(cls, encoded: str) -> Self:
        path = unquote_to_bytes(encoded.encode(errors="surrogateescape"))
        names = tuple(name for name in path.split(b"/") if name not in (b"", b"."))
        if path.startswith(b"/") or b".." in names:
            raise HttpError(
                422, 'A path is relative to the home. It cannot start with "/" or hold "..".', "path"
            )
        if b"\0" in path:
            raise HttpError(422, "A path cannot hold a NUL byte.", "path")
        if any(len(name) > _MAX_NAME_BYTES for name in names):
            raise HttpError(422, f"A name can have at most {_MAX_NAME_BYTES} bytes.", "path")
        if len(path) > _MAX_PATH_BYTES:
            raise HttpError(422, f"A path can have at most {_MAX_PATH_BYTES} bytes.", "path")
        return cls(names, path.endswith(b"/"))

    @property
    def at_agent(self) -> str:
        return "/files/" + quote(b"/".join(self.names))

    @property
    def text(self) -> str:
        r"""Has a byte that is not UTF-8 as \xe9, and a backslash as \\, so that no two paths read the same."""
        return b"/".join(self.names).replace(b"\\", b"\\\\").decode(errors="backslashreplace") or "."

    def content_disposition(self, suffix: str = "") -> str:
        last = self.names[-1].decode(errors="replace") if self.names else "home"
        name = _UNSAFE_IN_NAME.sub("_", last) + suffix
        plain = re.sub(r"[^A-Za-z0-9 ._()+-]", "_", name)
        return f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name, safe='')}"
