"""Follows a backup or a restore until it has ended."""

import asyncio
import time
from collections.abc import Callable
from datetime import timedelta

from vdi_operator.api.meta import Json, Key, Resource
from vdi_operator.api.session import Session
from vdi_operator.cli.cluster import Cluster
from vdi_operator.cli.terminal import Failure, note


async def require_backups(cluster: Cluster, session: Session) -> None:
    if not session.spec.persistence.enabled:
        raise Failure(f'Session "{session.meta.name}" has a temporary home, which has no backups.')
    template = await cluster.get_template(session.spec.template)
    if template and template.spec.persistence.backup is None:
        raise Failure(
            f'Template "{template.meta.name}" makes no backups. Its persistence.backup turns them on.'
        )


async def until_ended(
    cluster: Cluster,
    resource: Resource,
    key: Key,
    has_ended: Callable[[Json | None], bool],
    max_wait: timedelta,
) -> Json | None:
    """Prints the object's message whenever that changes. `has_ended` gets None while there is no such object."""
    began, shown = time.monotonic(), None
    while not has_ended(body := await cluster.client.get(resource, key)):
        waited, status = time.monotonic() - began, (body or {}).get("status", {})
        if (message := status.get("message")) != shown and status.get("jobUid"):
            note(f"{waited:4.0f}s  {message}")
            shown = message
        if waited >= max_wait.total_seconds():
            state = message or "The operator has not taken it up. Check that it is running."
            follow = f"kubectl get {resource.kind.lower()} -n {key.namespace} {key.name} -o wide"
            raise Failure(f'It has not ended yet, and goes on. {state} Follow it with "{follow}".')
        await asyncio.sleep(min(0.2 + waited / 20, 5))
    return body
