"""The format of the Leases that the gateway writes, and that its replicas and the CLI read."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple, Self

from vdi_operator.api.meta import Json, Meta, read_time
from vdi_operator.api.resources import GROUP

SESSION_ANNOTATION = f"{GROUP}/session-uid"
# In place of SESSION_ANNOTATION on an owner's tunnel or transfer, which is not shown to other people.
CHANNEL_ANNOTATION = f"{GROUP}/channel-to"
CONNECTION_ANNOTATION = f"{GROUP}/connected"
THUMBNAIL_ANNOTATION = f"{GROUP}/thumbnail"

LONGEST_SECONDS = 2**31 - 1
"""The longest duration that a Lease can have."""


class Kind(StrEnum):
    """The values of GATEWAY_RECORD_LABEL."""

    SIGN_OUT = "sign-out"
    LOCK = "lock"
    REPLICA = "replica"
    CONNECTION = "connection"


class Lease(NamedTuple):
    meta: Meta
    holder: str | None
    renewed: datetime | None

    @classmethod
    def read(cls, body: Json) -> Self:
        spec = body.get("spec", {})
        return cls(Meta.read(body), spec.get("holderIdentity"), read_time(spec.get("renewTime")))


def session_in_use(lease: Meta) -> str | None:
    """The UID of the session that a connection's Lease shows to be in use. A thumbnail is no use."""
    annotations = lease.annotations
    if THUMBNAIL_ANNOTATION in annotations:
        return None
    return annotations.get(SESSION_ANNOTATION) or annotations.get(CHANNEL_ANNOTATION)
