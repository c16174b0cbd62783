"""Reads the people from a class list, as a registrar or a spreadsheet saves it.

A row is passed over only if it is empty, a title, or repeats another. Any other row that names nobody is a fault,
because with --prune a row that was skipped would cost a student their session.
"""

import csv
import io
from typing import NamedTuple

from vdi_operator.cli.roster.columns import BadList, Layout, Row, find_layout, rows_of
from vdi_operator.cli.roster.user_names import is_address, is_login, unwrap

MAX_BYTES = 2 << 20
MAX_PEOPLE = 2000
_MAX_FAULTS = 20
_MAX_QUOTED = 60


class Person(NamedTuple):
    user: str
    line: int


def read_class_list(data: bytes, *, encoding: str = "utf-8", column: str | None = None) -> list[Person]:
    """Returns each person once, and at least one. Raises `BadList` otherwise."""
    text = _decode(data, encoding)
    layout = find_layout(text, column)
    people: dict[str, Person] = {}
    faults: list[str] = []
    addresses = layout.holds_addresses
    for row in rows_of(text, layout.delimiter):
        if layout.header and row.line < layout.header.line:
            if _is_person_in_title(row, layout, layout.header):
                where = f"above the header on line {layout.header.line}"
                raise BadList(
                    f"Line {row.line}: {_quoted(row.text)} is {where}. Move it below, or delete it."
                )
            continue
        if layout.header and _repeats(row, layout.header):
            continue
        user = _user_in(row.cells, layout)
        addresses = addresses or (not people and is_address(user))
        if fault := _hides_rows(row, layout) or _names_nobody(row, layout, user, addresses):
            faults.append(f"Line {row.line}: {fault}")
        else:
            people.setdefault(user, Person(user, row.line))
        if len(people) > MAX_PEOPLE:
            raise BadList(f"The file has more than {MAX_PEOPLE} people. Split it into several rosters.")
        if len(faults) == _MAX_FAULTS:
            raise BadList(*faults, "The lines after that were not read.")
    if faults:
        raise BadList(*faults)
    if not people:
        raise BadList("The file has a header, and nobody below that.")
    return list(people.values())


def _decode(data: bytes, encoding: str) -> str:
    if len(data) > MAX_BYTES:
        raise BadList(
            f"The file is larger than {MAX_BYTES >> 20} MiB. Save only the columns that are needed."
        )
    advice = 'Save it as "CSV UTF-8", or pass --encoding, such as cp1252 or utf-16.'
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadList(f"Line {line}: this is not text in {encoding}. {advice}") from error
    except (LookupError, ValueError) as error:
        raise BadList(f'The file cannot be read as "{encoding}". {advice}') from error
    if "\0" in text:
        raise BadList(f"The file is not text in {encoding}. {advice}")
    return text.removeprefix("\ufeff")


def _is_person_in_title(row: Row, layout: Layout, header: Row) -> bool:
    """Sorting a sheet can move its header among the people. A line such as "Lecturer:,ada@example.com" is a title."""
    user = _user_in(row.cells, layout)
    if any(cell.endswith(":") for cell in row.cells):
        return False
    is_as_wide = sum(map(bool, row.cells)) >= sum(map(bool, header.cells))
    return is_address(user) or (not layout.holds_addresses and is_as_wide and is_login(user))


def _repeats(row: Row, header: Row) -> bool:
    """A list that was printed in pages, or joined from two, has its header more than once."""
    return [cell.casefold() for cell in row.cells if cell] == [
        cell.casefold() for cell in header.cells if cell
    ]


def _user_in(cells: list[str], layout: Layout) -> str:
    return unwrap(cells[layout.column].strip()) if layout.column < len(cells) else ""


def _names_nobody(row: Row, layout: Layout, user: str, addresses: bool) -> str | None:
    where = f'"{layout.header.cells[layout.column]}"' if layout.header else f"column {layout.column + 1}"
    if not user:
        return f"{_quoted(row.text)} has nothing under {where}. Fill that in, or delete the line."
    if not (is_address(user) if addresses else is_login(user)):
        kind = "one email address" if addresses else "a user name"
        return f"{_quoted(user)} under {where} is not {kind}. Correct it, or delete the line."
    # A first name that has slipped into the column would pass for a login, though never for an address.
    if layout.header and not addresses and any(row.cells[len(layout.header.cells) :]):
        return f'it has more cells than the header. Put quotation marks round any that has a "{layout.delimiter}".'
    return None


def _hides_rows(row: Row, layout: Layout) -> str | None:
    """A quotation mark that is not closed makes one cell of the lines below it, and so loses their people."""
    lines = list(io.StringIO(row.text, newline=""))
    if len(lines) == 1:
        return None
    others = {_user_in(line.split(layout.delimiter), layout) for line in lines} - {
        _user_in(row.cells, layout)
    }
    if _is_well_quoted(lines, layout.delimiter) and not any(map(is_address, others)):
        return None
    return "a quotation mark is not closed, so the lines below it run into this one."


def _is_well_quoted(lines: list[str], delimiter: str) -> bool:
    try:
        list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True


def _quoted(text: str) -> str:
    return f'"{text[:_MAX_QUOTED]}{"..." * (len(text) > _MAX_QUOTED)}"'
