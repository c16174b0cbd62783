"""Finds user names that probably mean the same person, although Kubernetes takes them for different people.

This is only ever used to warn. Access and ownership go by the exact name.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

_MAX_LISTED = 5
_LIKE_APOSTROPHES = "`\N{COMBINING ACUTE ACCENT}"


def _fold(name: str) -> str:
    """Drops letter case, white space, invisible characters and the quotes that a spreadsheet leaves."""
    letters = unicodedata.normalize("NFKC", name).casefold()
    return "".join(c for c in letters if unicodedata.category(c)[0] not in "CZ").strip("'\"<>")


def _parts(name: str) -> tuple[str, str]:
    """The name without an issuer's prefix, such as `oidc:` or `https://issuer#`, split before its mail domain."""
    folded = _fold(name)
    # Service accounts of one name in two namespaces are not one person.
    bare = folded if folded.startswith("system:") else re.split(r"[:#|\\]", folded)[-1] or folded
    local, _, domain = bare.partition("@")
    # "sean.o'brien" is often typed as "sean.obrien". In a service account's name, punctuation does matter.
    if not folded.startswith("system:"):
        local = (
            "".join(c for c in local if unicodedata.category(c)[0] != "P" and c not in _LIKE_APOSTROPHES)
            or local
        )
    return local, domain


class UserNames:
    """An index, so that comparing all names with each other does not take their number squared."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_local_part: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for name in set(names):
            local, domain = _parts(name)
            self._by_local_part[local][name] = domain

    def near(self, name: str) -> list[str]:
        """The other names that differ only in case, padding, punctuation, a prefix or a missing mail domain."""
        local, domain = _parts(name)
        return sorted(
            other
            for other, other_domain in self._by_local_part.get(local, {}).items()
            if other != name and (domain == other_domain or not (domain and other_domain))
        )


def quote_names(names: list[str]) -> str:
    more = len(names) - _MAX_LISTED
    return ", ".join(f'"{name}"' for name in names[:_MAX_LISTED]) + (f" and {more} more" if more > 0 else "")
