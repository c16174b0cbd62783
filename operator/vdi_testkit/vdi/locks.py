"""VDIUserLocks, as a test handles them."""

import contextlib
import secrets
from collections.abc import Iterator
from typing import Any

from vdi_testkit.kube import ApiError, Kube, name_of
from vdi_testkit.vdi.install import NAMESPACE, RELEASE
from vdi_testkit.waiting import eventually

LOCK = "VDIUserLock"
LISTED_LABEL = f"{NAMESPACE}.vdi-operator.dev/listed"


@contextlib.contextmanager
def locked(kube: Kube, user: str, **spec: Any) -> Iterator[str]:
    """Lock `user` for the length of the block, and yield the lock's name.

    A lock is cluster-scoped, so one that stayed would stop that user's desktops in every later test.
    """
    name = f"lock-{secrets.token_hex(4)}"
    kube.create(LOCK, name, spec={"user": user} | spec)
    try:
        yield name
    finally:
        if kube.find(LOCK, name):
            kube.delete(LOCK, name)
        eventually(lambda: not _is_listed_without_a_lock(kube, user), what="the operator to unlist the lock")


def _is_listed_without_a_lock(kube: Kube, user: str) -> bool:
    """Until the operator has taken a user off its list, the API server refuses their writes and holds their data."""
    secret = kube.within(NAMESPACE).find("Secret", "vdi-lock-list")
    listed = secret["metadata"]["annotations"]["vdi-operator.dev/locked"].split("\n") if secret else []
    return user.lower() in listed and all(
        one["spec"]["user"].lower() != user.lower() for one in kube.list(LOCK)
    )


def all_powerful(user: str) -> dict[str, str]:
    """The headers that impersonate `user` in a group that RBAC allows everything."""
    # The API server reads a header as UTF-8, and urllib3 writes one as Latin-1.
    return {"Impersonate-User": user.encode().decode("latin-1"), "Impersonate-Group": "system:masters"}


def write_as(
    kube: Kube, user: str, method: str, kind: str, name: str = "", body: Any = None, subresource: str = ""
) -> str:
    """Make a dry run of a write with every permission, and return the refusal, or "" if there is none."""
    headers = all_powerful(user)
    if method == "PATCH":
        headers["Content-Type"] = "application/merge-patch+json"
    if method == "POST":
        body = {"apiVersion": "vdi-operator.dev/v1alpha1", "kind": kind, "metadata": {"name": "new"}} | body
    try:
        kube.request(method, kube.path(kind, name, subresource) + "?dryRun=All", body, headers)
    except ApiError as error:
        return str(error)
    return ""


def await_admission(kube: Kube, user: str, *, is_locked: bool = True) -> None:
    """Wait until the API server refuses a locked user, or admits an unlocked one.

    Without the operator, an API server that has just started needs up to 30 s to find the locks' CRD.
    """
    eventually(
        lambda: write_as(kube, user, "POST", "VDITemplate", body={"spec": {"image": "any"}}),
        lambda refusal: ("locked out" in refusal) == is_locked,
        what="the lock's admission policy",
        timeout=90,
    )


def await_listing(kube: Kube) -> None:
    """Wait until the operator has listed every lock, after which writes are checked against its list."""
    eventually(
        lambda: kube.list(LOCK, f"!{LISTED_LABEL}"), lambda left: not left, what="the locks to be listed"
    )


@contextlib.contextmanager
def locker(kube: Kube, user: str) -> Iterator[None]:
    """Give `user` the chart's role for locking. Afterwards, delete every lock that they made."""
    name, rbac = f"test-{secrets.token_hex(4)}", "rbac.authorization.k8s.io"
    kube.create(
        "ClusterRoleBinding",
        name,
        roleRef={"apiGroup": rbac, "kind": "ClusterRole", "name": f"{RELEASE}-locker"},
        subjects=[{"apiGroup": rbac, "kind": "User", "name": user}],
    )
    permission = {"group": "vdi-operator.dev", "resource": "vdiuserlocks", "verb": "create"}
    review = {"spec": {"user": user, "resourceAttributes": permission}}
    try:
        eventually(
            lambda: kube.request("POST", kube.path("SubjectAccessReview"), review)["status"]["allowed"]
        )
        yield
    finally:
        kube.delete("ClusterRoleBinding", name)
        for lock in kube.list(LOCK):
            if lock["metadata"].get("annotations", {}).get("vdi-operator.dev/locked-by") == user:
                kube.delete(LOCK, name_of(lock))
