import contextlib
import hashlib
import secrets
import time

import pytest

from vdi_testkit.kube import name_of, uid
from vdi_testkit.vdi.agent import agent_credentials, local_agent

FINALIZER = "example.com/held-by-a-test"


@pytest.fixture
def with_agent(desktops, tmp_path):
    """Starts a session on a stand-in Pod, and the real agent for it. `template` has fields of the template."""
    with contextlib.ExitStack() as cleanup:

        def start(name="alice", template=None, environment=None, **spec):
            made = desktops.template(**{"agent": {"enabled": True}} | (template or {}))
            session = desktops.running(name, template=made, **spec)
            agent = local_agent(*agent_credentials(session), tmp_path / f"home-of-{name}", environment)
            return session, cleanup.enter_context(agent)

        yield start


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
