"""What the portal shows after `vdi suspend`."""

import pytest

from vdi_testkit.clients.visitor import api_path
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.api_only


def test_the_owner_sees_which_administrator_suspended_their_desktop(admin, desktops, gateway):
    session = desktops.running("work")
    admin.vdi("suspend", "work", "-n", session.kube.namespace)
    owner = gateway.sign_in("work@example.com")
    view = eventually(
        lambda: owner.get(api_path(session)).json(), lambda view: view.get("phase") == "Suspended"
    )
    assert view["suspendedBy"] == admin.user
