"""`vdi start` creates or resumes the caller's session of a template, and opens it."""

from datetime import timedelta
from typing import TYPE_CHECKING, Any

import click

from vdi_operator.cli.browser import BrowserFlags, browser_options, open_desktop
from vdi_operator.cli.command import on_cluster, output_option, timeout_option, wait_option
from vdi_operator.cli.completion import template_argument
from vdi_operator.cli.parameters import ObjectName
from vdi_operator.cli.terminal import Failure, note

if TYPE_CHECKING:
    from vdi_operator.api.meta import Json
    from vdi_operator.cli.cluster import Cluster

# What each value of --home puts into `spec.persistence`.
_PERSISTENCE: dict[str | None, dict[str, Any]] = {
    None: {},
    "keep": {"enabled": True, "reclaimPolicy": "Retain"},
    "delete": {"enabled": True, "reclaimPolicy": "Delete"},
    "temporary": {"enabled": False},
}


@click.command()
@template_argument
@click.option("--name", "stem", type=ObjectName(), help="A name for another desktop of the same template.")
@click.option("--cpu", metavar="CORES", help="The CPU limit, such as 2 or 500m.")
@click.option("--memory", metavar="SIZE", help="The memory limit, such as 4Gi.")
@click.option("--gpu", type=click.IntRange(0), metavar="COUNT", help="The number of GPUs.")
@click.option("--home-size", metavar="SIZE", help="The home's size, such as 20Gi. It can only grow.")
@click.option(
    "--home",
    type=click.Choice(["keep", "delete", "temporary"]),
    help="Whether the home outlives the session (the default), goes with it, or is emptied at every stop.",
)
@click.option("--time-zone", metavar="ZONE", help="The desktop's time zone, such as Europe/Berlin.")
@click.option("--connect/--no-connect", default=True, help="Open the desktop once it runs (the default).")
@browser_options
@wait_option
@timeout_option
@output_option
@on_cluster
async def start(
    cluster: "Cluster",
    template: str,
    stem: str | None,
    cpu: str | None,
    memory: str | None,
    gpu: int | None,
    home_size: str | None,
    home: str | None,
    time_zone: str | None,
    connect: bool,
    wait: bool,
    max_wait: timedelta,
    **browser_flags: Any,
) -> None:
    """Create or resume your desktop, and open it.

    With -o or --no-wait it is not opened.
    """
    from vdi_operator.actions import sessions
    from vdi_operator.cli.progress import report_start, until_running

    resources = _without_unset({"cpu": cpu, "memory": memory, "gpu": gpu})
    persistence = _PERSISTENCE[home] | _without_unset({"size": home_size})
    spec = _without_unset({"resources": resources, "persistence": persistence, "timeZone": time_zone})
    written = await _create_or_resume(cluster, template, stem, spec)
    if wait and connect and not cluster.flags.output:
        running = await until_running(cluster.client, written, max_wait)
        await open_desktop(cluster, sessions.readable(running), BrowserFlags(**browser_flags))
    else:
        await report_start(cluster, written, wait, max_wait)


def _without_unset(values: "Json") -> "Json":
    return {name: value for name, value in values.items() if value not in (None, {})}


async def _create_or_resume(cluster: "Cluster", template: str, stem: str | None, spec: "Json") -> "Json":
    from vdi_operator.actions import sessions
    from vdi_operator.api.meta import Key
    from vdi_operator.cli.progress import fail_if_expired, is_running, runs_for_good
    from vdi_operator.kube.errors import ApiError

    if (existing := await cluster.get_own_session(stem or template)) is None:
        await _check_template_is_offered(cluster, template)
        user = await cluster.user()
        key = Key(cluster.namespace, sessions.session_name(stem or template, user))
        try:
            created = await sessions.create(cluster.client, key, spec | {"user": user, "template": template})
        except ApiError as error:
            if error.code != 409:
                raise
            # The portal or another terminal may have created the session since the look-up above.
            if (existing := await cluster.get_own_session(key.name)) is None:
                raise Failure(f'Session "{key.name}" is someone else\'s. Pass another --name.') from error
        else:
            note(f'Created session "{key.name}" in namespace "{key.namespace}".')
            return created
    session = sessions.readable(existing.body)
    if stem and session.spec.template != template:
        raise Failure(
            f'Session "{session.meta.name}" uses template "{session.spec.template}". Pass another --name.'
        )
    fail_if_expired(session)
    if runs_for_good(session) and not spec:
        return existing.body
    written = await sessions.start(cluster.client, session, spec)
    note(f'{"Changed" if is_running(session) else "Starting"} session "{session.meta.name}".')
    return written


async def _check_template_is_offered(cluster: "Cluster", template: str) -> None:
    """Keeps a misspelt template name or a wrong namespace from leaving a broken session behind.

    The check is skipped for someone who may not list templates, because they may still be allowed to use one.
    """
    from vdi_operator.cli.cluster import unless_forbidden

    offered = await unless_forbidden(cluster.list_offered_templates())
    if offered is None or template in offered:
        return
    choice = f"Pick one of: {', '.join(offered)}." if offered else ""
    if await cluster.get_template(template):
        fault = f'Template "{template}" is not offered in {cluster.scope}.'
        raise Failure(f"{fault} Pass another -n, or choose another template. {choice}".rstrip())
    raise Failure(f'Template "{template}" does not exist. {choice or "Ask an administrator to create one."}')
