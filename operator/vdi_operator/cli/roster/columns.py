"""Finds a class list's delimiter, its header, and the column that holds the user names.

csv.Sniffer guesses from how regular the lines are, which a title above the header defeats. Here each delimiter is
tried instead, and the one wins that gives a row with a heading such as "Email".
"""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from vdi_operator.cli.roster.user_names import is_address, tidy, unwrap

DELIMITERS = ",;\t|"
_HEADER_WITHIN_ROWS = 100
_LONGEST_HEADING = 100
_ADDRESS_HEADINGS = {"email", "emailaddress", "mail"}
_LOGIN_HEADINGS = {"user", "username", "userid", "login", "loginid", "netid", "upn", "userprincipalname"}
# This finds "Student email", "E-Mail-Adresse" and "primaryEmail", and not "Mailing address".
_MENTIONS_MAIL = re.compile(r"(?:(?<![a-zA-Z])(?:[eE][-_ ]?)?|(?<=[a-z])E-?)(?i:mail)(?![a-z])")


class BadList(Exception):
    """The class list cannot be used. Each argument is one fault, which names its line if it has one."""


class Row(NamedTuple):
    line: int
    """The line that it begins on. A quoted cell can go on for several."""
    cells: list[str]
    text: str


@dataclass(frozen=True, slots=True)
class Layout:
    delimiter: str
    header: Row | None
    column: int
    holds_addresses: bool
    """True if the heading, or the lack of one, says that every user name is an email address."""


def rows_of(text: str, delimiter: str) -> Iterator[Row]:
    """Yields the rows that are not empty, with tidy cells."""
    lines = io.StringIO(text, newline="")
    reader, line, offset = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1, 0
    try:
        for cells in reader:
            if any(cells) and any(tidied := [tidy(cell) for cell in cells]):
                yield Row(line, tidied, text[offset : lines.tell()].rstrip("\r\n"))
            line, offset = reader.line_num + 1, lines.tell()
    except csv.Error as error:
        raise BadList(f"Line {line}: {error}. Look for a quotation mark that is not closed.") from error


def find_layout(text: str, wanted: str | None) -> Layout:
    """`wanted` is the heading that --column gives."""
    tops = {each: list(itertools.islice(rows_of(text, each), _HEADER_WITHIN_ROWS)) for each in DELIMITERS}
    headers = [
        _Header(delimiter, row, below, columns)
        for delimiter, rows in tops.items()
        for row, below in itertools.zip_longest(rows, rows[1:])
        if (columns := _user_columns(row, wanted))
    ]
    if headers:
        return max(headers, key=_Header.likelihood).layout(wanted)
    if not tops[","]:
        raise BadList("The file is empty.")
    if wanted:
        raise BadList(f'No column has the heading "{wanted}".')
    for delimiter, rows in tops.items():
        addresses = [
            index for index, cell in enumerate(rows[0].cells if rows else ()) if is_address(unwrap(cell))
        ]
        # A lone first row could be a title such as "Lecturer,ada@example.com", so the second must agree.
        if len(addresses) == 1 and all(_has_address_at(row, addresses[0]) for row in rows[1:2]):
            return Layout(delimiter, None, addresses[0], holds_addresses=True)
    raise BadList(
        f'Line {tops[","][0].line}: no column has a heading such as "Email" or "Username", here or below.'
        " Pass --column with the heading of the one that holds the user names."
    )


class _Header(NamedTuple):
    """A row that may be the header, if the file has that delimiter."""

    delimiter: str
    row: Row
    below: Row | None
    columns: list[int]

    def likelihood(self) -> tuple[bool, bool, bool, int]:
        """A title can mention email too, and is passed over for a later row that fits better."""
        is_wide = sum(map(bool, self.row.cells)) > 1
        is_usual = _key(self.row.cells[self.columns[0]]) in _ADDRESS_HEADINGS | _LOGIN_HEADINGS
        heads_address = self.below is not None and _has_address_at(self.below, self.columns[0])
        return heads_address or (is_usual and is_wide), is_usual, is_wide, -self.row.line

    def layout(self, wanted: str | None) -> Layout:
        headings = [self.row.cells[column] for column in self.columns]
        if len(headings) > 1:
            quoted = " and ".join(f'"{heading}"' for heading in headings)
            can_choose = not wanted and len(set(map(_key, headings))) > 1
            advice = "Pass --column with the one that people sign in with." if can_choose else "Rename one."
            raise BadList(f"Line {self.row.line}: {quoted} could each hold the user names. {advice}")
        return Layout(self.delimiter, self.row, self.columns[0], _is_about_mail(headings[0]))


def _user_columns(row: Row, wanted: str | None) -> list[int]:
    if any(is_address(unwrap(cell)) for cell in row.cells):
        return []  # This is a person, or a line such as "Lecturer's email,ada@example.com".
    return [index for index, cell in enumerate(row.cells) if _names_users(cell, wanted)]


def _names_users(heading: str, wanted: str | None) -> bool:
    if not 0 < len(heading) <= _LONGEST_HEADING:
        return False
    if wanted:
        return _key(heading) == _key(wanted)
    if heading.endswith(":") or any(mark in heading for mark in f"@{DELIMITERS}"):
        return False  # This is a label in a title, or several headings that have another delimiter.
    return _key(heading) in _LOGIN_HEADINGS or _is_about_mail(heading)


def _is_about_mail(heading: str) -> bool:
    return _key(heading) in _ADDRESS_HEADINGS or bool(_MENTIONS_MAIL.search(heading))


def _has_address_at(row: Row, column: int) -> bool:
    return column < len(row.cells) and is_address(unwrap(row.cells[column]))


def _key(heading: str) -> str:
    """Headings are compared without regard to letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", heading).casefold() or heading
