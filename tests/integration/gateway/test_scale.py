"""Who can change a desktop's scale, and what reaches the desktop when they do."""

import pytest
import websocket

from vdi_testkit.clients.visitor import api_path
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.api_only

BOB = "bob@example.com"


@pytest.fixture
def alice(allow, namespace):
    allow(user := f"alice-{namespace}@example.com")
    return user


def view_of(visitor, session, **wanted):
    return eventually(
        lambda: visitor.get(api_path(session)).json(), lambda view: wanted.items() <= view.items()
    )


def test_only_the_owner_sets_the_scale_and_only_numbers_pass(gateway, with_agent, alice, tmp_path):
    # The agent offers the scale where it finds XFCE's programs. At 100% it runs none of them.
    for program in ("xfconf-query", "xrandr", "xsetroot", "xprop", "xwininfo", "wmctrl", "xfwm4"):
        (tmp_path / program).touch(mode=0o755)
    environment = {
        "PATH": str(tmp_path),
        "XDG_RUNTIME_DIR": str(tmp_path),
        "DBUS_SESSION_BUS_ADDRESS": "none",
    }
    session, _ = with_agent(
        user=alice, environment=environment, sharedWith=[{"user": BOB, "access": "Control"}]
    )
    owner, guest = gateway.sign_in(alice), gateway.sign_in(BOB)
    view_of(guest, session, phase="Running", access="Control")
    with pytest.raises(websocket.WebSocketBadStatusException, match="403"):
        guest.websocket(api_path(session, "scale"))

    for wrong in (b"99 800 600", b"301 800 600", b"100 0 600", b"100 800 600 a secret", b"\xff"):
        socket = owner.websocket(api_path(session, "scale"))
        socket.send_binary(b"100 800 600")
        assert socket.recv() == b"100 800 600"
        socket.send_binary(wrong)
        assert socket.recv_data()[1][2:] == b"ProtocolError"
