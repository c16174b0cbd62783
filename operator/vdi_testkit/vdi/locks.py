"""VDIUserLocks, as a test handles them."""

import contextlib
import secrets
from collections.abc import Iterator
from typing import Any

from vdi_testkit.kube import Kube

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
