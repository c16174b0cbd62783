"""Finds, makes and removes the VDIUserLocks on a person."""

import re
from collections.abc import Iterable

from vdi_operator.actions.sessions import retry_on_conflict
from vdi_operator.api.lock import Lock, fold_case
from vdi_operator.api.meta import Json
from vdi_operator.api.names import LOCKED_BY_ANNOTATION, digest
from vdi_operator.api.resources import LOCKS
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import ApiError


async def list_locks(client: Client) -> list[Lock]:
    """Reads every lock live. A cluster without their CRD has none. Raises a 403 if the caller may not list them."""
    try:
        return [Lock.read(body) async for body in client.list(LOCKS)]
    except ApiError as error:
        if error.code != 404:
            raise
        return []


async def locks_on(client: Client, user: str) -> list[Lock]:
    """The locks that match `user`. No selector ignores letter case, so this lists them all."""
    return [one for one in await list_locks(client) if one.matches(user)]


def lock_name(user: str) -> str:
    """The same for every spelling of a user, so that two people who lock them at once make one lock."""
    folded = fold_case(user)
    stem = re.sub("[^a-z0-9]+", "-", folded)[:54].strip("-") or "user"
    return f"{stem}-{digest(folded, 8)}"


@retry_on_conflict
async def lock(client: Client, user: str, *, by: str, message: str | None, hold: bool | None) -> list[Json]:
    """Locks `user`, and returns their locks as written.

    If they are locked already, those locks are changed, and a `message` or `hold` of None stays as it is. So
    locking someone a second time never lifts a hold by accident.
    """
    spec: Json = {} if hold is None else {"hold": hold}
    if message is not None:
        spec["message"] = message.strip() or None
    if existing := await locks_on(client, user):
        return [await client.merge(LOCKS, one.meta, {"spec": spec}) for one in existing]
    metadata = {"name": lock_name(user), "annotations": {LOCKED_BY_ANNOTATION: by}}
    return [await client.create(LOCKS, {"metadata": metadata, "spec": {"user": user} | spec})]


async def unlock(client: Client, locks: Iterable[Lock]) -> None:
    """Deletes the locks. Holds go last, so that an interrupted run leaves no locked person's data unprotected."""
    for one in sorted(locks, key=lambda one: one.spec.hold):
        await _delete_unless_changed(client, one)


async def _delete_unless_changed(client: Client, lock: Lock) -> None:
    """Saves a lock that has gained a hold since it was read. The label that the operator adds is no such change."""
    try:
        await client.delete(LOCKS, lock.meta, if_unchanged=True)
    except ApiError as error:
        if error.code not in (404, 409):
            raise
        if error.code == 409 and (body := await client.get(LOCKS, lock.meta.key)):
            live = Lock.read(body)
            if (live.meta.uid, live.spec) != (lock.meta.uid, lock.spec):
                raise
            await _delete_unless_changed(client, live)
