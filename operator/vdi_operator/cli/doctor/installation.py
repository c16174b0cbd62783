"""Checks of what an administrator sets up: the cluster, the CRDs, the operator, admission and storage."""

import re
from datetime import timedelta
from typing import NamedTuple, Self

from vdi_operator.actions.preflight import KINDS, check_crds
from vdi_operator.api.meta import Json, Meta, Resource
from vdi_operator.api.names import OPERATOR_LEASE
from vdi_operator.api.resources import SESSIONS
from vdi_operator.cli.cluster import unless_forbidden
from vdi_operator.cli.doctor.target import Outcome, Target
from vdi_operator.kube.lease import LEASE_SECONDS

_OLDEST_KUBERNETES = (1, 30)
_LEASE_DURATION = timedelta(seconds=LEASE_SECONDS)
_STORAGE_CLASSES = Resource("storage.k8s.io", "v1", "storageclasses", "StorageClass", namespaced=False)
_DEFAULT_CLASS_ANNOTATION = "storageclass.kubernetes.io/is-default-class"
_ADMISSION_POLICIES = Resource(
    "admissionregistration.k8s.io",
    "v1",
    "validatingadmissionpolicies",
    "ValidatingAdmissionPolicy",
    namespaced=False,
)


class _AdmissionPolicy(NamedTuple):
    name: str
    resources: frozenset[str]

    @classmethod
    def read(cls, body: Json) -> Self:
        rules = body["spec"]["matchConstraints"].get("resourceRules", ())
        return cls(body["metadata"]["name"], frozenset(name for rule in rules for name in rule["resources"]))


async def check_kubernetes_version(target: Target) -> Outcome:
    client = target.cluster.client
    version = str((await client.call("GET", "/version")).get("gitVersion"))
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_KUBERNETES:
        return "failed", f"Kubernetes {version} is older than 1.30. Upgrade it."
    return "ok", f"Kubernetes {version} at {client.login.server} knows you as {await target.cluster.user()}."


async def check_crds_are_served(target: Target) -> Outcome:
    await check_crds(target.cluster.client)
    return "ok", f"{SESSIONS.api_version} serves {', '.join(kind.kind for kind in KINDS)}."


async def check_operator(target: Target) -> Outcome:
    now = await target.now()
    # Sessions come first, because most people may not read the Lease, and a leader may not watch this namespace.
    for session in await unless_forbidden(target.sessions()) or ():
        if session.status.observed_generation < 0 and now - session.meta.created > _LEASE_DURATION:
            return "failed", (
                f'No operator has seen session "{session.meta.name}".'
                f" Check that one runs, and that it watches {target.cluster.scope}."
            )
    for lease in await target.leases(OPERATOR_LEASE):
        if lease.holder and lease.renewed and now - lease.renewed < _LEASE_DURATION:
            return "ok", f'{lease.holder} leads, in namespace "{lease.meta.namespace}".'
    return "failed", "No operator holds the Lease. Check its Pods and their logs."


async def check_admission_policy(target: Target) -> Outcome:
    for policy in map(_AdmissionPolicy.read, await target.cluster.list_objects(_ADMISSION_POLICIES)):
        if SESSIONS.plural in policy.resources:
            return "ok", f'Admission policy "{policy.name}" governs sessions.'
    return (
        "warning",
        "Whoever may write sessions may write anyone's. Set admissionPolicy.enabled in the chart.",
    )


async def check_default_storage_class(target: Target) -> Outcome:
    for storage_class in map(Meta.read, await target.cluster.list_objects(_STORAGE_CLASSES)):
        if storage_class.annotations.get(_DEFAULT_CLASS_ANNOTATION) == "true":
            return "ok", f'The default storage class is "{storage_class.name}".'
    return "warning", "No storage class is the default. Make one so, or name one in each template."
