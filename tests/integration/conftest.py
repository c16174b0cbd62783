import contextlib
import hashlib
import secrets
import time

import pytest

from vdi_testkit.kube import name_of, uid

FINALIZER = "example.com/held-by-a-test"


@pytest.fixture
def held(kube):
    """`with held(obj):` keeps a deleted object from going away, as another controller's finalizer would."""

    def patch(obj, metadata):
        # A strategic patch leaves the other finalizers alone.
        strategic = {"Content-Type": "application/strategic-merge-patch+json"}
        kube.request("PATCH", kube.path(obj["kind"], name_of(obj)), {"metadata": metadata}, strategic)

    @contextlib.contextmanager
    def hold(obj):
        patch(obj, {"finalizers": [FINALIZER]})
        try:
            yield
        finally:
            patch(obj, {"$deleteFromPrimitiveList/finalizers": [FINALIZER]})

    return hold


@pytest.fixture
def write_ticket(kube, allow):
    """Writes a session's ticket annotation as the session's user."""

    def annotate(session, text):
        user = session.read()["spec"]["user"]
        allow(user)
        headers = {"Content-Type": "application/merge-patch+json", "Impersonate-User": user}
        patch = {"metadata": {"annotations": {"vdi-operator.dev/ticket": text}}}
        kube.request("PATCH", kube.path("VDISession", session.name), patch, headers)

    return annotate


@pytest.fixture
def issue_ticket(write_ticket):
    """Issues a one-time ticket for a session, as `vdi connect` does."""

    def ticket_for(session, seconds=60):
        ticket, stored = secrets.token_urlsafe(), session.read()
        digest = hashlib.sha256(f"{uid(stored)}/{ticket}".encode()).hexdigest()
        write_ticket(
            session, f"hash={digest}\nexpires={int(time.time()) + seconds}\nuser={stored['spec']['user']}"
        )
        return ticket

    return ticket_for
