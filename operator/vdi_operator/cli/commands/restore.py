"""`vdi restore` brings files back from a backup, by creating a VDIRestore."""

from datetime import UTC, datetime, time, timedelta
from typing import TYPE_CHECKING

import click

from vdi_operator.cli.command import on_cluster, output_option, timeout_option, wait_option
from vdi_operator.cli.parameters import Time
from vdi_operator.cli.selection import Outcome, count_sessions, select, session_or_selector
from vdi_operator.cli.terminal import Failure, confirm

if TYPE_CHECKING:
    from vdi_operator.api.session import Session
    from vdi_operator.cli.cluster import Cluster


def _path_in_home(ctx: click.Context, param: click.Parameter, path: str | None) -> str | None:
    if path is None:
        return None
    # An empty --path, as from an unset variable, must not mean the whole home.
    if not 0 < len(path) <= 4096 or path.startswith("/") or ".." in path.split("/"):
        raise click.BadParameter(
            f"{path!r} is not a path within the home, such as Documents/thesis.odt", ctx, param
        )
    return path


def _past_time(ctx: click.Context, param: click.Parameter, at: datetime | time | None) -> datetime | None:
    """A time of day means the last time that the clock showed it."""
    if not isinstance(at, time):
        return at
    now = datetime.now(UTC).astimezone()
    day = now.date() - timedelta(days=at > now.time())
    return datetime.combine(day, at).astimezone(UTC)


@click.command()
@session_or_selector
@click.option(
    "--path", callback=_path_in_home, help="A file or folder, relative to the home. Default: all of it."
)
@click.option(
    "--at",
    type=Time(),
    callback=_past_time,
    help="Use the last backup at or before this time. A date alone means its start. Default: the newest"
    " that has the path.",
)
@click.option(
    "--in-place", is_flag=True, help="Replace the files in the home. The desktop must be suspended."
)
@click.option("-y", "--yes", is_flag=True, help="Do not ask before replacing files.")
@wait_option
@timeout_option
@output_option
@on_cluster
async def restore(
    cluster: "Cluster",
    name: str | None,
    selector: str | None,
    path: str | None,
    at: datetime | None,
    in_place: bool,
    yes: bool,
    wait: bool,
    max_wait: timedelta,
) -> None:
    """Bring files back from a backup.

    They go into a new folder in ~/Restored, and no file is replaced unless you give --in-place.
    """
    from vdi_operator.actions.backups import create_restore
    from vdi_operator.api.restore import RestoreSpec
    from vdi_operator.cli.backup_progress import pointing_to_kept_backups, require_backups

    async with pointing_to_kept_backups(cluster, name):
        selection = await select(cluster, name, selector)
    if in_place and not yes:
        sessions = selection.sessions
        whose = count_sessions(len(sessions)) if selection.many else f'session "{sessions[0].meta.name}"'
        what = f'"{path}"' if path else "the files"
        confirm(
            f"This replaces {what} of {whose} with what the backup has. Later changes to those files are lost."
        )

    async def act(session: "Session") -> Outcome:
        await require_backups(cluster, session)
        if in_place and (session.status.checkpoint or session.status.phase in ("Running", "Creating")):
            raise Failure(f'The desktop must be suspended first: "kubectl vdi suspend {session.meta.name}".')
        spec = RestoreSpec(
            session=session.meta.name, user=session.spec.user, at=at, path=path, in_place=in_place
        )
        body = await create_restore(cluster.client, session, spec)
        if not wait:
            return Outcome(body, f'Created VDIRestore "{body["metadata"]["name"]}".')
        return await _outcome(cluster, body, max_wait)

    await selection.run(act)


async def _outcome(cluster: "Cluster", created: dict[str, object], max_wait: timedelta) -> Outcome:
    from vdi_operator.api.resources import RESTORES
    from vdi_operator.api.restore import COMPLETE, Restore
    from vdi_operator.cli.backup_progress import until_ended

    key = Restore.read(created).meta.key
    body = await until_ended(
        cluster, RESTORES, key, lambda body: body is None or bool(Restore.read(body).status.outcome), max_wait
    )
    if body is None:
        raise Failure(f'VDIRestore "{key.name}" was deleted before it had ended.')
    status = Restore.read(body).status
    if status.outcome != COMPLETE:
        raise Failure(status.message or "The restore failed.")
    return Outcome(body, f'Session "{body["spec"]["session"]}": {status.message}')
