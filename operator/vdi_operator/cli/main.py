"""The entry point."""

import click

from vdi_operator import __version__
from vdi_operator.cli import servers


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="%(version)s")
def main() -> None:
    """Linux desktops on Kubernetes."""


main.add_command(servers.operator)
main.add_command(servers.gateway)
main.add_command(servers.crds)
