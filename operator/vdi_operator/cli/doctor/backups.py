"""Checks that the homes in the namespace are being backed up."""

from collections.abc import Iterable, Mapping

from vdi_operator.api.home_backup import HomeBackup
from vdi_operator.api.resources import HOME_BACKUPS
from vdi_operator.api.status import Condition
from vdi_operator.cli.cluster import unless_forbidden
from vdi_operator.cli.doctor.target import Outcome, Target


async def check_backups(target: Target) -> Outcome:
    cluster = target.cluster
    # Most people may read only sessions. The records add the homes that have outlived theirs.
    bodies = await unless_forbidden(cluster.list_objects(HOME_BACKUPS))
    homes = {
        record.spec.session if record.spec else record.meta.name: record.status.conditions
        for record in map(HomeBackup.read, bodies or ())
    }
    for session in await target.sessions():
        homes.setdefault(session.meta.name, session.status.conditions)
    if trouble := backup_trouble(homes):
        return trouble
    if not any(template.makes_backups for template in await cluster.list_templates()):
        return "ok", "No template has persistence.backup."
    subject = "session" if bodies is None else "home"
    return "ok", f"No {subject} in {cluster.scope} has a failed or overdue backup."


def backup_trouble(homes: Mapping[str, Iterable[Condition]]) -> Outcome | None:
    """Names the worst case and counts the rest. `homes` has the conditions of each, by its session's name."""
    found = sorted(
        (condition.type != "BackupFailed", name, condition.message)
        for name, conditions in homes.items()
        for condition in conditions
        if condition.type in ("BackupFailed", "BackupOverdue")
    )
    if not found:
        return None
    is_only_overdue, name, message = found[0]
    others = len({name for _, name, _ in found}) - 1
    more = f" Other homes with a failed or overdue backup: {others}." if others else ""
    return "warning" if is_only_overdue else "failed", f"{name}: {message}{more}"
