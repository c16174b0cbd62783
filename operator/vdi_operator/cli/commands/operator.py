"""`vdi operator` runs the controller."""

from typing import TYPE_CHECKING, Any

import click

from vdi_operator.cli.parameters import JsonObject, ListenAddress, WebAddress
from vdi_operator.cli.servers import serve, server_options

if TYPE_CHECKING:
    from vdi_operator.kube.client import Client


@click.command(context_settings={"show_default": True})
@server_options
@click.option("--listen", type=ListenAddress(), help="Serve /healthz, /readyz and /metrics here.")
@click.option(
    "--gateway-url", type=WebAddress(), help="The gateway's address, for each session's status.url."
)
@click.option(
    "--max-running-per-user", type=click.IntRange(1), help="How many desktops one user may run. Others wait."
)
# 15 is `kube.lease.LEASE_SECONDS`, which is too slow to import for `vdi --help`. A unit test compares them.
@click.option(
    "--lease-seconds",
    type=click.IntRange(3, 15),
    default=15,
    help="How long a standby waits for a leader that has died. A leader stops writing after two thirds of this.",
)
@click.option(
    "--helm-release", metavar="NAME", help="The Helm release that may take over the gateway's Lease."
)
@click.option(
    "--backup-image", metavar="IMAGE", help="The image of backup Jobs, which is this program's own."
)
@click.option(
    "--backup-resources",
    type=JsonObject(),
    default='{"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"cpu": 1, "memory": "1Gi"}}',
    help="The resource requests and limits of a backup Job's container.",
)
@click.option(
    "--max-backup-jobs",
    type=click.IntRange(1),
    default=4,
    help="How many backups may run at once. As many restores may run beside them.",
)
@click.option(
    "--repository-secret",
    metavar="NAME",
    multiple=True,
    help="Let templates name only this Secret. Repeatable.",
)
def operator(
    watch_timeout: int,
    listen: tuple[str, int] | None,
    gateway_url: str | None,
    max_running_per_user: int | None,
    lease_seconds: int,
    helm_release: str | None,
    backup_image: str | None,
    backup_resources: dict[str, Any],
    max_backup_jobs: int,
    repository_secret: tuple[str, ...],
    **options: Any,
) -> None:
    """Run the controller."""

    async def run(client: "Client", system_namespace: str, watched: tuple[str, ...]) -> None:
        from vdi_operator.controller.process import Operator
        from vdi_operator.workload.restic_job import JobSettings

        # Writes that hang behind a webhook could otherwise take every connection, and the Lease would be lost.
        client.login.lift_connection_limit()
        await Operator(
            client,
            system_namespace,
            watched,
            watch_seconds=watch_timeout,
            lease_seconds=lease_seconds,
            gateway_url=gateway_url,
            max_running_per_user=max_running_per_user,
            helm_release=helm_release,
            backup_jobs=JobSettings(backup_image, backup_resources, max_backup_jobs, repository_secret),
        ).run(listen)

    serve(options, run)
