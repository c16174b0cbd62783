"""Finds, makes and removes the VDIUserLocks on a person."""

from vdi_operator.api.lock import Lock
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
    return [lock for lock in await list_locks(client) if lock.matches(user)]
