"""Settles the letter case of user names. To Kubernetes, Ada@Uni.Example is not ada@uni.example.

Registrars write the first and most identity providers the second, and a session for the wrong one is invisible
to its student. Some providers do keep capitals, so the choice is never made silently.
"""

import sys
from collections.abc import Sequence

from vdi_operator.cli.roster.class_list import Person
from vdi_operator.cli.terminal import Failure, ask, note

_MAX_SHOWN = 5


def should_lower_case(people: Sequence[Person], tutors: Sequence[str]) -> bool:
    """Warns of names that have capitals, and asks what to do. With nobody to ask, it ends the verb."""
    places = [(f"Line {person.line}", person.user) for person in people]
    places += [("--tutor", tutor) for tutor in tutors]
    capitals = [
        f'{place}: "{user}" is not "{user.lower()}".' for place, user in places if user != user.lower()
    ]
    if not capitals:
        return False
    note("Warning: Kubernetes tells capitals from small letters, and most people sign in with small ones.")
    for line in capitals[:_MAX_SHOWN]:
        note(line)
    if more := capitals[_MAX_SHOWN:]:
        note(f"There are {len(more)} more.")
    if not sys.stdin.isatty():
        raise Failure("Pass --lower-case, or --keep-case if they sign in as written. Nothing was changed.")
    return ask("Lower the case of these names?", default=True)
