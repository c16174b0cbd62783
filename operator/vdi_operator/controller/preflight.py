"""Finds out at once what would otherwise surface as endless retries."""

from collections.abc import Iterator, Sequence

from vdi_operator.api.resources import (
    CLAIMS,
    EVENTS,
    LEASES,
    PODS,
    POLICIES,
    SECRETS,
    SERVICES,
    SESSIONS,
    TEMPLATES,
)
from vdi_operator.controller.key_store import KEY_SECRET
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import ApiError, KubeError
from vdi_operator.kube.rights import Right, missing_rights

LEASE = "vdi-operator"

_READ = ("get", "list", "watch")
_IN_WATCHED_NAMESPACES = {
    SESSIONS: _READ,
    PODS: (*_READ, "create", "patch", "delete"),
    SERVICES: (*_READ, "create", "patch", "delete"),
    POLICIES: (*_READ, "create", "patch", "delete"),
    CLAIMS: (*_READ, "create", "patch"),
    SECRETS: ("get", "create", "delete"),
    EVENTS: ("list", "create"),
}
_MOST_NAMED = 6


async def check_cluster(client: Client, home: str, watched: Sequence[str]) -> None:
    await check_crds(client)
    if missing := await missing_rights(client, _needed_rights(home, watched or [""])):
        more = f" and {len(missing) - _MOST_NAMED} more" if len(missing) > _MOST_NAMED else ""
        raise KubeError(
            f"The operator lacks rights: it may not {', '.join(map(str, missing[:_MOST_NAMED]))}{more}."
            " Bind the roles that ship with it to its user."
        )


async def check_crds(client: Client) -> None:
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
    if missing := sorted({SESSIONS.plural, TEMPLATES.plural} - {resource["name"] for resource in served}):
        raise KubeError(
            f"The cluster has no CRD for {' and '.join(missing)}."
            ' Install the CRDs with "vdi crds | kubectl apply --server-side -f -".'
        )


def _needed_rights(home: str, watched: Sequence[str]) -> Iterator[Right]:
    yield from (Right(verb, TEMPLATES) for verb in _READ)
    for namespace in watched:
        for resource, verbs in _IN_WATCHED_NAMESPACES.items():
            yield from (Right(verb, resource, namespace) for verb in verbs)
        yield Right("patch", SESSIONS, namespace, subresource="status")
    yield from (
        Right("create", LEASES, home),
        Right("get", LEASES, home, LEASE),
        Right("update", LEASES, home, LEASE),
    )
    yield from (Right("create", SECRETS, home), Right("get", SECRETS, home, KEY_SECRET))
