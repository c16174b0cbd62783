"""Telling the operator that a desktop is in use."""

import secrets

from vdi_operator.api.activity import Activity
from vdi_operator.api.names import ACTIVITY_ANNOTATION
from vdi_operator.api.resources import SESSIONS
from vdi_operator.api.session import Session
from vdi_operator.kube.client import Client


async def report_activity(client: Client, session: Session, activity: Activity = Activity.PERSON) -> None:
    """Resets the session's idle timer, without waking a stopped desktop.

    The annotation's value ends in random digits. The operator notes when it changed, by its own clock.
    """
    annotations = {ACTIVITY_ANNOTATION: activity + secrets.token_hex(8)}
    await client.merge(SESSIONS, session.meta, {"metadata": {"annotations": annotations}})
