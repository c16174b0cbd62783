"""`vdi restic-job` is what the Pod of a backup Job runs."""

from pathlib import Path

import click

_PATH = click.Path(path_type=Path)


@click.command(hidden=True)
@click.option("--input", "input_file", type=_PATH, required=True, help="The task and the repository.")
@click.option("--home", type=_PATH, required=True, help="Where the home is mounted.")
@click.option("--result", type=_PATH, required=True, help="Where to write the result.")
def restic_job(input_file: Path, home: Path, result: Path) -> None:
    """Back up or restore one home. Only the operator's Jobs run this."""
    from vdi_operator.restic.job.main import run_job

    if not run_job(input_file, home, result):
        raise click.exceptions.Exit(1)
