"""Asks for backups and restores, and finds a home's repository."""

import secrets

from vdi_operator.api.meta import Json, Key
from vdi_operator.api.names import BACKUP_ANNOTATION, SESSION_LABEL, SESSION_UID_LABEL, digest
from vdi_operator.api.resources import RESTORES, SECRETS, SESSIONS
from vdi_operator.api.restore import RestoreSpec
from vdi_operator.api.session import Session
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import ApiError
from vdi_operator.restic.errors import BackupError, Fault
from vdi_operator.restic.repository import HomeIdentity, Repository, repository_of
from vdi_operator.workload.child import owner_reference
from vdi_operator.workload.password import entries_of


async def request_backup(client: Client, session: Session) -> str:
    """Returns the value that the VDIHomeBackup's `status.observedRequest` gets once the request is answered."""
    value = secrets.token_hex(8)
    await client.merge(SESSIONS, session.meta, {"metadata": {"annotations": {BACKUP_ANNOTATION: value}}})
    return digest(value)


async def create_restore(
    client: Client, session: Session, spec: RestoreSpec, labels: Json | None = None
) -> Json:
    """The restore is deleted with its session. Its name is chosen here, so that a retried call makes no second one."""
    owner = owner_reference(session.meta) | {"controller": False, "blockOwnerDeletion": False}
    metadata = {
        "namespace": session.meta.namespace,
        "name": f"{session.meta.name[:54].rstrip('.-')}-{secrets.token_hex(4)}",
        "labels": {SESSION_LABEL: session.meta.name, SESSION_UID_LABEL: session.meta.uid} | (labels or {}),
        "ownerReferences": [owner],
    }
    return await client.create(RESTORES, {"metadata": metadata, "spec": spec.to_json()})


async def read_repository(client: Client, secret: Key, home: HomeIdentity) -> Repository:
    """Only the operator and the gateway may read the Secret."""
    try:
        body = await client.get(SECRETS, secret)
    except ApiError as error:
        if error.code != 403:
            raise
        raise secret_is_not_allowed(secret.name) from error
    if body is None:
        message = f'There is no Secret "{secret.name}" in namespace "{secret.namespace}".'
        raise BackupError(Fault.INVALID_REPOSITORY_SECRET, message)
    return repository_of(home, secret.name, entries_of(body))


def secret_is_not_allowed(name: str) -> BackupError:
    message = f'Secret "{name}" may not be read. Add it to the chart\'s backups.repositorySecrets.'
    return BackupError(Fault.INVALID_REPOSITORY_SECRET, message)
