"""Works out which homes a stop would empty, and asks before a command stops many desktops."""

from vdi_operator.api.meta import Key
from vdi_operator.api.resources import PODS
from vdi_operator.api.session import Session, read_session
from vdi_operator.cli.cluster import Cluster, unless_forbidden
from vdi_operator.cli.selection import Selection, count_sessions
from vdi_operator.cli.terminal import confirm
from vdi_operator.policy.pod_template import pod_has_scratch_home


async def stop_empties_home(cluster: Cluster, session: Session) -> bool:
    """Goes by the Pod if the caller may read it, because the template may have changed since it was built."""
    if not session.status.pod_name:
        return False
    if not session.spec.persistence.enabled:
        return True
    key = Key(session.meta.namespace, session.status.pod_name)
    if pod := await unless_forbidden(cluster.client.get(PODS, key)):
        return pod_has_scratch_home(pod["spec"])
    return await cluster.scratch_home_warning(session) is not None


async def confirm_stops(selection: Selection, *, always: bool = False, hibernating: bool = False) -> None:
    """Asks if files would be lost. With `hibernating`, a desktop that cannot hibernate is left running."""
    read = (read_session(one.body) for one in selection.sessions)
    running = [one for one in read if isinstance(one, Session) and one.status.pod_name]
    stopping = [one for one in running if one.status.can_hibernate or not hibernating]
    emptied = sum([await stop_empties_home(selection.cluster, one) for one in stopping])
    if emptied or always:
        loss = (
            f" It empties {emptied} of their homes, which are temporary or scratch space." if emptied else ""
        )
        confirm(f"This stops the desktops of {count_sessions(len(stopping))}, whoever is using them.{loss}")
