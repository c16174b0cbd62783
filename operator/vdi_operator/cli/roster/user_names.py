"""Turns a cell of a class list into a user name, and tells a name from whatever else a cell may hold."""

import re
import unicodedata

MAX_LENGTH = 254

# A copy from a web page or a PDF brings these along, and none of them shows in a spreadsheet.
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u202a\u202b\u202c\u2060\ufeff"))
# Autocorrect curls the apostrophe of o'brien@example.com.
_APOSTROPHES = dict.fromkeys(map(ord, "\u2018\u2019"), "'")
_WRAPPINGS = tuple(
    re.compile(pattern)
    for pattern in (
        r'=?"([^"]*)"',  # The formula ="0042" is how an export keeps a spreadsheet from dropping zeros.
        r"'(.*?)'?",  # So is a leading apostrophe.
        r"[^<>@]*<([^<>]*)>",
        r"(?i)mailto:(.*)",
    )
)
_ADDRESS = re.compile(r'[^\s@,;<>"()]+@[\w-]+(\.[\w-]+)*')
_LOGIN = re.compile(r'\w[^\s,;<>"()]*')
# A spreadsheet writes these where a value is missing, in a footer, or where it has taken a long ID for a number.
_NOT_A_LOGIN = re.compile(r"(?i)n/a|null|none|nan|tbd|unknown|total|[0-9]+\.0+|[0-9.]+e\+[0-9]+")


def tidy(cell: str) -> str:
    """The cell as a person reads it."""
    return unicodedata.normalize("NFC", cell).translate(_INVISIBLE | _APOSTROPHES).strip()


def unwrap(cell: str) -> str:
    """The user name in a tidy cell, without what a spreadsheet or a mail program puts around it."""
    for wrapping in _WRAPPINGS:
        if found := wrapping.fullmatch(cell):
            cell = found[1].strip()
    return cell


def is_address(name: str) -> bool:
    return _is_storable(name) and bool(_ADDRESS.fullmatch(name))


def is_login(name: str) -> bool:
    return _is_storable(name) and bool(_LOGIN.fullmatch(name)) and not _NOT_A_LOGIN.fullmatch(name)


def _is_storable(name: str) -> bool:
    return len(name) <= MAX_LENGTH and name.isprintable()
