"""Starting, stopping and deleting."""

from datetime import timedelta
from typing import TYPE_CHECKING, Any

import click

from vdi_operator.cli.command import on_cluster, output_option, timeout_option, wait_option
from vdi_operator.cli.completion import session_argument, template_argument
from vdi_operator.cli.connecting import browser_options, open_desktop
from vdi_operator.cli.parameters import ObjectName
from vdi_operator.cli.terminal import Failure, confirm, note

if TYPE_CHECKING:
    from vdi_operator.api.meta import Json
    from vdi_operator.api.session import Session
    from vdi_operator.cli.cluster import Cluster

_PERSISTENCE: dict[str | None, dict[str, Any]] = {
    None: {},
    "keep": {"enabled": True, "reclaimPolicy": "Retain"},
    "delete": {"enabled": True, "reclaimPolicy": "Delete"},
    "temporary": {"enabled": False},
}


@click.command()
@template_argument
@click.option("--name", "stem", type=ObjectName(), help="For a further desktop of the same template.")
@click.option("--cpu", metavar="CORES", help="Such as 2 or 500m, if not the template's default.")
@click.option("--memory", metavar="SIZE", help="Such as 4Gi.")
@click.option("--gpu", type=click.IntRange(0), metavar="COUNT", help="Whole GPUs.")
@click.option("--home-size", metavar="SIZE", help="Such as 20Gi. A home grows, and never shrinks.")
@click.option(
    "--home",
    type=click.Choice(["keep", "delete", "temporary"]),
    help="Whether it outlives the session (the default), goes with it, or is emptied at every stop.",
)
@click.option("--time-zone", metavar="ZONE", help="Such as Europe/Berlin.")
@click.option("--connect/--no-connect", default=True, help="Open it once it runs, as by default.")
@browser_options
@wait_option
@timeout_option
@output_option
@on_cluster
async def start(
    cluster: "Cluster",
    template: str,
    stem: str | None,
    connect: bool,
    wait: bool,
    patience: timedelta,
    **rest: Any,
) -> None:
    """Create or resume your desktop, and open it.

    With -o or --no-wait it is not opened.
    """
    from vdi_operator.actions import sessions
    from vdi_operator.cli import progress

    resources = _given({name: rest.pop(name) for name in ("cpu", "memory", "gpu")})
    persistence = _PERSISTENCE[rest.pop("home")] | _given({"size": rest.pop("home_size")})
    spec = _given({"resources": resources, "persistence": persistence, "timeZone": rest.pop("time_zone")})
    written = await _create_or_resume(cluster, template, stem, spec)
    if wait and connect and not cluster.flags.output:
        running = await progress.until_running(cluster.client, written, patience)
        await open_desktop(cluster, sessions.readable(running), **rest)
    else:
        await _report_start(cluster, written, wait, patience)


def _given(values: "Json") -> "Json":
    return {name: value for name, value in values.items() if value not in (None, {})}


async def _create_or_resume(cluster: "Cluster", template: str, stem: str | None, spec: "Json") -> "Json":
    from vdi_operator.actions import sessions
    from vdi_operator.api.meta import Key
    from vdi_operator.cli.progress import is_running, refuse_if_expired
    from vdi_operator.kube.errors import ApiError

    if (body := await cluster.own(stem or template)) is None:
        await _check_template(cluster, template)
        user = await cluster.user()
        key = Key(cluster.namespace, sessions.session_name(stem or template, user))
        try:
            created = await sessions.create(cluster.client, key, spec | {"user": user, "template": template})
        except ApiError as error:
            if error.code != 409:
                raise
            # The portal or another terminal may have been quicker.
            if (body := await cluster.own(key.name)) is None:
                raise Failure(f'Session "{key.name}" is someone else\'s. Pass another --name.') from error
        else:
            note(f'Created session "{key.name}" in namespace "{key.namespace}".')
            return created
    session = sessions.readable(body)
    if stem and session.spec.template != template:
        raise Failure(
            f'Session "{session.meta.name}" uses template "{session.spec.template}". Pass another --name.'
        )
    refuse_if_expired(session)
    if is_running(session) and not spec:
        return body
    written = await sessions.start(cluster.client, session, spec)
    note(f'{"Changed" if is_running(session) else "Starting"} session "{session.meta.name}".')
    return written


async def _check_template(cluster: "Cluster", template: str) -> None:
    """A typing error must not leave a session behind. One need not be able to read a template to use it."""
    from vdi_operator.api.resources import TEMPLATES
    from vdi_operator.cli.cluster import unless_forbidden

    if (listed := await unless_forbidden(cluster.every(TEMPLATES))) is None:
        return
    if template not in (names := [body["metadata"]["name"] for body in listed]):
        advice = f"Pick one of: {', '.join(names)}." if names else "Ask an administrator to create one."
        raise Failure(f'Template "{template}" does not exist. {advice}')


