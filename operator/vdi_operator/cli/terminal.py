"""Everything that the verbs print goes through here, so that text from the cluster cannot control a terminal."""

import contextlib
import json
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta

import click

_note_prefix = ContextVar("note_prefix", default="")
_shows_progress = ContextVar("shows_progress", default=True)


class Failure(click.ClickException):
    """Ends a verb with a message and exit code 1."""

    def __init__(self, message: str) -> None:
        super().__init__(plain(message))


def plain(text: str) -> str:
    """Escapes control characters, and invisible ones such as those that reverse the text."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def say(text: str) -> None:
    """Prints a result to stdout."""
    click.echo(plain(text))


def note(text: str) -> None:
    """Prints progress or advice to stderr, where it stays out of a pipe."""
    click.echo(plain(_note_prefix.get() + text), err=True)


@contextlib.contextmanager
def notes_about(subject: str) -> Iterator[None]:
    """Puts `subject` before each note of the current task, to tell apart those of tasks that run together."""
    token = _note_prefix.set(f"{subject}: ")
    try:
        yield
    finally:
        _note_prefix.reset(token)


def note_progress(text: str) -> None:
    if _shows_progress.get():
        note(text)


@contextlib.contextmanager
def without_progress() -> Iterator[None]:
    """Silences `note_progress` in the current task."""
    token = _shows_progress.set(False)
    try:
        yield
    finally:
        _shows_progress.reset(token)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], *, err: bool = False) -> None:
    lines = [[plain(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("   ".join(map(str.ljust, line, widths)).rstrip(), err=err)


def dump(value: object, style: str) -> None:
    """Prints data as JSON or YAML. Both escape everything but printable ASCII."""
    import yaml

    click.echo(json.dumps(value, indent=4) if style == "json" else yaml.safe_dump(value).rstrip("\n"))


def age(since: datetime) -> str:
    return short_duration(datetime.now(UTC) - since)


def short_duration(span: timedelta) -> str:
    """Rounds a duration down to one unit, such as 5m or 3d, as the AGE column needs."""
    seconds = max(0, int(span.total_seconds()))
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length}{unit}"
    return f"{seconds}s"


def confirm(warning: str) -> None:
    """Asks whether to go ahead, and ends the verb unless the answer is yes."""
    if not sys.stdin.isatty():
        raise Failure(f"{warning} Pass --yes to go ahead.")
    if not ask(f"{warning} Go ahead?"):
        raise click.Abort


def ask(question: str, *, default: bool = False) -> bool:
    # asyncio's handler would put Ctrl-C off until the question is answered.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return click.confirm(plain(question), default, err=True)
    finally:
        signal.signal(signal.SIGINT, handler)
