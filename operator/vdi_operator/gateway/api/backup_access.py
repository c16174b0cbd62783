"""Decides who may use a session's backups, and whether they may see the names of the files in them."""

from vdi_operator.api.resources import RESTORES, SESSIONS
from vdi_operator.api.session import Session
from vdi_operator.api.status import Phase
from vdi_operator.gateway.api.call import Call
from vdi_operator.gateway.backup_reader import BackupSource
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.lister import Lister
from vdi_operator.kube.permissions import Permission
from vdi_operator.policy.access import OUTWARD, Grant, Role
from vdi_operator.policy.pod_template import has_scratch_home
from vdi_operator.restic.repository import HomeIdentity


def may_use_backups(grant: Grant) -> bool:
    """A share covers the desktop as it is, and not the files that its owner has deleted."""
    return grant.role in (Role.OWNER, Role.MANAGER)


def source_of(lister: Lister, session: Session) -> BackupSource | None:
    """None if there is no repository for this session. As for the operator, its template must be offered here."""
    meta, spec, template = session.meta, session.spec, lister.template(session.spec.template)
    if not (spec.persistence.enabled and template and template.spec.is_offered_in(meta.namespace)):
        return None
    if (policy := template.spec.persistence.backup) is None:
        return None
    last = session.status.last_backup
    home = HomeIdentity(meta.namespace, meta.name, spec.user)
    return BackupSource(home, policy.repository_secret, (meta.uid, last.time if last else None))


async def session_with_access(call: Call) -> Session:
    """Backups need no running desktop, so a role that was taken away or an expiry must close them here."""
    authorizer, principal = call.services.authorizer, await call.principal()
    session, grant = await authorizer.find(principal, call.key)
    if not may_use_backups(grant):
        raise HttpError(403, "Only a desktop's owner and those who manage it may use its backups.")
    if not await authorizer.is_allowed(principal.person, Permission("create", RESTORES, call.key.namespace)):
        where = f'in namespace "{call.key.namespace}"'
        raise HttpError(
            403, f"You cannot restore files {where}. Ask an administrator for the role vdi-operator-user."
        )
    if session.status.phase is Phase.EXPIRED and not await authorizer.is_allowed(
        principal.person, Permission("manage", SESSIONS, *call.key)
    ):
        raise HttpError(403, "This desktop has expired. Its backups can be used again once it is renewed.")
    return session


def require_source(lister: Lister, session: Session) -> BackupSource:
    if source := source_of(lister, session):
        return source
    if not session.spec.persistence.enabled:
        raise HttpError(409, "This desktop has a temporary home, which has no backups.")
    raise HttpError(409, "This desktop's template makes no backups here.")


def home_path(lister: Lister, session: Session) -> str:
    """Where the person finds the home's volume. A template can put HOME somewhere else."""
    template = lister.template_in_force(session)
    return template.spec.persistence.mount_path if template and has_scratch_home(template.spec) else "~"


def names_may_leave(lister: Lister, session: Session) -> bool:
    """A file's name can carry any text, so a listing is a download. Unlike one, it needs no agent.

    A running desktop's own template counts too, so that editing `spec.template` opens nothing.
    """
    templates = [lister.template(session.spec.template), lister.template_in_force(session)]
    pod = lister.pod_of(session)
    agent = pod.connection.agent if pod and pod.connection else None
    if agent and agent.files not in OUTWARD:
        return False
    return all(one and (one.spec.files or one.spec.clipboard) in OUTWARD for one in templates)