async def _report_start(cluster: "Cluster", written: "Json", wait: bool, patience: timedelta) -> None:
    from vdi_operator.cli.progress import until_running

    body = await until_running(cluster.client, written, patience) if wait else written
    cluster.report(body, f'Session "{body["metadata"]["name"]}" {"is running" if wait else "is to start"}.')


@click.command()
@session_argument
@wait_option
@timeout_option
@output_option
@on_cluster
async def resume(cluster: "Cluster", name: str, wait: bool, patience: timedelta) -> None:
    """Start a stopped desktop, without opening it."""
    from vdi_operator.actions import sessions
    from vdi_operator.cli.progress import refuse_if_expired

    session = await cluster.find(name)
    refuse_if_expired(session)
    await _report_start(cluster, await sessions.start(cluster.client, session), wait, patience)


@click.command()
@session_argument
@wait_option
@timeout_option
@output_option
@on_cluster
async def restart(cluster: "Cluster", name: str, wait: bool, patience: timedelta) -> None:
    """End a desktop's programs and start it anew."""
    from vdi_operator.actions import sessions
    from vdi_operator.cli.progress import refuse_if_expired

    session = await cluster.find(name)
    refuse_if_expired(session)
    await _report_start(cluster, await sessions.restart(cluster.client, session), wait, patience)


@click.command()
@session_argument
@click.option(
    "--hibernate", is_flag=True, help="Keep its programs too, if its template allows (experimental)."
)
@wait_option
@timeout_option
@output_option
@on_cluster
async def suspend(cluster: "Cluster", name: str, hibernate: bool, wait: bool, patience: timedelta) -> None:
    """Stop a desktop until it is next opened."""
    from vdi_operator.actions import sessions
    from vdi_operator.cli.progress import until_suspended

    session = await cluster.find(name)
    if hibernate:
        await _hibernate(cluster, session, wait, patience)
        return
    body = await sessions.suspend(cluster.client, session)
    if wait:
        body = await until_suspended(cluster.client, body, patience)
    home = "Its home is kept." if session.spec.persistence.enabled else "Its temporary home is emptied."
    cluster.report(body, f'Session "{session.meta.name}" {"is suspended" if wait else "is to stop"}. {home}')


async def _hibernate(cluster: "Cluster", session: "Session", wait: bool, patience: timedelta) -> None:
    from vdi_operator.actions import sessions
    from vdi_operator.cli.progress import until_hibernated

    if session.status.start_time and not session.status.can_hibernate:
        raise Failure(
            f'Session "{session.meta.name}" cannot hibernate, and is left running. That needs a lasting home, no'
            " GPU, and a template that set hibernation.enabled when the desktop started."
        )
    body, outcome = await sessions.hibernate(cluster.client, session), "is to hibernate"
    if wait:
        body = await until_hibernated(cluster.client, body, patience)
        kept = sessions.readable(body).status.checkpoint
        outcome = (
            f"hibernates, in {kept.size >> 20} MiB" if kept else "is suspended: it had no programs to keep"
        )
    cluster.report(body, f'Session "{session.meta.name}" {outcome}.')


@click.command()
@session_argument
@click.option("-y", "--yes", is_flag=True, help="Do not ask, even if files are lost.")
@output_option
@on_cluster
async def delete(cluster: "Cluster", name: str, yes: bool) -> None:
    """Delete a session, and say what becomes of its home.

    It asks first if files would be lost.
    """
    from vdi_operator.api.resources import SESSIONS
    from vdi_operator.api.session import ReclaimPolicy

    session = await cluster.find(name)
    meta, persistence, claim = session.meta, session.spec.persistence, session.status.claim_name
    home = f'Its home "{claim}"' if claim else "Its home, if it has one yet,"
    if not persistence.enabled:
        fate, outcome = "Temporary", "Its home was temporary, and is gone."
    elif persistence.reclaim_policy is ReclaimPolicy.DELETE:
        fate, outcome = "Deleted", f"{home} is deleted too, unless an earlier session left it behind."
    else:
        fate, outcome = "Kept", f"{home} is kept, and returns to the next session of this name and user."
    if not yes and (fate == "Deleted" or (fate == "Temporary" and session.status.pod_name)):
        confirm(f'Deleting session "{meta.name}" of {session.spec.user} also deletes the files in its home.')
    await cluster.client.delete(SESSIONS, meta)
    result = meta.key._asdict() | {"home": fate, "claimName": claim}
    cluster.report(result, f'Deleted session "{meta.name}". {outcome}')
