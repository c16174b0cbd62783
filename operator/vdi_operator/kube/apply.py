"""Sends the writes that a plan asks for. Every reconciler writes children and status through these."""

from typing import assert_never

from vdi_operator.api.fields import Model
from vdi_operator.api.meta import Json, Meta, Resource
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import ApiError
from vdi_operator.kube.writes import Create, Delete, MergeMetadata, Patch, Write


async def apply_write(client: Client, write: Write) -> Json:
    """Sends one write, and returns the API server's reply."""
    match write:
        case Create(resource, body):
            return await client.create(resource, body)
        case Patch(resource, meta, fields):
            return await client.set_fields(resource, meta, fields)
        case MergeMetadata(resource, meta, metadata):
            return await client.merge(resource, meta, {"metadata": metadata}, if_unchanged=True)
        case Delete(resource, meta, if_unchanged, foreground):
            return await client.delete(resource, meta, if_unchanged=if_unchanged, foreground=foreground)
        case _:
            assert_never(write)


def is_conflict(error: ApiError, write: Write) -> bool:
    """True if the write failed only because the plan was made from an out-of-date view of its object."""
    return error.code == 409 or (error.code == 404 and not isinstance(write, Create))


async def write_status(client: Client, resource: Resource, meta: Meta, status: Model) -> Json | None:
    """Replaces an object's status and returns the object, or None if it has changed or gone since it was read."""
    write = Patch(resource, meta, {"/status": status.to_json()})
    try:
        return await client.set_fields(resource, meta, write.fields, "status")
    except ApiError as error:
        if is_conflict(error, write):
            return None
        raise
