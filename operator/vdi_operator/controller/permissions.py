"""The permissions that the operator checks for as it starts."""

from collections.abc import Iterator

from vdi_operator.api.names import (
    CHECKPOINT_KEYS_SECRET,
    GATEWAY_LEASE,
    KEY_SECRET,
    LOCK_LIST_SECRET,
    OPERATOR_LEASE,
)
from vdi_operator.api.resources import (
    DAEMON_SETS,
    EVENTS,
    HOME_BACKUPS,
    JOBS,
    LEASES,
    LOCKS,
    PODS,
    POLICIES,
    POOLS,
    PVCS,
    RESTORES,
    SECRETS,
    SERVICES,
    SESSIONS,
    TEMPLATES,
)
from vdi_operator.kube.permissions import READ, Permission

_IN_WATCHED_NAMESPACES = {
    SESSIONS: (*READ, "delete", "manage"),
    POOLS: READ,
    RESTORES: READ,
    HOME_BACKUPS: (*READ, "create", "delete"),
    JOBS: (*READ, "create", "patch", "delete"),
    DAEMON_SETS: (*READ, "create", "patch", "delete"),
    PODS: (*READ, "create", "patch", "delete"),
    SERVICES: (*READ, "create", "patch", "delete"),
    POLICIES: (*READ, "create", "patch", "delete"),
    PVCS: (*READ, "create", "patch"),
    SECRETS: ("get", "create", "delete"),
    EVENTS: ("list", "create"),
}


def permissions_in(namespace: str) -> Iterator[Permission]:
    for resource, verbs in _IN_WATCHED_NAMESPACES.items():
        yield from (Permission(verb, resource, namespace) for verb in verbs)
    yield from (
        Permission("patch", resource, namespace, subresource="status")
        for resource in (SESSIONS, POOLS, RESTORES, HOME_BACKUPS)
    )


def own_permissions(system_namespace: str) -> Iterator[Permission]:
    yield from (Permission(verb, resource) for resource in (TEMPLATES, LOCKS) for verb in READ)
    yield from (Permission("create", resource, system_namespace) for resource in (LEASES, SECRETS))
    yield from (Permission(verb, LEASES, system_namespace, OPERATOR_LEASE) for verb in ("get", "update"))
    yield Permission("get", SECRETS, system_namespace, KEY_SECRET)
    yield from (
        Permission(verb, SECRETS, system_namespace, CHECKPOINT_KEYS_SECRET) for verb in ("get", "update")
    )
    yield Permission("patch", LOCKS)
    yield from (
        Permission(verb, SECRETS, system_namespace, LOCK_LIST_SECRET) for verb in ("get", "update", "delete")
    )
    yield Permission("get", LEASES, system_namespace, GATEWAY_LEASE)
