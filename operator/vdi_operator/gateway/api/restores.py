"""The handlers that start a restore into ~/Restored, and say how a session's restores stand.

Restores are read live, because they are asked for only while a dialog is open. `updates` tells it when to ask.
"""

import asyncio
import contextlib
from typing import Literal
from weakref import WeakValueDictionary

from aiohttp import web
from pydantic import Field

from vdi_operator.actions import backups, sessions
from vdi_operator.api.fields import Model, Time
from vdi_operator.api.names import SESSION_LABEL
from vdi_operator.api.resources import GROUP, RESTORES
from vdi_operator.api.restore import COMPLETE, FAILED, Restore, RestoreSpec
from vdi_operator.api.session import Session
from vdi_operator.gateway.api.backup_access import require_source, session_with_access
from vdi_operator.gateway.api.backup_wording import explain_fault
from vdi_operator.gateway.api.backups import PathInHome
from vdi_operator.gateway.api.call import Call, reply
from vdi_operator.gateway.api.endpoint import SESSION, Endpoint
from vdi_operator.gateway.api.models import Body
from vdi_operator.gateway.audit import audit
from vdi_operator.gateway.errors import HttpError
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import KubeError

_MAX_UNFINISHED, _KEPT_FINISHED = 3, 5
_CREATED_BY_LABEL = f"{GROUP}/created-by"

# One for each session, so that requests which arrive together cannot all pass the limit.
_creating: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


class NewRestore(Body):
    at: Time | None = Field(None, description="The last backup at or before this time. Default: the newest.")
    path: PathInHome | None = Field(
        None, min_length=1, description="A file or folder, relative to the home. Default: all of it."
    )


class RestoreView(Model):
    name: str = Field(description="The name of its VDIRestore.")
    created: Time
    path: str | None
    backup_time: Time | None = Field(description="That of the backup which was restored, or else its `at`.")
    phase: Literal["Waiting", "Restoring", "Complete", "Failed"]
    reason: str | None
    explanation: str | None = Field(description="Why it failed, and what to do about it.")
    technical_detail: str | None
    folder: str | None = Field(
        description="Where its files are, relative to the home. Null until then, and for a restore in place."
    )
    size: int | None = Field(description="The size of the restored files in bytes.")


class RestoreList(Model):
    items: list[RestoreView] = Field(description="The newest comes first.")


async def create_restore(call: Call) -> web.Response:
    """Restore a file, a folder or the whole home into a new folder in ~/Restored. It replaces no file."""
    services, cached = call.services, await session_with_access(call)
    wanted = await call.body(NewRestore)
    session = await sessions.fetch(services.client, call.key, cached.meta.uid)
    require_source(services.lister, session)
    spec = RestoreSpec(session=session.meta.name, user=session.spec.user, at=wanted.at, path=wanted.path)
    async with _creating.setdefault(session.meta.uid, asyncio.Lock()):
        earlier = await _restores_of(services.client, session)
        if sum(one.status.outcome is None for one in earlier) >= _MAX_UNFINISHED:
            raise HttpError(
                429, f"{_MAX_UNFINISHED} restores are under way. Wait until one of them has ended."
            )
        created = Restore.read(
            await backups.create_restore(services.client, session, spec, {_CREATED_BY_LABEL: "gateway"})
        )
    at = wanted.at.isoformat() if wanted.at else None
    audit(call.request, "restore", session=str(call.key), restore=created.meta.name, at=at, path=wanted.path)
    await _prune(services.client, earlier)
    return reply(_view(created), 201)


async def list_restores(call: Call) -> web.Response:
    """List a session's recent restores, and all that are under way."""
    services, session = call.services, await session_with_access(call)
    found = await _restores_of(services.client, session)
    recent = [one for index, one in enumerate(found) if index < _KEPT_FINISHED or one.status.outcome is None]
    return reply(RestoreList(items=[_view(one) for one in recent]))


async def _restores_of(client: Client, session: Session) -> list[Restore]:
    """Newest first. The owner is checked, because an earlier session of this name may have been someone else's."""
    meta = session.meta
    listed = client.list(RESTORES, meta.namespace, labels=f"{SESSION_LABEL}={meta.name}")
    found = [Restore.read(body) async for body in listed]
    own = [one for one in found if meta.uid in one.meta.owners and one.spec and one.spec.session == meta.name]
    return sorted(own, key=lambda one: (one.meta.created, one.meta.name), reverse=True)


async def _prune(client: Client, earlier: list[Restore]) -> None:
    """Deletes the oldest of the restores that the gateway has created. Their files stay."""
    ours = [one for one in earlier if one.status.outcome and _CREATED_BY_LABEL in one.meta.labels]
    # The restore is under way, so a failure here must not be reported as its own.
    with contextlib.suppress(KubeError):
        for old in ours[_KEPT_FINISHED - 1 :]:
            await client.delete(RESTORES, old.meta)


def _view(restore: Restore) -> RestoreView:
    spec, status = restore.spec, restore.status
    assert spec
    phase: Literal["Waiting", "Restoring", "Complete", "Failed"] = (
        "Restoring" if status.job_uid else "Waiting"
    )
    if status.outcome:
        phase = "Complete" if status.outcome == COMPLETE else "Failed"
    return RestoreView(
        name=restore.meta.name,
        created=restore.meta.created,
        path=spec.path,
        backup_time=status.backup_time or spec.at,
        phase=phase,
        reason=status.reason,
        explanation=explain_fault(status.reason) if status.outcome == FAILED else None,
        technical_detail=status.message if status.outcome != COMPLETE else None,
        folder=status.folder,
        size=status.size,
    )


ENDPOINTS = (
    Endpoint("GET", f"{SESSION}/restores", list_restores, RestoreList),
    Endpoint("POST", f"{SESSION}/restores", create_restore, RestoreView, 201, body=NewRestore),
)
