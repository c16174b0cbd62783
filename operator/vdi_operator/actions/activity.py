"""Telling the operator that a desktop is in use."""

import secrets

from vdi_operator.api.names import ACTIVITY_ANNOTATION
from vdi_operator.api.resources import SESSIONS
from vdi_operator.api.session import Session
from vdi_operator.kube.client import Client


async def report_activity(client: Client, session: Session) -> None:
    """Begins a new idle period, and starts nothing. The value is opaque: the operator uses its own clock."""
    annotations = {ACTIVITY_ANNOTATION: secrets.token_hex(8)}
    await client.merge(SESSIONS, session.meta, {"metadata": {"annotations": annotations}})
