"""`vdi doctor` runs the checks in `cli/doctor/` and prints what they find."""

from typing import TYPE_CHECKING

import click

from vdi_operator.cli.command import on_cluster, output_option, system_namespace_option
from vdi_operator.cli.parameters import UserName
from vdi_operator.cli.terminal import dump, table

if TYPE_CHECKING:
    from vdi_operator.cli.cluster import Cluster


@click.command()
@click.option(
    "--user", type=UserName(), help="Look for misspellings of this user name, in place of your own."
)
@system_namespace_option
@output_option
@on_cluster
async def doctor(cluster: "Cluster", user: str | None, system_namespace: str | None) -> None:
    """Check the cluster, the installation and your rights.

    It changes nothing, skips what you may not read, and exits with 1 if a check fails.
    """
    from vdi_operator.cli.doctor.checks import run_checks

    findings = await run_checks(cluster, system_namespace, user)
    if cluster.flags.output:
        dump({"items": [finding._asdict() for finding in findings]}, cluster.flags.output)
    else:
        table(["CHECK", "RESULT", "MESSAGE"], findings)
    if any(finding.result == "failed" for finding in findings):
        raise click.exceptions.Exit(1)
