"""The routes for ssh and ports, with hand-made requests and the real agent."""

import json
import queue
import socket
import struct

import pytest
import websocket

from vdi_testkit.clients.visitor import api_path
from vdi_testkit.fakes.tcp_server import echo, read_to_end, tcp_server
from vdi_testkit.vdi.sessions import Template
from vdi_testkit.waiting import consistently, eventually

pytestmark = pytest.mark.api_only

ALICE, BOB = "alice@example.com", "bob@example.com"
AGENT = {"enabled": True}


def refusal(visitor, session, route):
    with pytest.raises(websocket.WebSocketBadStatusException) as refused:
        visitor.websocket(api_path(session, route))
    return refused.value.status_code, json.loads(refused.value.resp_body)["error"]["message"]


def open_tunnel(visitor, session, port):
    path = api_path(session, f"ports/{port}")
    eventually(lambda: visitor.get(path).status, lambda status: status == 204)
    return visitor.websocket(path)


def close_reason(tunnel):
    kind, data = tunnel.recv_data()
    assert kind == websocket.ABNF.OPCODE_CLOSE
    return struct.unpack("!H", data[:2])[0], data[2:].decode()


@pytest.mark.parametrize("rule", [{"clipboard": "None"}, {"tunnels": False}, {"files": "ToDesktop"}], ids=str)
def test_a_template_that_keeps_data_in_allows_no_tunnel(gateway, desktops, rule):
    session = desktops.running(template=desktops.template(agent=AGENT, **rule))
    alice = gateway.sign_in(ALICE)
    eventually(lambda: alice.get(api_path(session, "ssh")).status, lambda status: status == 403)

    for route in ("ssh", "ports/8080"):
        assert refusal(alice, session, route) == (
            403,
            "This desktop's template does not allow ssh or port forwarding.",
        )


def test_a_tunnel_needs_control_is_audited_and_ends_with_the_access(gateway, with_agent, kube):
    session, _ = with_agent(sharedWith=[{"user": BOB, "access": "Control"}])
    alice, bob = gateway.sign_in(ALICE), gateway.sign_in(BOB)
    with tcp_server(echo) as port:
        hers, his = open_tunnel(alice, session, port), open_tunnel(bob, session, port)

        session.edit(sharedWith=[{"user": BOB, "access": "View"}])
        assert close_reason(his) == (1008, "AccessChanged")
        for route in ("ssh", f"ports/{port}"):
            status, message = refusal(bob, session, route)
            assert (status, "You may only view" in message) == (403, True)
        template = Template(kube, session.read()["spec"]["template"])
        template.edit(clipboard="None", tunnels=True)
        eventually(lambda: not alice.get(api_path(session)).json()["pasteIn"], what="the new rule")
        # The gateway checks each connection once a second.
        consistently(lambda: hers.send_binary(b"here") and hers.recv(), b"here".__eq__, duration=1.5)

        template.edit(tunnels=False)
        assert close_reason(hers) == (1008, "AccessChanged")

    lines = [line for line in gateway.audit() if line.get("channel") == "port"]
    assert [(line["audit"], line["user"], line["port"]) for line in lines] == [
        ("connect", ALICE, port),
        ("connect", BOB, port),
        ("disconnect", BOB, port),
        ("disconnect", ALICE, port),
    ]


def test_a_port_is_one_of_the_desktops_programs_and_each_direction_ends_by_itself(gateway, with_agent):
    session, agent = with_agent()
    alice, arrived = gateway.sign_in(ALICE), queue.Queue()

    def speak_first(connection):
        connection.sendall(b"hello")
        connection.shutdown(socket.SHUT_WR)
        try:
            arrived.put(read_to_end(connection))
        except ConnectionResetError:
            arrived.put("reset")

    with tcp_server(speak_first) as port:
        whole = open_tunnel(alice, session, port)
        assert [whole.recv(), whole.recv()] == [b"hello", b""]
        whole.send_binary(b"late answer")
        whole.send_binary(b"")
        assert (whole.recv(), arrived.get(timeout=30)) == (b"", b"late answer")

        broken = open_tunnel(alice, session, port)
        assert [broken.recv(), broken.recv()] == [b"hello", b""]
        broken.shutdown()
        assert arrived.get(timeout=30) == "reset"

    with tcp_server(echo, agent.address[0]) as not_on_loopback:
        status, message = refusal(alice, session, f"ports/{not_on_loopback}")
        assert (status, f"Nothing listens on port {not_on_loopback}" in message) == (502, True)
    for own in (5901, agent.address[1]):
        assert refusal(alice, session, f"ports/{own}")[0] == 403
    for malformed in ("0", "65536", "05901"):
        assert refusal(alice, session, f"ports/{malformed}")[0] == 400, malformed


@pytest.mark.slow
def test_traffic_is_activity_and_keepalives_are_not(gateway, with_agent):
    session, _ = with_agent(
        template={"lifecycle": {"idleTimeout": "4s", "warningPeriod": "2s"}},
        keepAwakeUntil="2999-01-01T00:00:00Z",
    )

    def activity_after(message):
        tunnel.send_binary(message)
        assert tunnel.recv() == message
        return session.read()["metadata"].get("annotations", {}).get("vdi-operator.dev/activity")

    with tcp_server(echo) as port:
        tunnel = open_tunnel(gateway.sign_in(ALICE), session, port)
        opened = eventually(lambda: activity_after(b"."))
        consistently(lambda: activity_after(b"."), lambda value: value == opened, duration=2)
        eventually(lambda: activity_after(b"." * 600), lambda value: value != opened)
