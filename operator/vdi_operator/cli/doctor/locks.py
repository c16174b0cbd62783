"""Finds out whether the caller is locked out, although most people may not read VDIUserLocks."""

from vdi_operator.actions.locks import locks_on
from vdi_operator.api.lock import strictest
from vdi_operator.api.resources import SESSIONS
from vdi_operator.cli.cluster import Cluster, unless_forbidden
from vdi_operator.cli.locking import is_reported_locked, sessions_of
from vdi_operator.kube.client import path_of
from vdi_operator.kube.errors import ApiError

# The admission policy for locks starts its refusal with this.
_LOCKED_OUT = "You are locked out of your desktops."
_ADVICE = "Ask an administrator."


async def lockout_message(cluster: Cluster, template: str) -> str | None:
    """What the caller is told about their lock, or None if there is no sign of one. They may use `template`."""
    user = await cluster.user()
    locks = await unless_forbidden(locks_on(cluster.client, user))
    if locks is not None:
        lock = strictest(locks)
        return f"{_LOCKED_OUT} {' '.join((lock.spec.message or _ADVICE).split())}" if lock else None
    _, found, message = (await _refusal_of_a_session(cluster, user, template)).partition(_LOCKED_OUT)
    if found:
        return found + message
    # The admission policy may be off, or another refusal may have come first.
    bodies = await unless_forbidden(cluster.list_objects(SESSIONS)) or ()
    return f"{_LOCKED_OUT} {_ADVICE}" if any(map(is_reported_locked, sessions_of(bodies, user))) else None


async def _refusal_of_a_session(cluster: Cluster, user: str, template: str) -> str:
    """Creates a session as a dry run, which stores nothing."""
    body = {
        "apiVersion": SESSIONS.api_version,
        "kind": SESSIONS.kind,
        "metadata": {"generateName": "doctor-"},
        "spec": {"user": user, "template": template},
    }
    try:
        await cluster.client.call("POST", path_of(SESSIONS, cluster.namespace), body, query={"dryRun": "All"})
    except ApiError as error:
        return str(error)
    return ""
