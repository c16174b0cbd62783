"""Asks the API server what the caller, or someone else, may do."""

import asyncio
from collections.abc import Iterable
from typing import NamedTuple

from vdi_operator.api.meta import Json, Resource
from vdi_operator.api.resources import ACCESS_REVIEWS, OWN_ACCESS_REVIEWS
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import KubeError

READ = ("get", "list", "watch")

# Each review that is in flight needs a connection of its own, and a TLS handshake costs more than a review.
_REVIEWS_AT_ONCE = 6


class Permission(NamedTuple):
    verb: str
    resource: Resource
    namespace: str = ""
    name: str = ""
    subresource: str = ""

    def attributes(self) -> Json:
        return {
            "verb": self.verb,
            "group": self.resource.group,
            "resource": self.resource.plural,
            "subresource": self.subresource,
            "namespace": self.namespace,
            "name": self.name,
        }

    def __str__(self) -> str:
        what = "/".join(filter(None, [self.resource.plural, self.subresource]))
        return f"{self.verb} {what}" + (f" in {self.namespace}" if self.namespace else "")


async def is_allowed(client: Client, permission: Permission) -> bool:
    review = await client.create(
        OWN_ACCESS_REVIEWS, {"spec": {"resourceAttributes": permission.attributes()}}
    )
    return bool(review["status"]["allowed"])


async def user_is_allowed(client: Client, user: str, groups: Iterable[str], permission: Permission) -> bool:
    spec = {"user": user, "groups": list(groups), "resourceAttributes": permission.attributes()}
    status = (await client.create(ACCESS_REVIEWS, {"spec": spec}))["status"]
    # An authorizer that could not answer, such as a webhook that is down, has not said no.
    if status.get("evaluationError") and not (status["allowed"] or status.get("denied")):
        raise KubeError(
            f"The cluster could not decide whether a user may {permission}: {status['evaluationError']}"
        )
    return bool(status["allowed"])


async def missing_permissions(client: Client, permissions: Iterable[Permission]) -> list[Permission]:
    permissions, slots = list(permissions), asyncio.Semaphore(_REVIEWS_AT_ONCE)

    async def review(permission: Permission) -> bool:
        async with slots:
            return await is_allowed(client, permission)

    answers = await asyncio.gather(*map(review, permissions))
    return [permission for permission, held in zip(permissions, answers, strict=True) if not held]
