"""What the verbs for backups share: their checks, and following a backup or a restore until it has ended."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from datetime import timedelta

from vdi_operator.api.meta import Json, Key, Resource
from vdi_operator.api.names import SESSION_LABEL
from vdi_operator.api.resources import HOME_BACKUPS
from vdi_operator.api.session import Session
from vdi_operator.cli.cluster import Cluster, unless_forbidden
from vdi_operator.cli.terminal import Failure, note


async def require_backups(cluster: Cluster, session: Session) -> None:
    if not session.spec.persistence.enabled:
        raise Failure(f'Session "{session.meta.name}" has a temporary home, which has no backups.')
    template = await cluster.get_template(session.spec.template)
    if template and template.spec.persistence.backup is None:
        raise Failure(
            f'Template "{template.meta.name}" makes no backups. Its persistence.backup turns them on.'
        )


@contextlib.asynccontextmanager
async def pointing_to_kept_backups(cluster: Cluster, name: str | None) -> AsyncIterator[None]:
    """Adds to the failure to find a session that its backups are still there, if they are."""
    try:
        yield
    except Failure as error:
        labels = f"{SESSION_LABEL}={name}"
        records = await unless_forbidden(cluster.list_objects(HOME_BACKUPS, labels)) if name else None
        if not records:
            raise
        raise Failure(
            f'There is no session "{name}" in {cluster.scope}, but the backups of its home are kept. Create it again'
            f' with that name, the user "{records[0]["spec"]["user"]}" and state Suspended, and then restore.'
        ) from error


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
