"""`vdi lock` says what it changed."""

import pytest
from samples import session

from vdi_operator.api.lock import LockSpec
from vdi_operator.cli.commands.lock import _has_yet_to_stop
from vdi_operator.cli.locking import describe_change

PLAIN = LockSpec(user="ada")
HELD = LockSpec(user="ada", hold=True)
WITH_MESSAGE = LockSpec(user="ada", message="Call us.")


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        (None, PLAIN, "locked."),
        (None, HELD, "locked, and their data is on hold."),
        (HELD, HELD, "still locked, and their data is on hold. Nothing changed."),
        (HELD, PLAIN, "still locked. The hold on their data is lifted."),
        (PLAIN, WITH_MESSAGE, "still locked. The message is changed."),
        (WITH_MESSAGE, HELD, "still locked. Their data is now on hold. The message is removed."),
    ],
)
def test_each_change_to_a_lock_is_named(before, after, words):
    assert describe_change("ada", before, after) == f'"ada" is {words}'


@pytest.mark.parametrize(
    ("status", "is_named"),
    [
        ({"phase": "Running", "podName": "ada"}, True),
        ({"phase": "Pending"}, True),
        ({"phase": "Suspended"}, False),
        ({"phase": "Hibernated"}, False),
    ],
)
def test_a_desktop_that_was_stopped_already_is_not_said_to_stop(status, is_named):
    assert _has_yet_to_stop(session(status=status)) is is_named
