"""`vdi restart` replaces a desktop's Pod. `cli/rollout/` does so for many, or once a desktop is idle."""

import time
from datetime import timedelta
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from vdi_operator.cli.command import (
    all_namespaces_option,
    on_cluster,
    output_option,
    system_namespace_option,
    timeout_option,
    wait_option,
)
from vdi_operator.cli.parameters import Duration
from vdi_operator.cli.selection import (
    Outcome,
    Selection,
    optional_session_or_selector,
    select,
)
from vdi_operator.cli.terminal import note

if TYPE_CHECKING:
    from vdi_operator.actions.summaries import SessionSummary
    from vdi_operator.api.session import Session
    from vdi_operator.cli.cluster import Cluster

_SETTLE_SECONDS = 1


def _is_given(ctx: click.Context, parameter: str) -> bool:
    return ctx.get_parameter_source(parameter) is not ParameterSource.DEFAULT


class _RestartCommand(click.Command):
    def invoke(self, ctx: click.Context) -> object:
        given = ctx.params
        if not (given["name"] or given["selector"] or given["outdated"]):
            ctx.fail("Give SESSION, -l SELECTOR or --outdated.")
        if given["name"] and (given["selector"] or given["all_namespaces"]):
            ctx.fail("SESSION takes neither -l nor -A.")
        if _is_given(ctx, "idle_for") and not given["when_idle"]:
            ctx.fail("--idle-for needs --when-idle.")
        if not given["wait"] and (given["selector"] or given["outdated"] or given["when_idle"]):
            ctx.fail(
                "--no-wait takes only SESSION. A rollout waits, so that it can halt at a broken desktop."
            )
        if given["when_idle"] and _is_given(ctx, "max_wait"):
            from vdi_operator.cli.rollout.idleness import LEAST_DEFAULT_IDLE_FOR

            if given["max_wait"] <= (given["idle_for"] or LEAST_DEFAULT_IDLE_FOR):
                ctx.fail("--timeout must be longer than --idle-for, or no desktop could become idle in time.")
        return super().invoke(ctx)


@click.command(cls=_RestartCommand)
@optional_session_or_selector
@click.option(
    "--outdated", is_flag=True, help="Only desktops that need a restart, as after a change of image."
)
@click.option("--when-idle", is_flag=True, help="Wait until each one is idle.")
@click.option(
    "--idle-for",
    type=Duration(),
    help="How long it must have been idle (default: its idleTimeout, and at least 1h).",
)
@click.option("-y", "--yes", is_flag=True, help="Do not ask for confirmation.")
@all_namespaces_option
@system_namespace_option
@wait_option
@timeout_option
@output_option
@on_cluster
async def restart(
    cluster: "Cluster",
    name: str | None,
    selector: str | None,
    outdated: bool,
    when_idle: bool,
    idle_for: timedelta | None,
    yes: bool,
    system_namespace: str | None,
    wait: bool,
    max_wait: timedelta,
) -> None:
    """End a desktop's programs and start it anew.

    With -l, --outdated or --when-idle, stopped desktops stay stopped. Ten restart at a time, and if one does not
    come back, the rest are left running.

    --when-idle watches each desktop until it has had no viewer, tunnel or file transfer, no input and no busy
    program (busyCpu) for --idle-for, and neither keepAwakeUntil nor its schedule keeps it awake. Programs that
    were left open still end, as at an idle stop. It never restarts a desktop whose home is temporary or scratch
    space, or that can hibernate, and reports those as failed. Without --idle-for, the same goes for one whose
    template has no idleTimeout.

    It waits for as long as that takes, unless you give --timeout. After Ctrl-C, nothing more is restarted.
    """
    from vdi_operator.actions import sessions, tickets
    from vdi_operator.cli.progress import fail_if_expired, start_outcome

    async def restart_now(session: "Session") -> Outcome:
        fail_if_expired(session)
        return await start_outcome(cluster, await sessions.restart(cluster.client, session), wait, max_wait)

    if name and not (outdated or when_idle):
        await (await select(cluster, name, None)).run(restart_now)
        return

    from vdi_operator.cli.losses import confirm_stops
    from vdi_operator.cli.rollout.observer import Observer, find_system_namespace
    from vdi_operator.cli.rollout.rollout import Rollout

    rollout = Rollout(cluster=cluster, only_outdated=outdated, max_wait=max_wait)
    if when_idle:
        namespace = await find_system_namespace(cluster, system_namespace)
        rollout.observer = Observer(
            cluster, namespace, idle_for, (await tickets.who_am_i(cluster.client)).now
        )
    selection = await (
        _outdated(cluster, selector) if outdated and not name else select(cluster, name, selector)
    )
    if not selection.sessions:
        note(f"No running desktop in {cluster.scope}{f' with {selector}' if selector else ''} is outdated.")
    elif selection.many and not (when_idle or yes):
        await confirm_stops(selection, always=not selector)
    if _is_given(click.get_current_context(), "max_wait"):
        rollout.idle_deadline = time.monotonic() + max_wait.total_seconds()
    await selection.run(rollout.restart)


async def _outdated(cluster: "Cluster", selector: str | None) -> Selection:
    """Lists until no more turn up. Just after a template's edit, the operator is still marking its sessions."""
    import asyncio

    from vdi_operator.api.session import read_session
    from vdi_operator.cli.selection import matching_sessions

    found: list[SessionSummary] | None = None
    while True:
        listed = await (matching_sessions(cluster, selector) if selector else cluster.list_sessions())
        latest = [one for one in listed if read_session(one.body).status.condition("RestartRequired")]
        if found is not None and len(latest) <= len(found):
            return Selection(cluster, latest)
        found = latest
        await asyncio.sleep(_SETTLE_SECONDS)
