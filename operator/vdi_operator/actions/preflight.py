"""Checks, as a server starts, for missing CRDs and permissions, which would otherwise cause endless retries."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from vdi_operator.api.meta import Resource
from vdi_operator.api.resources import HOME_BACKUPS, LOCKS, POOLS, RESTORES, SESSIONS, TEMPLATES
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import ApiError, KubeError, Unreachable
from vdi_operator.kube.permissions import Permission, missing_permissions

log = logging.getLogger(__name__)

KINDS = (SESSIONS, TEMPLATES, POOLS, LOCKS, RESTORES, HOME_BACKUPS)

_MOST_NAMED = 6
_RECHECK_SECONDS = 30

PermissionsIn = Callable[[str], Iterable[Permission]]
"""Gives the permissions that a server needs in one namespace that it watches."""


async def check_cluster(
    client: Client,
    own_permissions: Iterable[Permission],
    permissions_in: PermissionsIn,
    watched: Sequence[str],
) -> list[str]:
    """Raises if the server cannot run at all, and returns the namespaces in `watched` that it can serve.

    A namespace in which it lacks permissions is skipped, so that one deleted namespace does not stop the others.
    """
    await _await_cluster(client)
    missing = await missing_permissions(client, own_permissions)
    lacking = {name: await missing_permissions(client, permissions_in(name)) for name in watched or [""]}
    if missing or all(lacking.values()):
        raise KubeError(f"This process lacks rights: {_describe([*chain(*lacking.values()), *missing])}")
    for name, permissions in lacking.items():
        if permissions:
            log.error("Skipping namespace %s: %s", name, _describe(permissions))
    return [name for name in watched if not lacking[name]]


async def end_when_servable(client: Client, permissions_in: PermissionsIn, skipped: Sequence[str]) -> None:
    """Raises once a skipped namespace can be served. Watches are set up only at the start, so that takes a restart."""
    while True:
        await asyncio.sleep(_RECHECK_SECONDS)
        for name in skipped:
            try:
                servable = not await missing_permissions(client, permissions_in(name))
            except KubeError:
                continue
            if servable:
                raise KubeError(f"Namespace {name} can be served now, which takes a restart.")


async def _await_cluster(client: Client) -> None:
    """In a Pod, waits for an unreachable API server. Exiting would only add kubelet's backoff to the outage."""
    while True:
        try:
            return await check_crds(client)
        except Unreachable as error:
            if not client.login.in_pod:
                raise
            log.warning("%s", error)
            await asyncio.sleep(2)


def _describe(missing: Sequence[Permission]) -> str:
    more = f" and {len(missing) - _MOST_NAMED} more" if len(missing) > _MOST_NAMED else ""
    named = ", ".join(map(str, missing[:_MOST_NAMED]))
    return f"it may not {named}{more}. Bind the roles that ship with it to its user."


async def check_crds(client: Client, kinds: Iterable[Resource] = KINDS) -> None:
    try:
        served = (await client.call("GET", f"/apis/{SESSIONS.api_version}"))["resources"]
    except ApiError as error:
        if error.code in (401, 403):
            raise KubeError(
                f"The cluster at {client.login.server} refuses these credentials: {error}"
            ) from error
        if error.code != 404:
            raise
        served = []
    if missing := sorted({kind.plural for kind in kinds} - {resource["name"] for resource in served}):
        raise KubeError(
            f"The cluster has no CRD for {' and '.join(missing)}."
            ' Install the CRDs with "vdi crds | kubectl apply --server-side -f -".'
        )
