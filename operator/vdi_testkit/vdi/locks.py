"""VDIUserLocks, as a test handles them."""

import contextlib
import secrets
from collections.abc import Iterator
from typing import Any

from vdi_testkit.kube import ApiError, Kube, name_of
from vdi_testkit.vdi.install import RELEASE
from vdi_testkit.waiting import eventually

LOCK = "VDIUserLock"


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


def all_powerful(user: str) -> dict[str, str]:
    """The headers that impersonate `user` in a group that RBAC allows everything."""
    # The API server reads a header as UTF-8, and urllib3 writes one as Latin-1.
    return {"Impersonate-User": user.encode().decode("latin-1"), "Impersonate-Group": "system:masters"}


def await_admission(kube: Kube, user: str) -> None:
    """Wait until the API server refuses a locked user. After an install, it needs up to 30 s to find the CRD."""
    template = {"apiVersion": "vdi-operator.dev/v1alpha1", "kind": "VDITemplate", "spec": {"image": "any"}}

    def answer() -> str:
        body = template | {"metadata": {"name": "dry-run"}}
        try:
            kube.request("POST", kube.path("VDITemplate") + "?dryRun=All", body, all_powerful(user))
        except ApiError as error:
            return str(error)
        return "admitted"

    eventually(answer, lambda text: "locked out" in text, what="the lock's admission policy", timeout=90)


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
