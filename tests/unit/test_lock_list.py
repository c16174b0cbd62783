"""The list of locks that the operator keeps for the admission policy, and the label that says a lock is on it."""

import asyncio

import pytest

from vdi_operator.actions.locks import unlock
from vdi_operator.api.lock import Lock
from vdi_operator.controller.lock_list import HELD_ANNOTATION, LOCKED_ANNOTATION, MAX_BYTES, build_list
from vdi_operator.kube.errors import ApiError


def body(name, user, version=1, **spec):
    metadata = {"name": name, "uid": name, "resourceVersion": str(version)}
    return {
        "metadata": metadata | {"creationTimestamp": "2026-01-01T00:00:00Z"},
        "spec": {"user": user} | spec,
    }


def lock(*args, **spec):
    return Lock.read(body(*args, **spec))


def test_each_user_is_listed_once_above_the_message_of_their_strictest_lock():
    listed = build_list(
        [
            lock("a", "Ada", message="Call\nus."),
            lock("b", "BOB", message="Not shown."),
            lock("c", "bob", message="Call us.", hold=True),
            lock("d", "Émile"),
        ]
    )

    assert listed.annotations == {
        LOCKED_ANNOTATION: "\nada\nbob\n\tCall us.\némile\n\tAsk an administrator.\n",
        HELD_ANNOTATION: "\nbob\n",
    }
    assert listed.uids == set("abcd")


def test_a_full_list_claims_only_the_locks_that_fit_and_long_messages_crowd_out_no_hold():
    locks = [lock(f"l{n}", f"user-{n}", message=f"{n} {'é' * 1000}", hold=True) for n in range(200)]

    listed = build_list(locks)

    locked, held = (listed.annotations[key] for key in (LOCKED_ANNOTATION, HELD_ANNOTATION))
    assert MAX_BYTES - 2100 < len(locked.encode()) <= MAX_BYTES
    assert listed.uids == {one.meta.uid for one in locks if f"\n{one.spec.user}\n" in locked}
    assert (len(held.split()), listed.holds_left_out) == (200, 0)


def test_holds_that_do_not_fit_are_counted():
    listed = build_list(lock(f"l{n}", f"{n:0199}", hold=True) for n in range(700))

    assert len(listed.annotations[HELD_ANNOTATION]) <= MAX_BYTES
    assert listed.holds_left_out == 700 - len(listed.annotations[HELD_ANNOTATION].split()) > 0


class OneLock:
    """The API server's part in deleting a lock with a precondition."""

    def __init__(self, stored):
        self.stored = stored

    async def get(self, resource, key):
        return self.stored

    async def delete(self, resource, meta, *, if_unchanged):
        if if_unchanged and meta.version != Lock.read(self.stored).meta.version:
            raise ApiError(409, "Conflict", "Precondition failed")
        self.stored = None


def test_an_unlock_is_stopped_by_a_new_hold_but_not_by_the_operators_label():
    labelled, held = OneLock(body("a", "ada", version=2)), OneLock(body("a", "ada", version=2, hold=True))

    asyncio.run(unlock(labelled, [lock("a", "ada")]))
    with pytest.raises(ApiError):
        asyncio.run(unlock(held, [lock("a", "ada")]))

    assert (labelled.stored, bool(held.stored)) == (None, True)
