"""`vdi ssh` reaches a desktop with OpenSSH, through the gateway."""

import os
import shutil
from typing import TYPE_CHECKING, Any

import click

from vdi_operator.cli.command import GatewayFlags, gateway_options, on_cluster
from vdi_operator.cli.completion import session_argument
from vdi_operator.cli.terminal import Failure, say

if TYPE_CHECKING:
    from vdi_operator.cli.cluster import Cluster


def _merge_kubeconfigs(_: click.Context, __: click.Parameter, files: tuple[str, ...]) -> None:
    """Stands for a KUBECONFIG of several files, because a ProxyCommand cannot set a variable on every system."""
    if files:
        os.environ["KUBECONFIG"] = os.pathsep.join(files)


class _SshCommand(click.Command):
    """Explains an unknown option, and exits with ssh's own code when the desktop cannot be reached."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            advice = 'Put "--" before a command that has options. For ssh\'s own options, see --config.'
            raise click.UsageError(f"{error.format_message()} {advice}", ctx) from error

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Failure as failure:
            if ctx.params["config"] or ctx.params["stdio"]:
                raise
            failure.show()
            ctx.exit(255)  # As with ssh, so that a script can tell this from its command's failure.


@click.command(cls=_SshCommand)
@session_argument
@click.argument("command", metavar="[-- COMMAND...]", nargs=-1)
@click.option("-t", "--tty", is_flag=True, help="Give the command a terminal.")
@click.option("--config", is_flag=True, help="Print a block for ~/.ssh/config, for scp, rsync and editors.")
@click.option("--stdio", is_flag=True, help="Connect standard input and output to sshd, as a ProxyCommand.")
@click.option(
    "--merge-kubeconfig", multiple=True, hidden=True, expose_value=False, callback=_merge_kubeconfigs
)
@click.option("--start/--no-start", default=True, help="Start a stopped desktop (the default), or fail.")
@gateway_options
@on_cluster
async def ssh(
    cluster: "Cluster",
    name: str,
    command: tuple[str, ...],
    tty: bool,
    config: bool,
    stdio: bool,
    **more: Any,
) -> None:
    """Open a shell, or run a command, in a desktop.

    A stopped desktop is started first. You need no key, and no right on Pods.
    """
    if config + stdio + bool(command or tty) > 1:
        raise click.UsageError("Give only one of --config, --stdio and a command.")
    flags = GatewayFlags(**more)
    if stdio:
        from vdi_operator.cli.gateway_client import open_gateway
        from vdi_operator.cli.ssh_stdio import proxy_stdio

        async with open_gateway(cluster, name, flags) as gateway:
            await proxy_stdio(cluster, gateway)
    elif config:
        await _print_config(cluster, name, flags)
    else:
        raise click.exceptions.Exit(await _run_ssh(cluster, name, flags, command, tty))


async def _print_config(cluster: "Cluster", name: str, flags: GatewayFlags) -> None:
    from vdi_operator.cli.ssh_config import host_alias, ssh_settings

    key = (await cluster.find_session(name)).meta.key
    settings = ssh_settings(cluster, key, flags)
    say("")  # The file that this is appended to may lack its last newline.
    say(f"Host {host_alias(key)}")
    for keyword, value in settings.items():
        say(f"    {keyword} {value}")


async def _run_ssh(
    cluster: "Cluster", name: str, flags: GatewayFlags, command: tuple[str, ...], tty: bool
) -> int:
    import asyncio
    import contextlib

    from vdi_operator.cli.progress import ensure_running
    from vdi_operator.cli.ssh_config import host_alias, ssh_settings

    program = shutil.which("ssh")
    if program is None:
        raise Failure('This runs "ssh", but there is no ssh on PATH. Install the OpenSSH client.')
    session = await cluster.find_session(name)
    key = (await ensure_running(cluster, session, flags.max_wait, start=flags.start)).meta.key
    options = [f"-o{keyword}={value}" for keyword, value in ssh_settings(cluster, key, flags).items()]
    # What the person's own configuration forwards to every host is not meant for a desktop, so it is not read.
    arguments = ["-F", os.devnull, *options, *["-tt"] * tty, "--", host_alias(key), *command]
    child = await asyncio.create_subprocess_exec(program, *arguments)
    try:
        code = await child.wait()
    finally:
        with contextlib.suppress(ProcessLookupError):
            child.terminate()
        await child.wait()
    return code if code >= 0 else 128 - code
