"""The SESSION:PATH side of a copy."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self
from urllib.parse import quote

import click

from vdi_operator.cli.parameters import ObjectName


@dataclass(frozen=True, slots=True)
class RemotePath:
    session: str
    """Empty in ":PATH", which stands for each session that -l selects."""
    names: tuple[bytes, ...]
    ends_in_slash: bool = False
    ends_in_dot: bool = False
    """As in cp, the source "folder/." stands for what the folder holds."""

    @classmethod
    def parse(cls, argument: str, *, many: bool = False) -> Self | None:
        """Returns None for a local path."""
        found = re.fullmatch(r"([a-z0-9][-a-z0-9.]*)?:(?:~(?:/|\Z))?(.*)", argument, re.DOTALL)
        if not found or Path(argument).drive:
            return None
        if many and found[1]:
            raise click.UsageError(f"With -l, leave the session out of {argument!r}, as in :Documents.")
        if not (many or found[1]):
            return None
        session, path = ObjectName().convert(found[1], None, None) if found[1] else "", os.fsencode(found[2])
        parts = path.split(b"/")
        if path.startswith(b"/") or b".." in parts:
            raise click.UsageError(
                f'The path in {argument!r} must be relative to the home, without "..", as in {session}:Documents.'
            )
        names = tuple(name for name in parts if name not in (b"", b"."))
        return cls(session, names, parts[-1] in (b"", b"."), path.rstrip(b"/").endswith(b"/."))

    def __truediv__(self, name: bytes) -> Self:
        return replace(self, names=(*self.names, name), ends_in_slash=False, ends_in_dot=False)

    def __str__(self) -> str:
        return f"{self.session}:{b'/'.join(self.names).decode(errors='backslashreplace')}"

    @property
    def route(self) -> str:
        return "files/" + quote(b"/".join(self.names))
