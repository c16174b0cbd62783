"""Runs the copies of one command, shows their progress, and reports the result.

As in cp, a file that cannot be copied is reported and the others go on. A fault that would hit them all, such as
a full disk or a broken connection, ends the command.
"""

import asyncio
import contextlib
import errno
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import NamedTuple

import click

from vdi_operator.cli.gateway_client import Gateway, GatewayError
from vdi_operator.cli.terminal import Failure, note, say
from vdi_operator.policy.formatting import format_size

LINK_TO_FOLDER = "It is a link to a folder. To copy that folder, name the link as the source."

_PARALLEL_COPIES = 8
_REDRAW_SECONDS = 0.2
_LINE_WIDTH = 64


class Skipped(Exception):
    """One file cannot be copied."""


class Exists(Exception):
    """A file on this computer has the name already."""


class CopyOptions(NamedTuple):
    recursive: bool
    replace: bool
    skip_existing: bool


class Batch:
    exists = "It exists already. Pass --replace to replace it."

    def __init__(self, gateway: Gateway, options: CopyOptions) -> None:
        self.gateway = gateway
        self.recursive, self.replace, self._skip_existing = options
        self.problems: list[str] = []
        self.moved_bytes = 0
        self._jobs: list[tuple[object, Callable[[], Awaitable[None]], int | None]] = []
        self._files = self._bytes = self._existing = 0
        self._line_is_drawn = False

    def add(self, subject: object, copy: Callable[[], Awaitable[None]], size: int | None) -> None:
        """`subject` names the file in messages. A folder has no size."""
        self._jobs.append((subject, copy, size))

    @contextlib.contextmanager
    def attempt(self, subject: object) -> Iterator[None]:
        """Reports and swallows a fault that concerns only `subject`."""
        try:
            yield
        except Skipped as error:
            self._report(subject, str(error))
        except Exists as error:
            self._found_existing(
                error
            )  # It names the local file, which is the one that --replace would replace.
        except GatewayError as error:
            if error.field is None:
                raise Failure(f"{subject}: {error.message}") from error
            if error.field == "replace":
                self._found_existing(subject)
            else:
                self._report(subject, error.message)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise Failure(f"{subject}: This computer's disk is full.") from error
            self._report(subject, f"{error.strerror}.")

    async def run(self, destination: object) -> None:
        await self.copy(show_progress=True)
        if self._files or not self.problems:
            say(self.summary(destination))
        if self.problems:
            raise Failure(f"{_count(len(self.problems), 'item')} could not be copied.")

    def summary(self, destination: object) -> str:
        skipped = f", and skipped {_count(self._existing, 'existing file')}" if self._existing else ""
        return f"Copied {_count(self._files, 'file')} ({format_size(self._bytes)}) to {destination}{skipped}"

    async def copy(self, *, show_progress: bool) -> None:
        waiting = iter(self._jobs)

        async def work() -> None:
            for subject, copy, size in waiting:
                with self.attempt(subject):
                    await copy()
                    if size is not None:
                        self._files, self._bytes = self._files + 1, self._bytes + size

        workers = [asyncio.create_task(work()) for _ in range(_PARALLEL_COPIES)]
        drawing = [asyncio.create_task(self._draw_progress())] if show_progress else []
        try:
            await asyncio.gather(*workers)
        finally:
            for task in (*workers, *drawing):
                task.cancel()
            await asyncio.gather(*workers, *drawing, return_exceptions=True)
            self._clear_line()

    def _found_existing(self, subject: object) -> None:
        if self._skip_existing:
            self._existing += 1
        else:
            self._report(subject, self.exists)

    def _report(self, subject: object, reason: str) -> None:
        self.problems.append(f"{subject}: {reason}")
        self._clear_line()
        note(self.problems[-1])

    async def _draw_progress(self) -> None:
        sizes = [size for _, _, size in self._jobs if size is not None]
        total, began = format_size(sum(sizes)), time.monotonic()
        while sys.stderr.isatty():
            await asyncio.sleep(_REDRAW_SECONDS)
            speed = format_size(self.moved_bytes / (time.monotonic() - began))
            moved = format_size(self.moved_bytes)
            line = f"{self._files:,} of {_count(len(sizes), 'file')}, {moved} of {total}, {speed}/s"
            click.echo(f"\r{line:<{_LINE_WIDTH}}", nl=False, err=True)
            self._line_is_drawn = True

    def _clear_line(self) -> None:
        if self._line_is_drawn:
            click.echo(f"\r{'':<{_LINE_WIDTH}}\r", nl=False, err=True)
            self._line_is_drawn = False


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
