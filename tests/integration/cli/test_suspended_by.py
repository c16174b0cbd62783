"""What the portal shows after `vdi suspend`."""

import pytest

from vdi_testkit.clients.visitor import api_path
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.api_only


def test_the_gateway_names_who_suspended_a_desktop_with_the_cli(alice, desktops, gateway):
    session = desktops.running("work", user=alice.user, sharedWith=[{"user": "bob@example.com"}])
    alice.vdi("suspend", "work")
    guest = gateway.sign_in("bob@example.com")
    view = eventually(
        lambda: guest.get(api_path(session)).json(), lambda view: view.get("phase") == "Suspended"
    )
    assert view["suspendedBy"] == alice.user
