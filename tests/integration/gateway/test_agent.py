"""What the gateway offers of the desktop agent, and whom the agent answers."""

import pytest
import urllib3

from vdi_testkit.clients.visitor import api_path
from vdi_testkit.vdi.sessions import desktop_container

pytestmark = pytest.mark.api_only

ALICE = "alice@example.com"


def test_the_agent_answers_nobody_without_its_token(with_agent):
    _, agent = with_agent()
    url = "http://{}:{}".format(*agent.address)
    for path in ("/features", "/files/", "/no-such-route"):
        for wrong in ("", "Bearer ", f"Bearer {agent.token[:8]}", "Bearer \xff"):
            answer = urllib3.request("GET", url + path, headers={"Authorization": wrong})
            assert (answer.status, answer.data) == (401, b"")
    right = {"Authorization": f"Bearer {agent.token}"}
    assert urllib3.request("GET", f"{url}/features", headers=right).status == 200


@pytest.mark.parametrize("enabled", [False, True])
def test_an_image_without_the_agent_offers_nothing(gateway, desktops, enabled):
    session = desktops.running(template=desktops.template(agent={"enabled": enabled}))
    answer = gateway.sign_in(ALICE).get(api_path(session, "features"))
    assert (answer.status, answer.json()) == (200, {"features": [], "agentUnreachable": enabled})

    names = ["display", "agent"] if enabled else ["display"]
    assert [port["name"] for port in desktop_container(session.pod())["ports"]] == names
    assert [port["name"] for port in session.child("Service")["spec"]["ports"]] == names
    [ingress] = session.child("NetworkPolicy")["spec"]["ingress"]
    assert [port["port"] for port in ingress["ports"]] == names
