"""Lists homes with what is known about their use, for `vdi homes` and `vdi purge --unused-for`."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from vdi_operator.actions import tickets
from vdi_operator.actions.homes import HomeUse, home_uses
from vdi_operator.api.meta import Json, Key
from vdi_operator.api.session import read_session
from vdi_operator.cli.cluster import Cluster
from vdi_operator.cli.terminal import note
from vdi_operator.policy.formatting import format_time
from vdi_operator.workload.pvc import Pvc


async def cutoff_for(cluster: Cluster, unused_for: timedelta) -> datetime:
    """Goes by the API server's clock. A laptop whose date is wrong must not make every home look old."""
    return (await tickets.who_am_i(cluster.client)).now - unused_for


async def list_uses(cluster: Cluster, sessions: Iterable[Json], pvcs: Iterable[Json]) -> dict[Key, HomeUse]:
    """A Pod can mount a home without its session's status showing it, so this lists Pods if the caller may."""
    homes = [Pvc.read(body) for body in pvcs]
    namespaces = {home.meta.namespace for home in homes}
    mounted = {pvc for name in namespaces for pod in await cluster.list_pods(name) for pvc in pod.pvcs_in_use}
    return home_uses(homes, map(read_session, sessions), mounted)


def note_uncertain(uses: Sequence[HomeUse], cutoff: datetime) -> None:
    """Explains the homes that look old enough by their creation and last use, and are still left out."""
    uncertain = [
        use
        for use in uses
        if not (use.in_use or use.is_unused_since(cutoff))
        and (use.pvc.last_used or use.pvc.meta.created) <= cutoff
    ]
    if uncertain:
        first, count = uncertain[0], len(uncertain)
        since = first.unused_since
        note(
            f"Left out {count} older home{'s' * (count > 1)} whose later use cannot be ruled out. {first.pvc.meta.key}"
            + (
                f" is known to be unused only since {format_time(since)}."
                if since
                else " has no record yet. Check that the operator is running."
            )
        )
