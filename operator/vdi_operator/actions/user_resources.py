"""Finds and removes users' resources: their sessions, their homes and backups, and others' shares with them."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple, get_args

from vdi_operator.actions.homes import owner_of
from vdi_operator.actions.sessions import retry_on_conflict
from vdi_operator.actions.summaries import SessionSummary, finalizers_of
from vdi_operator.api.home_backup import HomeBackup
from vdi_operator.api.meta import Json, Key, Meta
from vdi_operator.api.names import child_name
from vdi_operator.api.resources import HOME_BACKUPS, PVCS, SESSIONS
from vdi_operator.kube.client import Client, path_of
from vdi_operator.kube.errors import ApiError
from vdi_operator.policy.formatting import format_time
from vdi_operator.workload.pvc import Pvc

Kind = Literal["Session", "Home", "Backup", "Share"]
KINDS = get_args(Kind)
ResourceId = tuple[Kind, str]


class UserResource(NamedTuple):
    kind: Kind
    user: str
    """Whose it is. For a share, that is the guest."""
    meta: Meta
    """The object's metadata. A share is not an object, so it has that of the shared session."""
    session: Key
    """The session that this is, belongs to or shares. A retained home's session no longer exists."""
    detail: str
    finalizers: tuple[str, ...] = ()

    @property
    def id(self) -> ResourceId:
        return self.kind, self.meta.uid

    @property
    def home_id(self) -> tuple[Key, str]:
        """What a home has in common with its session, and with anything else that is kept for it."""
        return self.session, self.user

    def __str__(self) -> str:
        phrases = {"Share": "the share of", "Backup": "the backup of home"}
        return f"{phrases.get(self.kind, self.kind.lower())} {self.meta.key}"


class Inventory(NamedTuple):
    resources: list[UserResource]
    """Everyone's, in the order of `KINDS`."""
    copied_pvcs: list[tuple[str, Meta]]
    """PVCs that are annotated as a user's home, but have a name that the operator never gives, with that user."""
    session_bodies: Sequence[Json]
    pvc_bodies: Sequence[Json]
    backups: dict[Key, HomeBackup]


def find(sessions: Sequence[Json], managed_pvcs: Sequence[Json], backups: Sequence[Json]) -> Inventory:
    """Says whose each session, share and VDIHomeBackup is, and each of the PVCs that have the product's label."""
    resources, copied_pvcs = [], []
    for session in map(SessionSummary.read, sessions):
        meta, detail = session.meta, f"template {session.template}, {session.phase}"
        resources.append(
            UserResource("Session", session.user, meta, meta.key, detail, finalizers_of(session.body))
        )
        for guest in sorted({share.user for share in session.shares if share.user} - {session.user}):
            levels = sorted({share.access for share in session.shares if share.user == guest})
            resources.append(
                UserResource("Share", guest, meta, meta.key, f"{' and '.join(levels)}, from {session.user}")
            )
    for body in managed_pvcs:
        pvc = Pvc.read(body)
        if (owner := owner_of(pvc)) is None:
            continue
        if pvc.meta.name == child_name(owner.session, owner.user):
            detail = f"{pvc.capacity or pvc.size}, of session {owner.session}"
            session_key = Key(pvc.meta.namespace, owner.session)
            resources.append(
                UserResource("Home", owner.user, pvc.meta, session_key, detail, finalizers_of(body))
            )
        else:
            copied_pvcs.append((owner.user, pvc.meta))
    records = {record.meta.key: record for record in map(HomeBackup.read, backups)}
    for key, record in records.items():
        if spec := record.spec:
            last = record.status.last_backup
            detail = (
                f"{f'last made {format_time(last.time)}' if last else 'none made'}, of session {spec.session}"
            )
            resources.append(
                UserResource("Backup", spec.user, record.meta, Key(key.namespace, spec.session), detail)
            )
    resources.sort(key=lambda resource: KINDS.index(resource.kind))
    return Inventory(resources, copied_pvcs, sessions, managed_pvcs, records)


async def remove(
    client: Client, resource: UserResource, *, dry_run: bool = False, if_unchanged: bool = False
) -> bool:
    """Removes a resource, unless it is gone already. A dry run passes through RBAC and admission only.

    Returns False if `if_unchanged` is set, and the object has changed since it was listed.
    """
    try:
        if resource.kind == "Share":
            await _unshare(client, resource.user, resource.meta, dry_run)
        elif resource.kind == "Backup":
            await _erase(client, resource.meta, dry_run)
        else:
            return await _delete(client, resource, dry_run, if_unchanged)
    except ApiError as error:
        if error.code != 404:
            raise
    return True


async def _delete(client: Client, resource: UserResource, dry_run: bool, if_unchanged: bool) -> bool:
    meta = resource.meta
    preconditions = {"uid": meta.uid} | ({"resourceVersion": str(meta.version)} if if_unchanged else {})
    options: Json = {"preconditions": preconditions, "dryRun": ["All"] if dry_run else []}
    if resource.kind == "Session":
        # The session then stays until its Pod is gone, so a second purge still finds it and waits for it.
        options["propagationPolicy"] = "Foreground"
    try:
        await client.call(
            "DELETE", path_of(SESSIONS if resource.kind == "Session" else PVCS, *meta.key), options
        )
    except ApiError as error:
        if error.code != 409:
            raise
        return (
            not if_unchanged
        )  # With only the UID as its precondition, a conflict means that the object is gone.
    return True


async def _erase(client: Client, record: Meta, dry_run: bool) -> None:
    """Only the operator can reach the repository. It deletes the record once it has erased the backups."""
    spec = {"eraseRequestedAt": format_time(datetime.now(UTC))}
    await _patch_spec(client, path_of(HOME_BACKUPS, *record.key), {"uid": record.uid}, spec, dry_run)


@retry_on_conflict
async def _unshare(client: Client, user: str, session: Meta, dry_run: bool) -> None:
    """Edits the shares as JSON, so that it works on an unreadable session and leaves other entries as they are."""
    path = path_of(SESSIONS, *session.key)
    body = await client.call("GET", path)
    live, shares = Meta.read(body), body["spec"].get("sharedWith", [])
    kept = [entry for entry in shares if entry.get("user") != user]
    if live.uid == session.uid and kept != shares:
        preconditions = {"uid": live.uid, "resourceVersion": str(live.version)}
        await _patch_spec(client, path, preconditions, {"sharedWith": kept or None}, dry_run)


async def _patch_spec(client: Client, path: str, preconditions: Json, spec: Json, dry_run: bool) -> None:
    await client.call(
        "PATCH",
        path,
        {"metadata": preconditions, "spec": spec},
        query={"dryRun": "All" if dry_run else ""},
        headers={"Content-Type": "application/merge-patch+json"},
    )
